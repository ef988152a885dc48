import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dflash_operator.models.damage import Damage, DamageError
from dflash_operator.models.documents import flatten, merge_patch, parse_config
from dflash_operator.models.limits import MAX_HEADER_BYTES, MAX_NESTING
from dflash_operator.models.safetensors import read_header

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def safetensors(entries, data_bytes):
    header = json.dumps(entries).encode()
    return len(header).to_bytes(8, "little") + header + bytes(data_bytes)


def entry(shape, start, end, dtype="BF16"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def header_of(data):
    return read_header(lambda start, length: data[start : start + length], len(data))


def damage_of(parse, data):
    with pytest.raises(DamageError) as caught:
        parse(data)
    return caught.value.kind


SOUND = safetensors({"__metadata__": {"format": "pt"}, "b": entry([], 12, 14), "a": entry([2, 3], 0, 12)}, 14)


def test_a_header_gives_shapes_and_sizes():
    assert {name: (t.shape, t.size) for name, t in header_of(SOUND).items()} == {"a": ((2, 3), 12), "b": ((), 2)}


def test_a_type_from_the_future_and_an_empty_tensor_are_taken():
    assert len(header_of(safetensors({"a": entry([4], 0, 3, "F6_E2M3"), "b": entry([0], 3, 3)}, 3))) == 2


def test_a_file_that_is_cut_anywhere_is_cut_short():
    assert {damage_of(header_of, SOUND[:length]) for length in range(1, len(SOUND))} == {Damage.CUT_SHORT}


@pytest.mark.parametrize(
    "data",
    [
        SOUND + b"more",
        b"PK\x03\x04" + bytes(100),
        bytes(100),
        safetensors({"a": entry([2, 3], 0, 10)}, 10),
        safetensors({"a": entry([2], 0, 4), "b": entry([2], 2, 6)}, 6),
        safetensors({"a": entry([-2], 0, 4)}, 4),
        safetensors({"a": entry([2] * 1000, 0, 4)}, 4),
        safetensors({"a": [1]}, 0),
    ],
    ids=["trailing bytes", "pickle", "zeros", "wrong size", "overlap", "negative", "too many dimensions", "no entry"],
)
def test_a_malformed_file(data):
    assert damage_of(header_of, data) is Damage.MALFORMED


def test_a_header_past_the_limit_is_refused_unread():
    reads = []

    def read(start, length):
        reads.append(length)
        return (MAX_HEADER_BYTES + 1).to_bytes(8, "little") + b'{"a'

    assert damage_of(lambda _: read_header(read, 2**40), None) is Damage.TOO_LARGE
    assert sum(reads) < 1000


@pytest.mark.parametrize("parse", [header_of, parse_config])
@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"", Damage.EMPTY),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 5\r\n", Damage.LFS_POINTER),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>", Damage.WEB_PAGE),
    ],
)
def test_what_failed_downloads_leave(parse, data, kind):
    assert damage_of(parse, data) is kind


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b" \n", Damage.EMPTY),
        (b'{"a": 1, "b"', Damage.CUT_SHORT),
        (b'{"a": 1,}', Damage.MALFORMED),
        (b"[1]", Damage.MALFORMED),
        (b'{"a": "\xff"}', Damage.MALFORMED),
        (b'{"a": ' + b"9" * 10_000 + b"}", Damage.MALFORMED),
        (b'{"a":' * (MAX_NESTING + 1) + b"1" + b"}" * (MAX_NESTING + 1), Damage.TOO_LARGE),
        (b"[" * 1_000_000, Damage.TOO_LARGE),
    ],
    ids=range(8),
)
def test_a_damaged_config(data, kind):
    assert damage_of(parse_config, data) is kind


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_config_reads_the_same_however_it_was_saved(encoding):
    assert parse_config('\r\n{\r\n\t"name": "é"\r\n}\r\n'.encode(encoding)) == {"name": "é"}


@seeded
@given(st.sampled_from([SOUND, b'{"a": [1, {"b": null}], "c": "d"}', b""]), st.integers(0, 200), st.binary(max_size=12))
def test_no_bytes_raise_anything_but_damage(sound, position, noise):
    for data in (sound[:position] + noise + sound[position + len(noise) :], sound[:position] + noise):
        for parse in (header_of, parse_config):
            with contextlib.suppress(DamageError):
                assert isinstance(parse(data), dict)


def test_a_merge_patch_merges_objects_removes_nulls_and_replaces_the_rest():
    base = {"a": {"b": 1, "c": 2}, "list": [1, 2], "gone": 1, "null": None, "flat": 1}
    patch = {"a": {"b": 3}, "list": [9], "gone": None, "flat": {"x": 1, "y": None}}
    assert merge_patch(base, patch) == {"a": {"b": 3, "c": 2}, "list": [9], "null": None, "flat": {"x": 1}}


def test_a_flat_config_has_dotted_keys_and_compact_values():
    assert flatten({"a": {"b": [1, 2], "c": {}}, "d": "x"}) == {"a.b": "[1,2]", "a.c": "{}", "d": '"x"'}
