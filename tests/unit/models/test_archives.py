import gzip
import tarfile
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, SYMTYPE

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dflash_operator.models import archives
from dflash_operator.models.faults import FaultError
from testbed.sources.layers import Special, archive
from tests.unit.models.remote import fault_of
from tests.unit.models.support import contents


def unpack(folder, *layers, root="models", require_space=lambda _: None):
    """A layer is its entries, or its bytes."""
    (folder / "work" / "tree").mkdir(parents=True)
    tree = archives.Tree("model", folder / "work" / "tree", root, require_space)
    for layer in layers:
        (folder / "work" / "layer").write_bytes(layer if isinstance(layer, bytes) else archive(layer))
        tree.add_archive(folder / "work" / "layer")
    unpacked = tree.finish()
    assert not any(path.is_symlink() for path in unpacked.rglob("*"))
    return contents(unpacked)


def header(name, size, type_=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, type_
    return entry.tobuf(tarfile.GNU_FORMAT)


def test_a_later_layer_replaces_files_and_folders(tmp_path):
    first = {"models/a": b"old", "models/b/inner": b"old", "models/c": b"old", "./models/kept": b"kept"}
    second = {"/models/a": b"new", "models/b": b"new", "models/c/inner": b"new", "models-old/x": b"other"}
    assert unpack(tmp_path, first, second) == {"a": b"new", "b": b"new", "c/inner": b"new", "kept": b"kept"}


@pytest.mark.parametrize(
    ("whiteout", "left"),
    [
        ("models/.wh.a", {"b/inner", "new"}),
        ("models/.wh.b", {"a", "new"}),
        ("models/b/.wh..wh..opq", {"a", "new"}),
        ("models/.wh..wh..opq", {"new"}),
        (".wh.models", {"new"}),
        ("etc/.wh.a\\x2db", {"a", "b/inner", "new"}),
    ],
)
def test_a_whiteout_removes_only_what_earlier_layers_hold(tmp_path, whiteout, left):
    first = {"models/a": b"", "models/b/inner": b""}
    assert unpack(tmp_path, first, {"models/new": b"", whiteout: b""}).keys() == left


def test_links_inside_the_model_become_files(tmp_path):
    layer = {
        "models/early": Special(SYMTYPE, "blobs/1"),
        "models/blobs/1": b"weights",
        "models/absolute": Special(SYMTYPE, "/models/early"),
        "models/hard": Special(LNKTYPE, "models/blobs/1"),
        "models/folder": Special(SYMTYPE, "blobs"),
    }
    assert unpack(tmp_path, layer) == dict.fromkeys(("early", "blobs/1", "absolute", "hard"), b"weights")


def test_replacing_a_file_leaves_its_hard_link_alone(tmp_path):
    first = {"models/a": b"old", "models/b": Special(LNKTYPE, "models/a")}
    assert unpack(tmp_path, first, {"models/a": b"new"}) == {"a": b"new", "b": b"old"}


@pytest.mark.parametrize("root", ["", "models"])
@pytest.mark.parametrize(
    "layer",
    [
        {"../outside": b"x"},
        {"models/../../../outside": b"x"},
        {"models/link": Special(SYMTYPE, "../../../outside")},
        {"models/link": Special(SYMTYPE, "/etc/hostname")},
        {"models/link": Special(SYMTYPE, "link")},
        {"models/link": Special(SYMTYPE, "")},
        {"models/here": Special(SYMTYPE, "."), "models/link": Special(SYMTYPE, "here/../../../outside")},
        {"models/link": Special(LNKTYPE, "../../outside")},
        {"models/up": Special(SYMTYPE, "../../.."), "models/link": Special(LNKTYPE, "models/up/outside")},
        {"models/.wh...": b""},
        {"models/device": Special(CHRTYPE)},
        {"models/pipe": Special(FIFOTYPE)},
        {"models/" + "x" * 300: b""},
        {"models/a\\b": b""},
    ],
)
def test_an_entry_that_leaves_the_folder_or_is_no_file_is_refused(tmp_path, layer, root):
    (tmp_path / "outside").write_text("mine")
    assert fault_of(unpack, tmp_path, layer, root=root).reason == "UnsafeArchive"
    assert (tmp_path / "outside").read_text() == "mine"


def test_an_absolute_path_is_refused_outside_an_image(tmp_path):
    assert fault_of(unpack, tmp_path, {str(tmp_path / "outside"): b"x"}, root="").reason == "UnsafeArchive"


_NAMES = st.lists(
    st.sampled_from(["a", "b", "..", ".", "outside", ".wh.outside", ".wh..wh..opq", "x" * 300]), min_size=1, max_size=3
)
_PATHS = _NAMES.map("/".join) | st.just("../..")
_ENTRIES = st.just(b"x") | st.builds(Special, st.sampled_from([SYMTYPE, SYMTYPE, LNKTYPE, DIRTYPE]), _PATHS)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(layers=st.lists(st.dictionaries(_PATHS, _ENTRIES, max_size=3), max_size=3))
def test_no_archive_reads_or_changes_anything_outside(tmp_path_factory, layers):
    (folder := tmp_path_factory.mktemp("archives")).joinpath("outside").write_text("mine")
    try:
        assert b"mine" not in unpack(folder, {"a": Special(SYMTYPE, "../..")}, *layers, root="").values()
    except FaultError as error:
        refusal = error.fault.reason
    else:
        refusal = None
    assert refusal in (None, "UnsafeArchive")
    assert {path.name for path in folder.iterdir()} == {"outside", "work"}
    assert (folder / "outside").read_text() == "mine"


@pytest.mark.parametrize("name", ["models/bomb", "skipped/bomb"])
def test_a_bomb_is_refused_by_its_header(tmp_path, name):
    assert fault_of(unpack, tmp_path, gzip.compress(header(name, 2**40))).reason == "UnsafeArchive"


def test_a_huge_header_is_not_read_into_memory(tmp_path):
    layer = gzip.compress(header("name", 2**22, tarfile.GNUTYPE_LONGNAME) + bytes(2**22) + header("x", 0), 1)
    assert fault_of(unpack, tmp_path, layer).reason == "BadArchive"


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    assert fault_of(unpack, tmp_path, {f"models/{number}": b"" for number in range(3)}).reason == "TooManyFiles"


@pytest.mark.parametrize("packing", ["tar", "tar+gzip", "tar+zstd"])
def test_an_archive_that_was_pushed_cut_short_is_refused(tmp_path, packing):
    whole = archive({"models/a": bytes(range(256)) * 400}, packing)
    assert fault_of(unpack, tmp_path, whole[: len(whole) // 2]).reason == "BadArchive"


def test_space_is_checked_before_each_file_and_empty_layers_are_fine(tmp_path):
    asked = []
    assert unpack(tmp_path, {}, {"models/a": b"123", "bin/sh": b"4"}, require_space=asked.append) == {"a": b"123"}
    assert asked == [3]
