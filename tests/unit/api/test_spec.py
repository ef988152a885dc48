import re
from datetime import timedelta

import pytest
from pydantic import ValidationError

from dflash_operator.api.crd import build_crd
from dflash_operator.api.spec import Spec
from dflash_operator.api.uri import parse_uri, without_login
from dflash_operator.api.values import parse_duration, parse_size
from hack import generate as generated
from tests.invalid_specs import INVALID, VALID


@pytest.mark.parametrize("case", INVALID)
def test_the_models_refuse_what_the_api_server_refuses(case):
    spec, advice = INVALID[case]
    with pytest.raises(ValidationError, match=re.escape(advice)):
        Spec.model_validate(spec)


@pytest.mark.parametrize("spec", VALID)
def test_a_sound_spec_survives_a_round_trip(spec):
    parsed = Spec.model_validate(spec)
    assert Spec.model_validate(parsed.to_json()) == parsed


@pytest.mark.parametrize(
    ("uri", "canonical"),
    [
        ("org/repo", "hf://org/repo"),
        ("hf://org/repo/", "hf://org/repo"),
        ("hf://gpt2", "hf://gpt2"),
        ("hf://org/repo@main", "hf://org/repo"),
        ("org/repo:v1.0", "hf://org/repo@v1.0"),
        ("https://huggingface.co/org/repo?library=vllm", "hf://org/repo"),
        ("https://huggingface.co/org/repo/tree/refs%2Fpr%2F2", "hf://org/repo@refs/pr/2"),
        ("pvc://claim//runs/./7/", "pvc://claim/runs/7"),
        ("pvc://claim", "pvc://claim"),
        ("s3://bucket/runs/step 7/", "s3://bucket/runs/step 7"),
        ("s3://bucket/", "s3://bucket"),
        ("oci://Example.com:5000/lab/model", "oci://example.com:5000/lab/model:latest"),
        ("oci://localhost/model:v1", "oci://localhost/model:v1"),
        (f"oci://localhost:5000/model:v1@sha256:{'0a' * 32}", f"oci://localhost:5000/model@sha256:{'0a' * 32}"),
        ("oci://lab/model:1.0", "oci://docker.io/lab/model:1.0"),
        ("oci://docker.io/model:1.0", "oci://docker.io/library/model:1.0"),
    ],
)
def test_spellings_of_a_uri(uri, canonical):
    assert str(parse_uri(uri)) == canonical == str(parse_uri(canonical))


@pytest.mark.parametrize(
    "uri",
    [
        "s3://key:hunter2@bucket/model",
        "s3://key:/hunter2/more@bucket/model",
        "oci://me:hunter2/more@example.com/model:v1",
        "oci://hunter2@example.com/model",
        "https://me:hunter2@huggingface.co/org/repo",
        "hf://me:hunter2@org/repo",
        "https://bucket.example.com/model?X-Amz-Signature=hunter2",
    ],
)
def test_a_login_in_a_uri_is_refused_and_not_repeated(uri):
    with pytest.raises(ValueError, match=r"remove the login|not a model's address") as refusal:
        parse_uri(uri)
    assert "hunter2" not in str(refusal.value)


def test_durations_and_sizes():
    assert parse_duration("1h30m1.5s250ms") == timedelta(minutes=90, seconds=1.75)
    assert (parse_size("1.5Gi"), parse_size("2T"), parse_size("500Mi")) == (3 * 2**29, 2 * 10**12, 500 * 2**20)


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    schema = build_crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    # The API server describes these itself.
    assert list(undescribed(schema, "")) == [".apiVersion", ".kind", ".metadata"]


def test_generated_files_are_fresh():
    stale = [str(path) for path, content in generated.files().items() if path.read_text() != content]
    assert stale == [], "run make generate"


def test_a_url_is_shown_without_its_login():
    assert without_login("https://me:p@ss@example.com:1/a@b") == "https://example.com:1/a@b"
