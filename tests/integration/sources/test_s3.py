"""s3:// sources against SeaweedFS. A relay in front of it adds what other stores and bad networks do."""

import base64
import hashlib
import json
import re
import uuid
import zlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from dflash_operator.models.addresses import open_source, parse_address
from dflash_operator.models.looking import look
from dflash_operator.models.reading import read_repo
from dflash_operator.models.store import Store
from dflash_operator.models.stored import open_readable
from testbed.sources.relay import Relay, Reply
from testbed.sources.s3 import PUBLIC_BUCKET
from testbed.standins.repos import write_checkpoint
from tests.unit.models.remote import fault_of, fetch_into, mounted, published
from tests.unit.models.support import contents

MIB = 2**20


@pytest.fixture(autouse=True)
def relay(s3, _isolated, monkeypatch):
    with Relay(s3.url) as relay:
        for name, value in (s3.environment | {"AWS_ENDPOINT_URL": relay.url}).items():
            monkeypatch.setenv(name, value)
        yield relay


@pytest.fixture
def prefix():
    return f"team/{uuid.uuid4().hex}"


@pytest.fixture
def upload(s3, prefix):
    return lambda folder, **options: s3.upload(folder, f"models/{prefix}", **options)


@pytest.fixture
def put(s3, prefix):
    return lambda path, data=b"": s3.client.put_object(Bucket="models", Key=f"{prefix}{path}", Body=data)


@pytest.fixture
def no_keys(relay, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def opened(uri, commit=None, credentials=None):
    return open_source(parse_address(uri), commit, credentials=credentials)


def is_download(request, name="large.dat"):
    return request.method == "GET" and request.path.endswith(name)


def flipping_a_byte(name):
    def answer(request):
        reply = request.forward()
        return replace(reply, body=bytes([reply.body[0] ^ 1]) + reply.body[1:]) if is_download(request, name) else reply

    return answer


def with_headers(headers):
    return lambda request: replace(reply := request.forward(), headers=reply.headers | headers)


def test_preflight_reads_headers_alone_and_a_fetch_verifies_every_file(upload, relay, large, store):
    uri = upload(large)
    repo = read_repo(opened(uri), with_tokenizer=False)
    assert repo.tensors == read_repo(open_source(large), with_tokenizer=False).tensors
    assert relay.bytes_sent < (large / "model.safetensors").stat().st_size

    fetched = fetch_into(store, uri, repo.commit)
    assert (contents(fetched.folder), fetched.verified) == (contents(large), True)

    relay.forget()
    assert fetch_into(store, uri, repo.commit) == fetched
    assert read_repo(open_readable(Store(store), parse_address(uri), repo.commit), with_tokenizer=False) == repo
    assert not relay.requests


def test_a_pin_is_the_same_in_every_release(s3, tmp_path):
    (folder := tmp_path / "one").mkdir()
    (folder / "config.json").write_text("{}")
    listing = f"config.json\0etag:{hashlib.md5(b'{}').hexdigest()}:2\0"
    assert opened(s3.upload(folder, "models/fixed")).commit == hashlib.sha256(listing.encode()).hexdigest()[:40]


def test_the_pin_names_the_content(s3, upload, put, drafter, tmp_path):
    pin = opened(uri := upload(drafter)).commit
    put("/optimizer.pt", b"state")
    assert re.fullmatch("[0-9a-f]{40}", pin)
    assert opened(upload(drafter)).commit == opened(s3.upload(drafter, "another")).commit == pin
    upload(write_checkpoint(tmp_path / "next", 1))
    assert fault_of(opened, uri, pin).reason == "SourceChanged"
    assert fault_of(opened, f"{uri}-gone", pin).reason == "SourceChanged"


def test_markers_siblings_and_tools_files_are_left_out_and_odd_names_are_kept(upload, put, drafter, store):
    (drafter / "a b").mkdir()
    (drafter / "a b" / "ü+%20&#=.txt").write_text("odd")
    (drafter / "empty.txt").touch()
    uri = upload(drafter)
    for path in ("-old/config.json", ".txt", "/.cache/huggingface/x.lock", "/optimizer.pt"):
        put(path, b"other")
    for marker in ("/", "/logs/", "/a b_$folder$"):
        put(marker)
    assert contents(fetch_into(store, uri).folder) == contents(drafter)


def test_a_listing_is_read_to_its_last_page(s3, relay, tmp_path):
    s3.create_bucket(PUBLIC_BUCKET)
    for number in range(1001):
        s3.client.put_object(Bucket=PUBLIC_BUCKET, Key=f"paged/{number}", Body=b"")
    assert len(opened(f"s3://{PUBLIC_BUCKET}/paged").files) == 1001
    assert len(relay.requests) == 2


@pytest.mark.parametrize("key", ["../escape", "a//b", "a\\b"])
def test_a_key_cannot_leave_the_folder(upload, relay, drafter, store, key):
    uri = upload(drafter)
    relay.answer = lambda r: replace(reply := r.forward(), body=reply.body.replace(b"trained_as.json", key.encode()))
    assert fault_of(fetch_into, store, uri).reason == "UnsafeListing"


def test_a_listing_that_repeats_itself_ends(upload, relay, drafter):
    uri = upload(drafter)
    page = b"<R><IsTruncated>true</IsTruncated><NextContinuationToken>x</NextContinuationToken></R>"
    relay.answer = lambda _: Reply(200, body=page)
    assert "no end" in fault_of(opened, uri).message
    assert len(relay.requests) == 2


def test_a_fetch_resumes_after_a_broken_connection_and_after_an_outage(upload, relay, large, store):
    uri = upload(large)

    def failing(request):
        if is_download(request) and int(re.search("[0-9]+", request.headers["range"])[0]) >= 16 * MIB:
            return Reply(503)
        return replace(request.forward(), cut_at=3 * MIB + 1)

    relay.answer = failing
    assert fault_of(fetch_into, store, uri).reason == "BucketUnavailable"
    assert not published(store)
    relay.forget()
    fetched = fetch_into(store, uri)
    assert (contents(fetched.folder), fetched.verified) == (contents(large), True)
    assert [r.headers["range"] for r in relay.requests if is_download(r)] == [f"bytes={16 * MIB}-{21 * MIB - 1}"]


def test_a_new_version_downloads_only_what_changed(upload, put, relay, large, store):
    fetch_into(store, uri := upload(large))
    put("/README.md", b"new")
    relay.forget()
    assert contents(fetch_into(store, uri).folder) == contents(large) | {"README.md": b"new"}
    assert not any(map(is_download, relay.requests))


@pytest.mark.parametrize("change", ["replace", "delete", "add", "replace, in a store that ignores If-Match"])
def test_an_object_that_changes_during_a_fetch_is_detected(s3, upload, put, prefix, relay, drafter, store, change):
    uri, size = upload(drafter), (drafter / "model.safetensors").stat().st_size

    def meddle(request):
        if is_download(request, "model.safetensors"):
            if change == "delete":
                s3.client.delete_object(Bucket="models", Key=f"{prefix}/model.safetensors")
            else:
                put("/more.safetensors" if change == "add" else "/model.safetensors", bytes(size))
            if "ignores" in change:
                return Reply(200, {"etag": '"another"'}, bytes(size))
        return request.forward()

    relay.answer = meddle
    assert fault_of(fetch_into, store, uri).reason == "SourceChanged"
    assert not published(store)


@pytest.mark.parametrize("name", ["config.json", "large.dat"], ids=["whole", "in parts"])
def test_bytes_that_do_not_match_the_etag_are_never_published(upload, relay, large, store, name):
    uri = upload(large)
    relay.answer = flipping_a_byte(name)
    assert fault_of(fetch_into, store, uri).reason == "HashMismatch"
    assert not published(store)


def test_an_encrypted_object_is_fetched_but_not_called_verified(upload, drafter, store):
    fetched = fetch_into(store, upload(drafter, ServerSideEncryption="AES256"))
    assert (contents(fetched.folder), fetched.verified) == (contents(drafter), False)


@pytest.mark.parametrize(
    ("kind", "hashed"),
    [("sha256", lambda d: hashlib.sha256(d).digest()), ("crc32", lambda d: zlib.crc32(d).to_bytes(4))],
)
def test_a_stored_checksum_verifies_an_object_under_kms(upload, relay, tmp_path, store, kind, hashed):
    """SeaweedFS keeps no checksums, so the relay adds Amazon's headers."""
    (folder := tmp_path / "one").mkdir()
    (folder / "file").write_bytes(b"weights")
    uri, kms = upload(folder), {"x-amz-server-side-encryption": "aws:kms"}
    relay.answer = with_headers(kms | {f"x-amz-checksum-{kind}": base64.b64encode(hashed(b"others")).decode()})
    assert fault_of(fetch_into, store, uri).reason == "HashMismatch"
    relay.answer = with_headers(kms | {f"x-amz-checksum-{kind}": base64.b64encode(hashed(b"weights")).decode()})
    assert fetch_into(store, uri).verified


def test_uneven_parts_are_not_taken_for_damage(s3, upload, prefix, drafter, store):
    uri, target = upload(drafter), {"Bucket": "models", "Key": f"{prefix}/uneven"}
    target["UploadId"] = s3.client.create_multipart_upload(**target)["UploadId"]
    parts = [
        {"PartNumber": number, "ETag": s3.client.upload_part(**target, PartNumber=number, Body=bytes(size))["ETag"]}
        for number, size in enumerate((5 * MIB, 6 * MIB, MIB), 1)
    ]
    s3.client.complete_multipart_upload(**target, MultipartUpload={"Parts": parts})
    fetched = fetch_into(store, uri)
    assert ((fetched.folder / "uneven").read_bytes(), fetched.verified) == (bytes(12 * MIB), False)


def test_a_placeholder_etag_does_not_make_two_models_one(s3, upload, prefix, relay, tmp_path, store):
    """SeaweedFS 4.09 gives every upload in parts the MD5 of nothing."""
    placeholder = f"{hashlib.md5().hexdigest()}-3"

    def blind(request):
        if "if-match" in request.headers:
            return Reply(200, body=s3.client.get_object(Bucket="models", Key=request.path[8:])["Body"].read())
        reply = with_headers({"etag": f'"{placeholder}"'})(request)
        return replace(reply, body=re.sub(rb"<ETag>.*?</ETag>", f"<ETag>{placeholder}</ETag>".encode(), reply.body))

    relay.answer = blind
    for step in (1, 2):
        folder = write_checkpoint(tmp_path / str(step), step)
        assert contents(fetch_into(store, s3.upload(folder, f"models/{prefix}/{step}")).folder) == contents(folder)


def test_a_poll_offers_only_a_finished_upload(s3, upload, put, prefix, drafter, tmp_path, monkeypatch):
    s3.create_bucket("models")
    put("/config.json", (drafter / "config.json").read_bytes())
    poll = partial(look, partial(opened, f"s3://models/{prefix}"), needs_config=True)
    assert poll([], 0).unfinished == "it has no weights"
    upload(drafter)
    first = poll([], 0.01)
    assert not first.unfinished

    put("/README.md", b"words")
    assert poll([first.content], 0).content == first.content
    upload(write_checkpoint(tmp_path / "1", 1))
    monkeypatch.setattr("time.sleep", lambda _: upload(write_checkpoint(tmp_path / "2", 2)))
    assert poll([first.content], 1).unfinished == "it is still being written"


@pytest.mark.parametrize(("age", "unfinished"), [(-5, "model.safetensors is still being uploaded"), (7200, None)])
def test_a_poll_waits_for_an_upload_in_parts_unless_it_was_abandoned(
    s3, upload, prefix, relay, drafter, age, unfinished
):
    """SeaweedFS does not say when an upload began, so the relay adds that."""
    uri = upload(drafter)
    s3.client.create_multipart_upload(Bucket="models", Key=f"{prefix}/model.safetensors")
    began = f"<Initiated>{(datetime.now(UTC) - timedelta(seconds=age)).isoformat()}</Initiated></Upload>".encode()
    relay.answer = lambda r: replace(reply := r.forward(), body=reply.body.replace(b"</Upload>", began))
    assert look(partial(opened, uri), [], 0, needs_config=True).unfinished == unfinished


def test_a_secret_replaces_the_environments_keys_and_endpoint(s3, upload, relay, drafter, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "wrong")
    assert opened(upload(drafter), credentials=mounted(tmp_path / "mine", s3.secret)).files
    assert not relay.requests


def test_a_secret_written_for_kserve_works(s3, upload, relay, drafter, tmp_path):
    keys = {"awsAccessKeyID": s3.secret["AWS_ACCESS_KEY_ID"], "awsSecretAccessKey": s3.secret["AWS_SECRET_ACCESS_KEY"]}
    values = keys | {"S3_ENDPOINT": s3.url.removeprefix("http://"), "S3_USE_HTTPS": "0", "AWS_DEFAULT_REGION": "auto"}
    assert opened(upload(drafter), credentials=mounted(tmp_path / "mine", values)).files
    assert not relay.requests


def test_a_profile_is_read_from_the_users_files(s3, upload, drafter, no_keys, tmp_path, monkeypatch):
    (aws := tmp_path / "home" / ".aws").mkdir(parents=True)
    keys = (f"{name.lower()} = {value}\r\n" for name, value in s3.secret.items() if "KEY" in name)
    (aws / "credentials").write_text("[lab]\r\n" + "".join(keys))
    (aws / "config").write_text(f"[profile lab]\nendpoint_url = {s3.url}\n")
    monkeypatch.setenv("AWS_PROFILE", "typo")
    uri = upload(drafter)
    assert fault_of(opened, uri).reason == "BadAwsSettings"
    monkeypatch.setenv("AWS_PROFILE", "lab\n")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert opened(uri).files


def test_a_service_accounts_token_is_exchanged_for_keys(s3, upload, drafter, no_keys, tmp_path, monkeypatch):
    """EKS sets these variables in the pod. A stand-in answers for STS."""
    keys = f"<AccessKeyId>owner</AccessKeyId><SecretAccessKey>{s3.secret['AWS_SECRET_ACCESS_KEY']}</SecretAccessKey>"
    granted = f"<Credentials>{keys}<SessionToken/><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>"
    granted = f"<R><AssumeRoleWithWebIdentityResult>{granted}</AssumeRoleWithWebIdentityResult></R>"
    denied = "<R><Error><Code>AccessDenied</Code></Error></R>"
    with Relay() as sts:
        sts.answer = lambda r: (
            Reply(200, body=granted.encode()) if b"trusted" in r.body else Reply(403, body=denied.encode())
        )
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/models")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token := tmp_path / "token"))
        token.write_text("trusted")
        uri = upload(drafter)
        assert opened(uri).files
        token.write_text("stranger")
        fault = fault_of(opened, uri)
    assert (fault.reason, "AccessDenied" in fault.message) == ("CredentialsUnavailable", True)


def test_a_pod_identity_agent_gives_the_keys(s3, upload, drafter, no_keys, tmp_path, monkeypatch):
    keys = {"AccessKeyId": "owner", "SecretAccessKey": s3.secret["AWS_SECRET_ACCESS_KEY"], "Token": ""}
    (tmp_path / "token").write_text("trusted")
    with Relay() as agent:
        agent.answer = lambda _: Reply(200, body=json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}).encode())
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/v1/credentials")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(tmp_path / "token"))
        assert opened(upload(drafter)).files
    assert [request.headers["authorization"] for request in agent.requests] == ["trusted"]


def test_with_no_keys_the_metadata_service_is_not_asked_when_it_is_turned_off(upload, drafter, no_keys, monkeypatch):
    """Every other test relies on this."""
    with Relay() as metadata:
        metadata.answer = lambda _: Reply(404)
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
        assert fault_of(opened, upload(drafter)).reason == "CredentialsNeeded"
    assert not metadata.requests


def test_a_public_bucket_needs_no_keys_and_a_private_one_says_so(s3, upload, drafter, no_keys, store):
    assert fetch_into(store, s3.upload(drafter, f"{PUBLIC_BUCKET}/drafter")).verified
    assert fault_of(opened, upload(drafter)).reason == "CredentialsNeeded"


def test_a_secret_with_an_endpoint_alone_is_not_lent_the_pods_keys(s3, upload, drafter, tmp_path):
    credentials = mounted(tmp_path / "mine", {"AWS_ENDPOINT_URL": s3.url})
    assert fault_of(opened, upload(drafter), credentials=credentials).reason == "CredentialsNeeded"


def test_each_fault_has_its_own_reason_and_shows_no_key(s3, upload, drafter, tmp_path):
    uri, wrong = upload(drafter), "hunter2"
    cases = [
        (uri, s3.secret | {"AWS_SECRET_ACCESS_KEY": wrong}, "CredentialsRefused"),
        (uri, s3.secret | {"AWS_ACCESS_KEY_ID": wrong}, "CredentialsRefused"),
        (uri, s3.stranger, "AccessDenied"),
        (uri, {}, "SecretUnusable"),
        (uri, {"password": wrong}, "SecretUnusable"),
        (uri, s3.secret | {"AWS_SECRET_ACCESS_KEY": ""}, "SecretUnusable"),
        (uri, s3.secret | {"AWS_ACCESS_KEY_ID": f"{wrong}\nmore"}, "SecretUnusable"),
        (uri, s3.secret | {"AWS_ENDPOINT_URL": s3.url.replace("//", f"//me:{wrong}@")}, "BadEndpoint"),
        (uri, s3.secret | {"AWS_ENDPOINT_URL": s3.url.removeprefix("http://")}, "BadEndpoint"),
        (uri, s3.secret | {"AWS_REGION": "not a region"}, "BadAwsSettings"),
        ("s3://no-such-bucket/x", s3.secret, "BucketNotFound"),
        (f"{uri}/typo", s3.secret, "ModelNotFound"),
        (f"{uri}/config.json", s3.secret, "ModelNotFound"),
    ]
    for number, (address, values, reason) in enumerate(cases):
        fault = fault_of(opened, address, credentials=mounted(tmp_path / str(number), values))
        assert (fault.reason, wrong in fault.message) == (reason, False), fault.message


@pytest.mark.parametrize("reply", [Reply(200, body=b"<html/>"), Reply(404)])
def test_an_endpoint_that_is_not_s3_is_named(relay, reply):
    relay.answer = lambda _: reply
    assert fault_of(opened, "s3://models/x").reason == "BadEndpoint"


def test_keys_do_not_follow_a_redirect(relay):
    with Relay() as elsewhere:
        relay.answer = lambda _: Reply(307, {"location": elsewhere.url})
        assert fault_of(opened, "s3://models/x").reason == "BadEndpoint"
    assert (len(relay.requests), elsewhere.requests) == (1, [])


def test_an_outage_is_a_fault_that_clears(s3, upload, drafter, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    uri = upload(drafter)
    s3.stop()
    try:
        assert fault_of(opened, uri).reason == "BucketUnavailable"
    finally:
        s3.start()
    assert opened(uri).files


@pytest.mark.parametrize("given_as", ["ca.crt", "AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_private_authority_is_trusted_once_it_is_given(s3, upload, drafter, tmp_path, monkeypatch, given_as):
    uri = upload(drafter)
    with Relay(s3.url, tls=True) as secure:
        values = s3.secret | {"AWS_ENDPOINT_URL": secure.url}
        assert fault_of(opened, uri, credentials=mounted(tmp_path / "bare", values)).reason == "BucketUntrusted"
        if given_as == "ca.crt":
            values[given_as] = secure.ca_bundle
        else:
            (tmp_path / "ca.pem").write_text(secure.ca_bundle)
            monkeypatch.setenv(given_as, str(tmp_path / "ca.pem"))
        assert opened(uri, credentials=mounted(tmp_path / "trusting", values)).files
