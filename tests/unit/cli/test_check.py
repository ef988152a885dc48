import io
import json
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dflash_operator.api.reports import JobMessage
from dflash_operator.cli import check_models
from dflash_operator.cli.check_manifests import read_manifests
from dflash_operator.cli.main import main
from dflash_operator.models.faults import InputError
from testbed.standins.repos import write_drafter, write_target
from tests.unit.models.support import hub_in_use
from tests.unit.preflight.pairs import MIXED, Pair

SPEC = {"target": {"uri": "hf://lab/target"}, "drafter": {"uri": "hf://lab/drafter"}}
MANIFEST = """\
apiVersion: serving.dflash.dev/v1alpha1
kind: DFlashDeployment
metadata: {name: tiny}
spec:
  target: {uri: hf://lab/target}  # the one that answers
  drafter:
    uri: hf://lab/drafter
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with hub_in_use(monkeypatch) as hub:
        hub.target_commit = hub.publish("lab/target", write_target(tmp_path / "target"))
        hub.drafter_commit = hub.publish("lab/drafter", write_drafter(tmp_path / "drafter"))
        yield hub


@pytest.fixture
def check(hub, capsys):
    def check(*arguments):
        status = main(["check", *map(str, arguments)])
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return check


@pytest.fixture
def job(check, tmp_path):
    def job(spec, *arguments):
        log = tmp_path / "termination-log"
        site = ["--engine-image=vllm/vllm-openai:v0.35.0", "--gpu-product=NVIDIA-RTX-A6000", "--gpu-count=2"]
        done = check(
            f"--spec={json.dumps(spec)}", *site, f"--claims-dir={tmp_path}", f"--termination-log={log}", *arguments
        )
        return done.status, JobMessage.model_validate_json(log.read_bytes())

    return job


@pytest.fixture
def check_file(check, tmp_path):
    def check_file(content, *arguments):
        path = tmp_path / "manifest.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return check("-f", path, *arguments)

    return check_file


def codes(report):
    return [finding.code for finding in report.findings if finding.severity != "info"]


def test_the_job_pins_commits_and_reports_what_the_operator_needs(job, hub, tmp_path):
    status, message = job(SPEC | {"drafter": SPEC["drafter"] | {"configOverrides": {"block_size": 4}}})
    report = message.check
    assert (status, codes(report), report.method, report.num_speculative_tokens) == (0, [], "dflash", 3)
    assert (report.target.commit, report.drafter.commit) == (hub.target_commit, hub.drafter_commit)
    assert report.target.size == sum(file.stat().st_size for file in (tmp_path / "target").iterdir())
    assert {"block_size": "4", "dflash_config.target_layer_ids": "[1,3,5]"}.items() <= report.drafter_config.items()


def test_bare_weights_are_a_verdict_on_a_commit_and_an_older_commit_still_passes(job, hub, tmp_path):
    (tmp_path / "drafter" / "config.json").unlink()
    bare = hub.publish("lab/drafter", tmp_path / "drafter")
    status, message = job(SPEC)
    assert (status, codes(message.check), message.check.drafter.commit) == (1, ["ConfigMissing"], bare)
    assert job(SPEC, f"--drafter-commit={hub.drafter_commit}")[0] == 0


def test_a_target_on_a_claim_needs_no_room_in_the_store(job, hub):
    status, message = job({"target": {"uri": "pvc://target"}, "drafter": {"uri": "pvc://drafter/"}})
    assert (status, message.check.target.size, hub.requests) == (0, 0, [])
    assert message.check.drafter.size > 0


def test_with_method_none_the_drafter_is_not_even_looked_up(job):
    status, message = job(SPEC | {"drafter": {"uri": "lab/nothing"}, "speculation": {"method": "none"}})
    assert (status, message.check.drafter, message.check.num_speculative_tokens) == (0, None, None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"engine": {"image": "vllm:v0.21.0"}}, ["LayerIdsShifted"]),
        ({"engine": {"image": "vllm:nightly"}}, ["EngineVersionUnknown"]),
        ({"engine": {"image": "vllm:nightly", "version": "0.35.0"}}, []),
        ({"gpu": {"count": 3}}, ["HeadsNotDivisible"]),
        ({"gpu": {"count": 3}, "engine": {"tensorParallelSize": 1}}, []),
        ({"gpu": {"count": 0, "product": ""}}, []),
    ],
)
def test_the_spec_beats_the_site(job, changes, expected):
    assert codes(job(SPEC | changes)[1].check) == expected


@pytest.mark.parametrize(
    ("uri", "status", "reason"),
    [
        ("lab/typo", 3, "TokenNeeded"),
        ("lab/drafter@typo", 2, "RevisionNotFound"),
        ("pvc://claim/typo", 2, "FolderNotFound"),
        ("lab/two--dashes", 2, "BadAddress"),
    ],
)
def test_with_no_commit_there_is_no_verdict(job, uri, status, reason):
    got, message = job(SPEC | {"drafter": {"uri": uri}})
    assert (got, message.fault.reason, message.check) == (status, reason, None)


def test_a_bug_is_no_verdict_either(job, monkeypatch):
    monkeypatch.setattr(check_models, "judge", lambda *_, **__: {}["secret"])
    status, message = job(SPEC)
    assert (status, message.fault.reason) == (3, "InternalError")
    assert "secret" not in message.fault.message


@pytest.mark.parametrize(
    "target",
    ["lab/target", "hf://lab/target@main", "lab/target:main", "https://huggingface.co/lab/target/tree/main?x=1"],
)
def test_each_spelling_reaches_the_same_commit(check, hub, target):
    assert json.loads(check("--target", target, "-o", "json").out)["target"]["commit"] == hub.target_commit


def test_a_repo_s_code_is_not_run(check, tmp_path):
    drafter = write_drafter(tmp_path / "drafter", auto_map={"AutoConfig": "trap.Config"})
    (drafter / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert check("--target", tmp_path / "target", "--drafter", drafter).status == 0
    assert not (tmp_path / "ran").exists()


def test_the_text_gives_each_finding_with_its_fix(check):
    done = check("--target=lab/target", "--drafter=lab/drafter", "--num-speculative-tokens=9", "--engine-version=main")
    assert "warning TokensPastBlock\n" in done.out
    assert "Fix: Set speculation.numSpeculativeTokens to 7" in done.out
    assert done.out.endswith("Passed: 0 errors, 2 warnings.\n")


OTHER_KINDS = "kind: Secret\nstringData: {a: !vault b}\n---\n# nothing\n---\n{{ if .Values.x }}\n--- # ours\n"
AS_JSON = json.dumps(
    {
        "apiVersion": "serving.dflash.dev/v1alpha1",
        "kind": "DFlashDeployment",
        "metadata": {"name": "tiny"},
        "spec": SPEC,
    },
    indent="\t",
)
SAVED_AS = {
    "BOM and CRLF": b"\xef\xbb\xbf" + MANIFEST.replace("\n", "\r\n").encode(),
    "UTF-16, from PowerShell": MANIFEST.encode("utf-16"),
    "among other kinds": f"%YAML 1.1\n---\n{OTHER_KINDS}{MANIFEST}...\n---\n",
    "joined, with a BOM in the middle": f"kind: Namespace\n\ufeff---\n{MANIFEST}",
    "JSON with tabs": AS_JSON,
    "a List": f'{{"kind": "List", "items": [{{"kind": "Pod"}}, {AS_JSON}]}}',
    "with an emptied section, and a status": MANIFEST
    + "  guard:\n  # minAcceptanceRate: 0.1\nstatus: {at: 2026-01-01}",
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(check_file, content):
    clean = check_file(MANIFEST)
    assert (clean.status, check_file(content)) == (0, clean)


def test_standard_input(check, check_file, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(MANIFEST.encode())))
    assert check("-f", "-") == check_file(MANIFEST)


def test_a_terminal_that_has_only_ascii(check_file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True))
        assert check_file(MANIFEST.replace("tiny", "café")).status == 0
    assert b"resource caf\\xe9" in terminal.buffer.getvalue()


def test_overrides_keep_their_nulls_and_exponents(check_file):
    done = check_file(MANIFEST + "    configOverrides: {rope_theta: 1e7, hidden_act: null}", "-o", "json")
    config = json.loads(done.out)["drafterConfig"]
    assert (config["rope_theta"], "hidden_act" in config) == ("10000000.0", False)


def test_each_resource_gets_its_own_result(check_file):
    refused = MANIFEST.replace("tiny", "refused") + "  gpu: {count: 3}\n"
    done = check_file(f"{MANIFEST}---\n{refused}", "-o", "json")
    report = json.loads(done.out)
    assert (done.status, report["ok"], [resource["ok"] for resource in report["resources"]]) == (
        1,
        False,
        [True, False],
    )
    assert [(f["resource"], f["code"]) for f in report["findings"] if f["severity"] == "error"] == [
        ("refused", "HeadsNotDivisible")
    ]
    done = check_file(f"{MANIFEST.replace('lab/drafter', 'lab/typo')}---\n{MANIFEST}")
    assert (done.status, "lab/typo" in done.err, "Passed" in done.out) == (3, True, True)


def test_owned_arguments_are_findings_and_their_values_are_not_shown(check_file):
    done = check_file(MANIFEST + "  engine: {extraArgs: [--api-key=hunter2, -sc.synthetic_acceptance_length=5]}")
    assert done.status == 1
    assert all(word in done.out for word in ("engine.apiKeySecretRef", "AcceptanceFaked"))
    assert "hunter2" not in done.out + done.err


BOMB = "".join(f"\n      l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (MANIFEST.replace("drafter:", "draffter:"), "spec.draffter: there is no such field; did you mean drafter?"),
        (MANIFEST + "  guard: {min_acceptance_rate: 0.1}", "did you mean minAcceptanceRate?"),
        (
            MANIFEST + "  engine: {env: [{name: A, valeu: b}]}",
            "env[0].valeu: there is no such field; did you mean value?",
        ),
        (MANIFEST + "  gpu: {zzz: 1}", "the fields are product, products, count"),
        (MANIFEST.replace("spec:", "specs:"), "did you mean spec?"),
        (MANIFEST.replace("DFlashDeployment", "DFlashDeploymnet"), "kind: write DFlashDeployment"),
        (
            MANIFEST.replace("{uri: hf://lab/target}", "lab/target"),
            "spec.target: write an object, with fields such as uri",
        ),
        (MANIFEST + "  guard: {minAcceptanceRate: 10}", "10 % is 0.1"),
        (MANIFEST + "  engine: {version: 0.35}", "in quotes"),
        (f"a: b\n---\n{MANIFEST}  target: {{uri: a/b}}", "line 10: target is there twice"),
        (MANIFEST + "\tgpu: {}", "Indent with spaces"),
        (MANIFEST.replace(": ", ":\xa0", 1), "non-breaking spaces"),
        (f"```yaml\n{MANIFEST}```", "Remove the Markdown fence"),
        (MANIFEST + "    configOverrides: &loop {a: *loop}", "too large or too deep"),
        (MANIFEST + "    configOverrides:\n      l0: &l0 x" + BOMB, "too large or too deep"),
        (MANIFEST + "    configOverrides: " + "{a: " * 5000, "levels deep"),
        ("kind: Pod", "holds no DFlashDeployment"),
        (b"kind: \xff\xff", "UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_manifest_is_told_what_to_change(check_file, content, said):
    done = check_file(content)
    assert done.status == 2
    assert said in done.err


@settings(derandomize=True, deadline=None, database=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    position=st.integers(0, len(MANIFEST)),
    noise=st.binary(max_size=6) | st.sampled_from([b"!!int ", b"!!bool ", b"!!binary ", b"!!set ", b"? [a]\n", b"*a "]),
)
def test_no_bytes_in_a_manifest_raise_anything_but_a_clear_error(tmp_path, position, noise):
    path = tmp_path / "manifest.yaml"
    path.write_bytes(MANIFEST[:position].encode() + noise + MANIFEST[position:].encode())
    try:
        outcome = "read" if read_manifests(str(path)) else "nothing"
    except InputError as error:
        outcome = error.fault.reason
    assert outcome in ("read", "BadManifest")


def test_wrong_usage(check, check_file, tmp_path):
    assert "--target" in check().err
    assert "No such file" in check("-f", tmp_path / "none.yaml").err
    assert "remove --method" in check_file(MANIFEST, "--method=mtp").err


def test_a_manifest_s_method_follows_from_its_drafter_and_its_fallback_s_drafter_is_pinned(hub, check, tmp_path):
    Pair(tmp_path / "eagle3").drafter("eagle3")
    commit, eagle3 = hub.publish("lab/eagle3", tmp_path / "eagle3" / "drafter"), {"uri": "lab/eagle3"}

    def report(**fields):
        return json.loads(check("--spec", json.dumps(SPEC | fields), "-o", "json").out)

    found = report(drafter=eagle3)
    assert (found["ok"], found["method"], found["numSpeculativeTokens"]) == (True, "eagle3", 3)
    found = report(speculation={"fallbacks": [{"method": "eagle3", "drafter": eagle3}]})
    assert (found["method"], found["fallbackDrafter"]["commit"]) == ("dflash", commit)


def test_a_declared_ability_lifts_its_own_rule_and_no_other(hub, check, tmp_path):
    hub.publish("lab/drafter", write_drafter(tmp_path / "mixed", **MIXED))
    old = {"image": "registry.example/vllm:v0.20.1-swa"}

    def codes(*arguments):
        return {finding["code"] for finding in json.loads(check(*arguments, "-o", "json").out)["findings"]}

    before = codes("--spec", json.dumps(SPEC | {"engine": old}))
    after = codes("--spec", json.dumps(SPEC | {"engine": old | {"abilities": ["MixedLayers"]}}))
    assert (before - after, after - before) == ({"SlidingLayersUnsupported"}, {"AbilitiesDeclared"})
    assert "LayerIdsShifted" in after
    flags = ("--target=lab/target", "--drafter=lab/drafter", "--engine-version=0.20.1")
    assert [check(*flags, *more).status for more in ((), ["--engine-ability=MixedLayers"])] == [1, 0]


def test_the_store_gives_the_same_report_as_the_hub(hub, job, tmp_path):
    pins = f"--target-commit={hub.target_commit}", f"--drafter-commit={hub.drafter_commit}", f"--store={tmp_path / 's'}"
    from_the_hub = job(SPEC, *pins)
    assert main(["fetch", "--target=lab/target", "--drafter=lab/drafter", *pins]) == 0
    hub.requests.clear()
    assert job(SPEC, *pins) == from_the_hub
    assert (from_the_hub[0], hub.requests) == (0, [])


@pytest.mark.parametrize(
    ("field", "named"),
    [("storage: {hostPath: /models}", "storage.hostPath"), ("podTemplate: {spec: {hostNetwork: true}}", "hostNetwork")],
)
def test_host_access_is_refused_unless_the_site_allows_it(check_file, field, named):
    refused = check_file(f"{MANIFEST}  {field}\n")
    assert (refused.status, "HostPathNotAllowed" in refused.out, named in refused.out) == (1, True, True)
    assert check_file(f"{MANIFEST}  {field}\n", "--allow-host-path").status == 0


def test_a_mixed_pool_is_checked_on_its_smallest_gpu(job, check):
    pool = ["NVIDIA-H200", "NVIDIA-L4", "NVIDIA-A100-SXM4-40GB"]
    _, message = job(SPEC | {"gpu": {"products": pool}})
    (estimate,) = (finding.message for finding in message.check.findings if finding.code == "MemoryEstimate")
    assert "2 x NVIDIA-L4 (the smallest of gpu.products)" in estimate
    by_flags = check("--target=lab/target", f"--gpu-product={', '.join(pool)}", "-o", "json")
    assert "1 x NVIDIA-L4 (the smallest" in by_flags.out


def test_the_parsers_come_from_a_manifest_or_from_flags(check, check_file):
    assert "ParserMissing" in check_file(MANIFEST).out
    assert "Parser" not in check_file(f"{MANIFEST}  engine: {{reasoningParser: qwen3, toolCallParser: hermes}}\n").out
    assert "Parser" not in check("--target=lab/target", "--reasoning-parser=qwen3", "--tool-call-parser=hermes").out
    assert "a manifest has a field for it" in check_file(MANIFEST, "--reasoning-parser=qwen3").err


def test_a_monitor_in_the_same_file_is_skipped(tmp_path):
    file = tmp_path / "both.yaml"
    file.write_text(
        f"apiVersion: serving.dflash.dev/v1alpha1\nkind: DFlashMonitor\nspec: {{port: 80}}\n---\n{MANIFEST}"
    )
    assert [each.name for each in read_manifests(str(file))] == ["tiny"]


def test_a_flag_of_the_sites_own_image_is_only_warned_of(job):
    spec = SPEC | {"engine": {"extraArgs": ["--own"]}}
    assert job(spec)[0] == 1
    status, message = job(spec, "--engine-image=lab/vllm:v0.35.0")
    assert (status, "ArgumentUnverified" in [finding.code for finding in message.check.findings]) == (0, True)


def test_the_drafter_of_an_mtp_spec_is_not_opened_if_the_target_has_its_own_layer(hub, job, tmp_path):
    hub.publish("lab/with-mtp", write_target(tmp_path / "with-mtp", mtp_num_hidden_layers=1))
    spec = {"drafter": {"uri": "lab/deleted"}, "speculation": {"method": "mtp"}}
    _, message = job(spec | {"target": {"uri": "lab/with-mtp"}})
    assert (message.check.method, message.check.drafter) == ("mtp", None)
    assert "lab/deleted" in job(spec | {"target": {"uri": "lab/target"}})[1].fault.message
