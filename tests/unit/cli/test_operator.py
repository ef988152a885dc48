"""`dflashctl operator` says plainly why it cannot start."""

import socket

import pytest
import yaml

from dflash_operator.cli.main import main


def run(capsys, *arguments):
    status = main(["operator", "--metrics-port=0", *arguments])
    return status, capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("gpuCount: 1", "give --job-image"),
        ("jobImage: x\ngpuCuont: 1", "gpuCuont: Extra inputs are not permitted. The settings are jobImage,"),
        ("jobImage: x\nscrapeInterval: 0s", "above zero"),
        ("jobImage: x\nhubEndpoint: https://u:p@127.0.0.1", "hubEndpoint: keep a password out"),
        ("jobImage: [", "is not valid YAML"),
        ("- jobImage", "must hold lines such as"),
    ],
)
def test_bad_settings(capsys, tmp_path, settings, cause):
    (tmp_path / "settings").write_text(settings)
    status, message = run(capsys, f"--settings={tmp_path / 'settings'}")
    assert status == 2
    assert cause in message


@pytest.mark.parametrize("flag", ["--lease-duration=10s", "--lease-retry-period=1m"])
def test_lease_timings_that_would_let_two_lead(capsys, flag):
    status, message = run(capsys, "--job-image=x", flag)
    assert (status, "must be longer than its renew deadline" in message) == (2, True)


@pytest.mark.parametrize(
    ("addresses", "families", "hosts"),
    [("127.0.0.2", ["IPv4"], ["0.0.0.0"]), ("::1,127.0.0.2", ["IPv6", "IPv4"], ["0.0.0.0", "::"])],
)
def test_the_pods_addresses_decide_the_ip_families(monkeypatch, addresses, families, hosts):
    async def run_operator(client, site, metrics, options):
        started.append((site.ip_families, options.address[0]))

    started = []
    monkeypatch.setattr("dflash_operator.controller.operator.run_operator", run_operator)
    assert main(["operator", "--job-image=x", "--metrics-host=0.0.0.0", f"--pod-ips={addresses}"]) == 0
    assert started == [(families, hosts)]


@pytest.mark.parametrize("content", [None, "", "token: [secret", "just text"])
def test_a_bad_kubeconfig(capsys, tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    status, message = run(capsys, "--job-image=x", f"--kubeconfig={tmp_path / 'config'}")
    assert (status, "kubeconfig" in message, "secret" in message) == (2, True, False)


def test_an_api_server_that_is_not_there_is_the_one_that_kubectl_would_call(capsys, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for name, url in (("first", server), ("second", server.replace("http:", "https:"))):
            config = {
                "current-context": name,
                "contexts": [{"name": name, "context": {"cluster": name}}],
                "clusters": [{"name": name, "cluster": {"server": url}}],
            }
            (tmp_path / name).write_text(yaml.safe_dump(config))
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'first'}:{tmp_path / 'second'}")
        status, message = run(capsys, "--job-image=x")
    assert status == 3
    assert f"cannot reach {server}" in message


@pytest.mark.parametrize(
    ("option", "advice"),
    [("--lease=name", "NAMESPACE/NAME"), ("--namespace=a,b", "once for each"), ("--resync=60", "such as 90s")],
)
def test_a_bad_option(capsys, option, advice):
    with pytest.raises(SystemExit, match="2"):
        run(capsys, "--job-image=x", option)
    assert advice in capsys.readouterr().err
