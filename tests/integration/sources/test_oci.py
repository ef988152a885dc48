"""oci:// sources against docker-registry. A relay in front of it adds what other registries and bad networks do."""

import json
import os
import re
import uuid
from dataclasses import replace
from functools import partial

import pytest

from dflash_operator.api.names import PLAIN_HTTP_VARIABLE
from dflash_operator.models.addresses import open_source, parse_address
from dflash_operator.models.archives import Tree
from dflash_operator.models.credentials import Credentials
from dflash_operator.models.looking import look
from dflash_operator.models.oci import connection
from dflash_operator.models.packed import PackedError
from dflash_operator.models.reading import read_repo
from dflash_operator.models.store import Store
from dflash_operator.models.stored import open_readable
from testbed.sources.layers import MODEL_CONFIG, Layer, archive, files_of, image_layer, modelpack_layers
from testbed.sources.registry import FORMS, PASSWORD, USER, Registry, docker_config
from testbed.sources.relay import Relay, Reply
from testbed.sources.tokens import REFRESH_TOKEN, TokenService
from testbed.standins.repos import write_checkpoint
from tests.unit.models.remote import fault_of, fetch_into, mounted, published
from tests.unit.models.support import contents

MIB = 2**20
READ_BY_RANGE = ("oras", "modelpack")
TITLE = "org.opencontainers.image.title"


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        yield server


@pytest.fixture(scope="module")
def private():
    with Registry(login=True) as server:
        yield server


@pytest.fixture
def relay(registry):
    with Relay(registry.url) as relay:
        yield relay


@pytest.fixture
def name():
    return f"team/{uuid.uuid4().hex}:v1"


@pytest.fixture
def push(registry, relay, name):
    def push(folder, form="oras"):
        registry.push(folder, name, form)
        return f"oci://{relay.address}/{name}"

    return push


@pytest.fixture
def with_tokens(drafter):
    with Registry() as server, TokenService() as tokens:
        for repository in ("public", "private"):
            server.push(drafter, f"{repository}/drafter:v1", "modelpack")
        server.stop()
        server.start(auth=tokens.settings_of(server))
        yield server, tokens


def opened(uri, commit=None, credentials=None):
    return open_source(parse_address(uri), commit, credentials=credentials)


def login(folder, host, password=PASSWORD):
    return mounted(folder, {".dockerconfigjson": docker_config(host, password)})


def write_docker_config(home, text):
    (home / ".docker").mkdir(parents=True)
    (home / ".docker" / "config.json").write_text(text)


def first_byte(request):
    return int(re.search("[0-9]+", request.headers.get("range", "0"))[0])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_models_folder_and_is_not_downloaded_twice(push, relay, drafter, store, form):
    expected, tensors = contents(drafter), read_repo(open_source(drafter), with_tokenizer=False).tensors
    (drafter / "optimizer.pt").write_text("state")
    (drafter / ".gitattributes").write_text("tool's")
    uri = push(drafter, form)
    polled = look(partial(opened, uri), [], 0, needs_config=True)
    fetched = fetch_into(store, uri, polled.commit)
    assert (contents(fetched.folder), fetched.verified, polled.unfinished) == (expected, True, None)
    assert not list((store / "v1" / "partial").iterdir())

    relay.forget()
    assert fetch_into(store, uri, polled.commit) == fetched
    repo = read_repo(open_readable(Store(store), parse_address(uri), polled.commit), with_tokenizer=False)
    assert (repo.tensors, repo.content, repo.digest[7:47]) == (tensors, polled.content, polled.commit)
    assert not relay.requests


@pytest.mark.parametrize("form", READ_BY_RANGE)
def test_preflight_reads_headers_by_range(push, relay, drafter, form):
    assert read_repo(opened(push(drafter, form)), with_tokenizer=False).tensors
    assert relay.bytes_sent < (drafter / "model.safetensors").stat().st_size


@pytest.mark.parametrize("form", [form for form in FORMS if form not in READ_BY_RANGE])
def test_an_archive_is_read_only_after_its_fetch(push, relay, drafter, store, form):
    address = parse_address(uri := push(drafter, form))
    with pytest.raises(PackedError) as caught:
        read_repo(open_readable(Store(store), address), with_tokenizer=False)
    assert not any("/blobs/" in request.path for request in relay.requests)
    fetch_into(store, uri)
    assert read_repo(open_readable(Store(store), address), with_tokenizer=False).commit == caught.value.commit


@pytest.mark.parametrize("given", ["drafter/config.json drafter/model.safetensors", "./drafter/", ".", "model.tar.gz"])
def test_oras_may_be_run_from_outside_the_folder(registry, name, drafter, tmp_path, store, given):
    (drafter / "trained_as.json").unlink()
    (tmp_path / "model.tar.gz").write_bytes(archive(files_of(drafter, "./")))
    registry.oras("push", f"{registry.address}/{name}", *given.split(), cwd=drafter if given == "." else tmp_path)
    assert contents(fetch_into(store, registry.uri(name)).folder) == contents(drafter)


def test_plain_files_and_archives_mix(registry, name, drafter, store):
    layers = [*modelpack_layers(drafter, "raw")[:1], *modelpack_layers(drafter, "tar")[1:]]
    dataset = Layer("application/vnd.cncf.model.dataset.v1.raw", b"rows", {"org.cncf.model.filepath": "train.csv"})
    registry.push_layers(name, [*layers, dataset, Layer("any/raw", b"state", {TITLE: "optimizer.pt"})], MODEL_CONFIG)
    assert contents(fetch_into(store, registry.uri(name)).folder) == contents(drafter)


def test_a_version_stays_fetchable_by_digest_after_its_tag_has_moved(push, drafter, tmp_path, store):
    repo = read_repo(opened(uri := push(drafter)), with_tokenizer=False)
    push(write_checkpoint(tmp_path / "next", 1))
    assert look(partial(opened, uri), [repo.content], 0, needs_config=True).content != repo.content
    assert fault_of(opened, uri, repo.commit).reason == "SourceChanged"
    assert contents(fetch_into(store, f"{uri}@{repo.digest}", repo.commit).folder) == contents(drafter)


def test_a_deleted_version_is_a_changed_source(registry, push, name, drafter):
    source = opened(uri := push(drafter))
    registry.client.delete(f"/v2/{name.partition(':')[0]}/manifests/{source.digest}").raise_for_status()
    assert fault_of(opened, f"{uri}@{source.digest}", source.commit).reason == "SourceChanged"


@pytest.mark.parametrize("form", ["oras", "image"])
def test_a_fetch_resumes_inside_a_layer(push, relay, large, store, form):
    uri = push(large, form)
    relay.answer = lambda r: Reply(503) if first_byte(r) >= 16 * MIB else replace(r.forward(), cut_at=8 * MIB)
    assert fault_of(fetch_into, store, uri).reason == "RegistryUnavailable"
    assert not published(store)
    relay.forget()
    assert contents(fetch_into(store, uri).folder) == contents(large)
    assert relay.bytes_sent < 6 * MIB


def test_a_fetch_that_stopped_while_unpacking_downloads_nothing_again(push, relay, drafter, store, monkeypatch):
    uri, add_archive = push(drafter, "modelpack-gzip"), Tree.add_archive

    def stop_after_the_second(tree, file):
        add_archive(tree, file)
        if file.name == "1":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Tree, "add_archive", stop_after_the_second)
        with pytest.raises(KeyboardInterrupt):
            fetch_into(store, uri)
    assert not published(store)
    relay.forget()
    assert contents(fetch_into(store, uri).folder) == contents(drafter)
    assert not any("/blobs/" in request.path for request in relay.requests)


def test_an_unpacked_model_that_lost_a_file_is_fetched_again(push, drafter, store):
    folder = fetch_into(store, uri := push(drafter, "image")).folder
    (folder / "model.safetensors").unlink()
    assert contents(fetch_into(store, uri, folder.name).folder) == contents(drafter)


def test_a_registry_that_ignores_ranges_gives_the_same(push, relay, drafter):
    expected = read_repo(opened(uri := push(drafter)), with_tokenizer=False)
    relay.answer = lambda r: replace(r, headers={k: v for k, v in r.headers.items() if k != "range"}).forward()
    assert read_repo(opened(uri), with_tokenizer=False) == expected


@pytest.mark.parametrize(("form", "part"), [("oras", "/blobs/"), ("image", "/blobs/"), ("image", "/manifests/sha256")])
def test_bytes_that_do_not_match_their_digest_are_never_published(push, relay, drafter, store, form, part):
    uri = push(drafter, form)
    relay.answer = lambda r: replace(reply := r.forward(), body=reply.body[::-1] if part in r.path else reply.body)
    assert fault_of(fetch_into, store, uri).reason == "HashMismatch"
    assert not published(store)


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ([image_layer({"bin/sh": b"program"})], "NotAModel"),
        ([image_layer({"models/../../escape": b"x"})], "UnsafeArchive"),
        ([Layer("application/vnd.oci.image.layer.v1.tar", b"not an archive")], "BadArchive"),
        ([Layer("text/plain", b"x", {TITLE: "../escape"})], "UnsafeListing"),
        ([Layer("text/plain", b"x", {TITLE: "/escape"})], "UnsafeListing"),
    ],
)
def test_what_is_not_a_safe_model_is_refused(registry, name, store, layers, reason):
    registry.push_layers(name, layers)
    assert fault_of(fetch_into, store, registry.uri(name)).reason == reason
    assert not published(store)
    assert not list(store.parent.rglob("escape"))


def test_each_fault_has_its_own_reason_and_shows_no_password(private, name, drafter, tmp_path):
    uri, wrong = private.push(drafter, name, "modelpack"), "hunter2"
    cases = [
        (uri, None, "CredentialsNeeded"),
        (uri, login(tmp_path / "wrong", private.address, wrong), "CredentialsRefused"),
        (uri, login(tmp_path / "other-host", "127.0.0.1:1"), "CredentialsNeeded"),
        (uri, Credentials(tmp_path / "missing"), "SecretUnusable"),
        (uri, mounted(tmp_path / "opaque", {"password": wrong}), "SecretUnusable"),
        (uri, mounted(tmp_path / "broken", {".dockerconfigjson": f'{{"auths": "{wrong}'}), "SecretUnusable"),
        (uri, mounted(tmp_path / "bad-ca", {"ca.crt": wrong}), "SecretUnusable"),
        (f"{uri}-typo", right := login(tmp_path / "right", private.address), "ModelNotFound"),
        (private.uri("typo"), right, "ModelNotFound"),
    ]
    for address, credentials, reason in cases:
        fault = fault_of(opened, address, credentials=credentials)
        assert (fault.reason, wrong in fault.message) == (reason, False), fault.message

    private.stop()
    try:
        assert fault_of(opened, uri, credentials=right).reason == "RegistryUnavailable"
    finally:
        private.start()
    assert opened(uri, credentials=right).files


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(200, body=b"<html>Sign in</html>"), "RegistryError"),
        (Reply(200, body=bytes(5 * MIB)), "RegistryError"),
        (Reply(200, body=b'{"schemaVersion": 1}'), "NotAModel"),
        (Reply(401, {"www-authenticate": "Bearer realm="}), "RegistryError"),
        (Reply(403), "CredentialsNeeded"),
        (Reply(429, {"retry-after": "3600"}), "RateLimited"),
    ],
)
def test_odd_answers_are_faults(relay, reply, reason):
    relay.answer = lambda _: reply
    assert fault_of(opened, f"oci://{relay.address}/model").reason == reason


def test_pull_secrets_are_tried_in_turn_but_never_with_a_models_own_secret(private, name, drafter, tmp_path):
    uri = private.push(drafter, name, "modelpack")
    stale, right = (login(tmp_path / word, private.address, word).secret for word in ("stale", PASSWORD))
    assert opened(uri, credentials=Credentials(None, (tmp_path / "absent", stale, right))).files
    assert fault_of(opened, uri, credentials=Credentials(stale, (right,))).reason == "CredentialsRefused"


def test_a_docker_login_and_a_credential_helper_work_by_hand(private, name, drafter, tmp_path, monkeypatch):
    uri = private.push(drafter, name, "modelpack")
    write_docker_config(tmp_path / "home", docker_config(private.address))
    assert opened(uri).files

    (helper := tmp_path / "docker-credential-test").write_text(
        f"#!/bin/sh\ngrep -qx {private.address} && echo '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'\n"
    )
    helper.chmod(0o755)
    (tmp_path / "config.json").write_text(config := json.dumps({"auths": {private.address: {}}, "credsStore": "test"}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert fault_of(opened, uri).reason == "CredentialsNeeded"
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert opened(uri).files
    in_a_secret = mounted(tmp_path / "mine", {".dockerconfigjson": config})
    assert fault_of(opened, uri, credentials=in_a_secret).reason == "CredentialsNeeded"


def test_tokens_are_asked_for_with_a_password_a_refresh_token_or_nothing(with_tokens, tmp_path):
    server, _ = with_tokens
    uri = server.uri("private/drafter:v1")
    assert opened(server.uri("public/drafter:v1")).files
    assert fault_of(opened, uri).reason == "CredentialsNeeded"
    assert fault_of(opened, uri, credentials=login(tmp_path / "a", server.address, "no")).reason == "CredentialsRefused"
    assert opened(uri, credentials=login(tmp_path / "b", server.address)).files
    write_docker_config(tmp_path / "home", json.dumps({"auths": {server.address: {"identitytoken": REFRESH_TOKEN}}}))
    assert opened(uri).files


def test_a_token_is_reused_until_the_registry_refuses_it(with_tokens, drafter, tmp_path):
    server, tokens = with_tokens
    source = opened(server.uri("private/drafter:v1"), credentials=login(tmp_path / "mine", server.address))
    assert b"".join(source.stream("config.json")) == (drafter / "config.json").read_bytes()
    assert len(tokens.requests) == 1
    with TokenService() as with_a_new_key:
        server.stop()
        server.start(auth=with_a_new_key.settings_of(server))
        assert b"".join(source.stream("config.json")) == (drafter / "config.json").read_bytes()


def test_a_login_never_goes_to_the_host_that_serves_the_layers(registry, private, name, drafter, tmp_path, store):
    for server in (registry, private):
        server.push(drafter, name, "modelpack")
    with Relay(private.url) as front, Relay(registry.url) as storage:
        front.answer = lambda r: Reply(307, {"location": storage.url + r.path}) if "/blobs/" in r.path else r.forward()
        uri, credentials = f"oci://{front.address}/{name}", login(tmp_path / "mine", front.address)
        assert contents(fetch_into(store, uri, None, credentials).folder) == contents(drafter)

        storage.answer = lambda _: Reply(401, {"www-authenticate": f'Bearer realm="{storage.url}/token"'})
        fault = fault_of(fetch_into, tmp_path / "second", uri, None, credentials)
    assert (fault.reason, storage.address in fault.message) == ("RegistryUnavailable", True)
    assert not any("authorization" in request.headers for request in storage.requests)


def test_only_a_loopback_or_a_listed_registry_may_be_plain(registry, name, drafter, monkeypatch):
    uri = registry.push(drafter, name, "modelpack")
    monkeypatch.setattr(connection, "is_loopback", lambda _: False)
    fault = fault_of(opened, uri)
    assert (fault.reason, PLAIN_HTTP_VARIABLE in fault.message) == ("RegistryUntrusted", True)
    monkeypatch.setenv(PLAIN_HTTP_VARIABLE, f"127.0.0.1:1, {registry.address}\n")
    assert opened(uri).files


def test_a_registry_with_tls_needs_its_authority_and_a_token_service_with_tls(registry, name, drafter, tmp_path):
    registry.push(drafter, name, "modelpack")
    with Relay(registry.url, tls=True) as secure, Relay() as plain:
        uri = f"oci://{secure.address}/{name}"
        assert fault_of(opened, uri).reason == "RegistryUntrusted"
        values = {"ca.crt": secure.ca_bundle, ".dockerconfigjson": docker_config(secure.address)}
        assert opened(uri, credentials=(credentials := mounted(tmp_path / "mine", values))).files

        secure.answer = lambda _: Reply(401, {"www-authenticate": f'Bearer realm="{plain.url}"'})
        assert fault_of(opened, uri, credentials=credentials).reason == "RegistryError"
    assert not plain.requests
