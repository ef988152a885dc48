import base64
import json

import pytest

from dflash_operator.api.uri import RegistryArtifact, parse_uri
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.oci.connection import api_host, may_be_plain
from dflash_operator.models.oci.logins import find_logins
from dflash_operator.models.oci.manifests import ImageManifest
from dflash_operator.models.packed import folder_of_the_model
from tests.unit.models.remote import mounted


def logins(folder, uri, document, key=".dockerconfigjson"):
    found = find_logins(parse_uri(uri), mounted(folder, {key: "\ufeff" + json.dumps(document)}))
    assert not any(login.password in repr(login) for login in found)
    return [(login.user, login.password) for login in found]


def descriptor(media_type="", **more):
    return {"mediaType": media_type, "digest": "sha256:" + "0" * 64, "size": 1, **more}


@pytest.mark.parametrize(
    ("server", "uri", "matches"),
    [
        ("https://index.docker.io/v1/", "oci://lab/model", True),
        ("docker.io", "oci://registry-1.docker.io/lab/model", True),
        ("https://Registry.example/v2/", "oci://registry.example/model", True),
        ("registry.example/team", "oci://registry.example/team/model", True),
        ("*.example:5000", "oci://registry.example:5000/model", True),
        ("[::1]:5000", "oci://[::1]:5000/model", True),
        ("registry.example/team", "oci://registry.example/team-b/model", False),
        ("registry.example", "oci://registry.example:5000/model", False),
        ("registry.*", "oci://registry.example:5000/model", False),
        ("registry.example", "oci://registry.example.test/model", False),
        ("*.example", "oci://a.b.example/model", False),
        ("docker.io", "oci://registry.example/model", False),
    ],
)
def test_a_login_is_used_for_its_own_host_and_path_alone(tmp_path, server, uri, matches):
    document = {"auths": {server: {"username": "me", "password": "hunter2"}}}
    assert logins(tmp_path, uri, document) == [("me", "hunter2")] * matches


def test_the_most_specific_login_comes_first_also_in_the_old_format(tmp_path):
    def entry(text):
        return {"auth": base64.b64encode(text.encode()).decode()}

    document = {"registry.example": entry("all:pass:word\n"), "registry.example/team": entry("team:pässword")}
    found = logins(tmp_path, "oci://registry.example/team/model", document, ".dockercfg")
    assert found == [("team", "pässword"), ("all", "pass:word")]


def test_only_loopback_may_be_plain_by_default():
    assert all(map(may_be_plain, ("localhost", "localhost:5000", "127.8.0.1:5000", "[::1]:5000", "[::1]")))
    assert not any(map(may_be_plain, ("registry.example", "localhost.example", "127.0.0.1.example", "192.0.2.1:5000")))


def test_docker_hub_has_another_host():
    assert api_host(parse_uri("oci://lab/model").registry) == "registry-1.docker.io"


def test_the_choice_from_an_index_does_not_depend_on_the_machine():
    def chosen(*architectures):
        platforms = [
            {"os": "unknown" if name == "unknown" else "linux", "architecture": name} for name in architectures
        ]
        manifest = ImageManifest(manifests=[descriptor(platform=platform) for platform in platforms]).chosen_manifest()
        return manifest and manifest.platform.architecture

    assert (chosen("arm64", "amd64"), chosen("unknown", "arm64"), chosen("unknown")) == ("amd64", "arm64", None)


def test_named_layers_are_archives_in_an_image_and_files_from_oras():
    config = descriptor("application/vnd.oci.image.config.v1+json")
    plain = descriptor("application/vnd.oci.image.layer.v1.tar")
    named = plain | {"annotations": {"org.opencontainers.image.title": "./config.json"}}
    assert [layer.path for layer in ImageManifest(config=config, layers=[plain, named]).model_layers()] == [None, None]
    assert [layer.path for layer in ImageManifest(config=config, layers=[named]).model_layers()] == ["config.json"]


@pytest.mark.parametrize(
    ("paths", "folder"),
    [
        ("config.json original/config.json", ""),
        ("README.md model/config.json model/model.safetensors model/checkpoint-1/config.json", "model/"),
        ("a/b/model.safetensors", "a/b/"),
        ("target/config.json drafter/config.json", ""),
        ("README.md docs/tokenizer_config.json", ""),
    ],
)
def test_the_models_folder_is_found_unless_there_are_several(paths, folder):
    assert folder_of_the_model(paths.split()) == folder


def test_a_login_of_podman_is_found_where_docker_has_none(tmp_path, monkeypatch):
    (tmp_path / "containers").mkdir()
    (tmp_path / "containers" / "auth.json").write_text('{"auths": {"127.0.0.1:5000": {"auth": "YTpi"}}}')
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    [login] = find_logins(RegistryArtifact("127.0.0.1:5000", "lab/model"), Credentials())
    assert (login.user, login.password) == ("a", "b")
