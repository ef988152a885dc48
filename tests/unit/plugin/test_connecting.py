import json
import os
import socket

import pytest
import yaml

from dflash_operator.kube.kubeconfig import log_in
from tests.unit.plugin.stories import end_of


def asked(api):
    request = api.requests[-1]
    return request.path.split("/")[5], request.headers["Authorization"]


@pytest.mark.parametrize(
    "line",
    [
        "status qwen -n status",
        "-n status status qwen",
        "-nstatus -o json status dfd/qwen",
        "--namespace=status --context here status DFlashDeployment/qwen",
        "status --namespace status dflashdeployments.serving.dflash.dev/qwen",
    ],
)
def test_flags_and_names_are_taken_as_kubectl_takes_them(dflash, api, line):
    assert dflash(line, end_of("good edit")).status == 0
    assert api.requests[0].path.endswith("/namespaces/status/dflashdeployments/qwen")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("status pod/qwen", "write NAME or dfd/NAME"),
        ("retry ..", "is not a resource name"),
        ("status -n a/b", "is not a namespace"),
        ("history", "required: NAME"),
        ("status --watch", "give its name"),
        ("status qwen -A", "leave out the name"),
        ("retry qwen --timeout 1m", "add --watch"),
        ("status qwen -w --timeout 60", "with its unit"),
        ("status --context there", "give --context with one of here"),
        ("status --kubeconfig /nonexistent", "No such file"),
        ("status --kubeconfig /", "Is a directory"),
        ("status --kubeconfig /dev/zero", "larger than 16 MiB"),
        ("-n", "COMMAND"),
    ],
)
def test_wrong_usage_is_explained_before_anything_is_sent(dflash, api, line, advice):
    done = dflash(line)
    assert (done.status, advice in done.err, api.requests) == (2, True, [])


def test_of_several_kubeconfigs_the_first_wins(dflash, api, tmp_path, monkeypatch):
    shadowed = api.kubeconfig("one", "shadowed")["contexts"]
    second = api.kubeconfig("two", None)
    contents = {
        "empty": None,
        "first": api.kubeconfig("one", "first"),
        "second": second | {"contexts": second["contexts"] + shadowed},
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(yaml.safe_dump(content) if content else "")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("missing", *contents)))
    dflash("status")
    assert asked(api) == ("first", "Bearer token-of-one")
    dflash("status --context two")
    assert asked(api) == ("default", "Bearer token-of-two")
    dflash(f"status --kubeconfig {tmp_path}/config")
    assert asked(api) == ("ns", "Bearer token-of-here")


def test_without_the_variable_the_home_folder_is_read(dflash, api, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    done = dflash("status")
    assert (done.status, "no cluster is set up" in done.err) == (2, True)
    (tmp_path / ".kube").mkdir()
    (tmp_path / "config").rename(tmp_path / ".kube" / "config")
    assert dflash("status").status == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_is_read(dflash, api, tmp_path, encoding):
    (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig()), encoding=encoding, newline="\r\n")
    assert dflash("status").status == 0


def test_a_token_file_and_a_login_program_are_found_beside_the_kubeconfig(dflash, api, tmp_path):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "made"}})
    (tmp_path / "token").write_text("kept\n")
    (tmp_path / "login").write_text(f"#!/bin/sh\necho '{credential}'\n")
    (tmp_path / "login").chmod(0o755)
    for token, user in {
        "kept": {"tokenFile": "token"},
        "made": {"exec": {"apiVersion": version, "command": "./login"}},
    }.items():
        (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig(**user)))
        dflash("status")
        assert asked(api) == ("ns", f"Bearer {token}")


def test_nothing_is_sent_when_the_login_program_fails(dflash, api, tmp_path):
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}}
    (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig(**user)))
    done = dflash("status")
    assert (done.status, "login program false failed" in done.err, api.requests) == (3, True, [])


def test_in_a_pod_its_account_is_used_unless_there_is_a_kubeconfig(api, tmp_path, monkeypatch):
    for setting, content in {
        "kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME": "token-of-the-pod",
        "kubernetes.config.incluster_config.SERVICE_CERT_FILENAME": "authority",
        "dflash_operator.kube.kubeconfig._POD_NAMESPACE": "pipelines",
    }.items():
        (tmp_path / content).write_text(content)
        monkeypatch.setattr(setting, tmp_path / content)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.server_port))
    assert log_in(None, None).namespace == "ns"
    monkeypatch.delenv("KUBECONFIG")
    login = log_in(None, None)
    assert login.namespace == "pipelines"
    assert login.configuration.api_key["BearerToken"].endswith(" token-of-the-pod")


def test_a_user_who_acts_as_another_does_so_here(dflash, api, tmp_path):
    (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig(**{"as": "viewer", "as-groups": ["a", "b"]})))
    dflash("status")
    headers = api.requests[0].headers
    assert (headers["Impersonate-User"], headers.get_all("Impersonate-Group")) == ("viewer", ["a", "b"])


@pytest.mark.parametrize(
    "content",
    [
        "token: hunter2\n\t: [",
        "hunter2",
        "users: [hunter2]",
        "contexts: [{name: a, context: {cluster: hunter}}]\ncurrent-context: a",
        "clusters: [{name: a}]\ncontexts: [{name: a, context: {cluster: a}}]\ncurrent-context: a",
        "",
    ],
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(dflash, tmp_path, content):
    (tmp_path / "config").write_text(content)
    done = dflash("status")
    assert (done.status, "kubeconfig" in done.err, "hunter2" in done.err) == (2, True, False)


def test_a_broken_token_is_not_quoted(dflash, api, tmp_path):
    (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig(token="hunter2\nhunter2")))
    done = dflash("status")
    assert (done.status, "hunter2" in done.err) == (2, False)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((404, "404 page not found"), "NoCrd"),
        ((401, {"message": "Unauthorized"}), "Unauthorized"),
        ((502, "<html>"), "Unavailable"),
        ("<html>", "NotKubernetes"),
        (None, "Unreachable"),
    ],
)
def test_a_cluster_that_cannot_tell_is_no_verdict(dflash, reply, reason):
    done = dflash("status qwen -o json", reply)
    fault = json.loads(done.out)["fault"]
    assert (done.status, fault["reason"], done.err) == (3, reason, f"error: {fault['message']}\n")


def test_a_cluster_that_is_down_is_named(dflash, api, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        api.url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        (tmp_path / "config").write_text(yaml.safe_dump(api.kubeconfig()))
        done = dflash("history qwen")
    assert (done.status, api.url in done.err, "Connection refused" in done.err) == (3, True, True)
