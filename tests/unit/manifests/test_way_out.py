"""The site's proxy and CA bundle, in an engine's pod."""

from dflash_operator.api.site import Site
from testbed.simulation import Simulation, spec


def revision_at(site, **changes):
    sim = Simulation(spec(replicas=0, **changes), site=Site(jobImage="jobs", allowHostPath=True, **site)).settle()
    (revision,) = sim.revisions.values()
    return revision


def variables_of(container):
    return {variable["name"]: variable.get("value") for variable in container["env"]}


def test_the_engine_and_the_container_that_fills_its_node_get_both():
    site = {"proxy": {"url": "http://proxy:3128", "noProxy": [".corp"]}, "caBundle": {"name": "ca", "key": "all.pem"}}
    pod = revision_at(site, storage={"hostPath": "/models"}).pod_template["spec"]
    (volume,) = (each for each in pod["volumes"] if "configMap" in each)
    assert volume["configMap"] == {"name": "ca", "items": [{"key": "all.pem", "path": "ca.crt"}]}
    for container in (pod["containers"][0], pod["initContainers"][-1]):
        env = variables_of(container)
        (mount,) = (each for each in container["volumeMounts"] if each["name"] == volume["name"])
        assert env["SSL_CERT_FILE"] == env["REQUESTS_CA_BUNDLE"] == f"{mount['mountPath']}/ca.crt"
        assert env["HTTPS_PROXY"] == env["http_proxy"] == "http://proxy:3128"
        assert env["NO_PROXY"] == env["no_proxy"] == "localhost,127.0.0.1,0.0.0.0,.svc,.cluster.local,.corp"


def test_a_resources_own_variable_wins_in_either_case():
    own = {"env": [{"name": "HTTPS_PROXY", "value": "http://other"}]}
    pod = revision_at({"proxy": {"url": "http://proxy"}}, engine=own).pod_template["spec"]
    env = variables_of(pod["containers"][0])
    assert (env["HTTPS_PROXY"], env.get("https_proxy"), env["HTTP_PROXY"]) == ("http://other", None, "http://proxy")


def test_they_are_no_part_of_a_revisions_id():
    plain = revision_at({})
    assert revision_at({"proxy": {"url": "http://proxy"}}).id == plain.id
    assert not {"HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"} & set(
        variables_of(plain.pod_template["spec"]["containers"][0])
    )
