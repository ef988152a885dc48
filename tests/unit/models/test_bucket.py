import base64
import hashlib
import os
import subprocess
import sys
import threading
import zlib

import pytest

from dflash_operator.models.s3 import read_ahead
from dflash_operator.models.s3.checksums import find_checksum
from dflash_operator.models.s3.settings import connect
from tests.unit.models.remote import isolate, mounted

DATA = os.urandom(25)
PARTS = (DATA[:10], DATA[10:20], DATA[20:])
MD5 = hashlib.md5(DATA).hexdigest()
MD5_OF_PARTS = hashlib.md5(b"".join(hashlib.md5(part).digest() for part in PARTS)).hexdigest()
KMS = {"ServerSideEncryption": "aws:kms", "ETag": f'"{"a" * 32}-3"'}


def crc32(data):
    return zlib.crc32(data).to_bytes(4)


def encoded(digest):
    return base64.b64encode(digest).decode()


@pytest.mark.parametrize(
    "head",
    [
        {"ETag": f'"{MD5}"', "ServerSideEncryption": "AES256", "ChecksumCRC64NVME": "AAAAAAAAAAA="},
        {"ETag": f'"{MD5_OF_PARTS}-3"'},
        KMS | {"ChecksumCRC32": encoded(crc32(DATA)), "ChecksumType": "FULL_OBJECT"},
        KMS | {"ChecksumCRC32": encoded(crc32(b"".join(map(crc32, PARTS)))) + "-3"},
        KMS | {"ChecksumCRC32": encoded(crc32(b"".join(map(crc32, PARTS)))), "ChecksumType": "COMPOSITE"},
        KMS | {"ChecksumSHA1": encoded(hashlib.sha1(DATA).digest())},
    ],
)
@pytest.mark.parametrize("is_sound", [True, False])
def test_each_kind_of_checksum_tells_sound_bytes_from_others(head, is_sound):
    checksum = find_checksum(head | {"ContentLength": 25}, {3: 10}.get, on_aws=True)
    for chunk in (DATA[:3], b"", DATA[3:24], bytes([DATA[24] ^ (not is_sound)])):
        checksum.update(chunk)
    assert checksum.matches() == is_sound


@pytest.mark.parametrize(
    "head",
    [
        KMS | {"ChecksumSHA256": "not base64"},
        {"ETag": MD5, "ServerSideEncryption": "AES256"},
        {"ETag": MD5, "SSECustomerAlgorithm": "AES256"},
        {"ETag": f"{MD5}-7"},
        {"ETag": "0" * 32},
        {"ETag": '"0x8DC1F2"'},
        {},
    ],
)
def test_an_etag_that_may_not_be_an_md5_is_not_checked(head):
    assert find_checksum(head | {"ContentLength": 25}, {3: 10}.get, on_aws=False) is None


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({"AWS_REGION": "us-east-1"}, "https://models.s3.amazonaws.com/key"),
        ({"AWS_ENDPOINT_URL": "https://store.example"}, "https://store.example/models/key"),
        ({"AWS_S3_ENDPOINT": "store.example:9000/"}, "https://store.example:9000/models/key"),
        ({"S3_ENDPOINT": "store.example", "S3_USER_VIRTUAL_BUCKET": "true"}, "https://models.store.example/key"),
    ],
)
def test_amazon_is_addressed_by_host_and_other_stores_by_path(monkeypatch, tmp_path, values, url):
    """Signing a URL sends nothing."""
    isolate(monkeypatch, tmp_path)
    secret = mounted(tmp_path / "secret", values | {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}).secret
    client, _ = connect(secret)
    assert client.generate_presigned_url("get_object", {"Bucket": "models", "Key": "key"}).startswith(f"{url}?")


def test_neither_the_operator_nor_a_check_imports_a_client_before_it_is_needed():
    script = "import sys, dflash_operator.cli.check, dflash_operator.cli.operator; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"botocore", "dflash_operator.models.oci", "dflash_operator.models.archives"} & set(modules)


def test_ranges_are_read_at_once_and_given_in_order(monkeypatch):
    monkeypatch.setattr(read_ahead, "RANGE_BYTES", 8)
    together = threading.Barrier(3, timeout=30)

    def read(start, end):
        together.wait()
        yield DATA[start:end]

    assert b"".join(read_ahead.ReadAhead(3).stream(read, 1, 25)) == DATA[1:]
