import json
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dflash_operator.api.reports import JobMessage
from dflash_operator.models.documents import flatten
from tests.unit.preflight.pairs import Pair

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-1, 9) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def sound_pair(draw, root):
    def sizes():
        kv_heads = draw(st.integers(1, 3))
        return {
            "num_key_value_heads": kv_heads,
            "num_attention_heads": kv_heads * draw(st.integers(1, 3)),
            "head_dim": draw(st.sampled_from([2, 4, 8])),
            "intermediate_size": draw(st.integers(1, 40)),
        }

    shared = {"hidden_size": 4 * draw(st.integers(1, 6)), "vocab_size": draw(st.integers(128, 200))}
    layers = draw(st.integers(2, 10))
    layer_types = draw(st.lists(st.sampled_from(["full_attention", "sliding_attention"]), min_size=1, max_size=3))
    ids = sorted(draw(st.sets(st.integers(0, layers - 1), min_size=1)))
    pair = Pair(Path(root)).target(
        hybrid=draw(st.booleans()),
        num_hidden_layers=layers,
        tie_word_embeddings=draw(st.booleans()),
        **shared,
        **sizes(),
    )
    return pair.drafter(
        draw(st.sampled_from(["dflash", "dflash2", "eagle3"])),
        speculators=draw(st.booleans()),
        num_hidden_layers=len(layer_types),
        layer_types=layer_types,
        num_target_layers=layers,
        block_size=draw(st.integers(2, 32)),
        dflash_config={"target_layer_ids": ids, "mask_token_id": draw(st.integers(112, shared["vocab_size"] - 1))},
        **({"use_sliding_window": True, "sliding_window": 16} if "sliding_attention" in layer_types else {}),
        **draw(st.sampled_from([{}, {"draft_vocab_size": 50}])),
        **shared,
        **sizes(),
    )


def set_key(path, dotted, value):
    config = section = json.loads(path.read_text())
    *parents, key = dotted.split(".")
    for parent in parents:
        section = section[parent]
    section[key] = value(section[key])
    path.write_text(json.dumps(config))


def keys_of(path):
    return sorted(flatten(json.loads(path.read_text())))


@seeded
@given(st.data())
def test_a_sound_pair_passes(data):
    with tempfile.TemporaryDirectory() as root:
        pair = sound_pair(data.draw, root)
        assert (pair.sharded() if data.draw(st.booleans()) else pair).complaints() == []


@seeded
@given(st.data())
def test_one_damaged_file_is_refused_by_name(data):
    with tempfile.TemporaryDirectory() as root:
        pair = sound_pair(data.draw, root).sharded()
        file = data.draw(st.sampled_from(sorted(path.relative_to(root) for path in Path(root).glob("*/*"))))
        whole = (
            (Path(root) / file).read_bytes().rstrip(b"\n")
            if file.suffix == ".json"
            else (Path(root) / file).read_bytes()
        )
        cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
        pair.put(file, data.draw(st.sampled_from([cut, b"<html>", b"version https://git-lfs.github.com/spec/v1\n"])))
        [error] = [finding for finding in pair.complaints() if finding.severity == "error"]
        assert f"{file.parent}'s {file.name}" in error.message


@seeded
@given(st.data())
def test_one_lost_or_misshapen_tensor_of_a_drafter_is_refused_by_name(data):
    with tempfile.TemporaryDirectory() as root:
        pair = sound_pair(data.draw, root)
        name, shape = data.draw(st.sampled_from(sorted(pair.shapes["drafter"].items())))
        pair.tensors(drop=(name,), add=data.draw(st.sampled_from([None, {name: (shape[0] + 1, *shape[1:])}])))
        errors = [finding.message for finding in pair.complaints() if finding.severity == "error"]
        assert name in " ".join(errors)


@seeded
@given(st.data())
def test_one_wrong_size_in_a_drafter_s_config_is_refused_by_name(data):
    sizes = ("hidden_size", "intermediate_size", "head_dim", "_heads", "num_hidden_layers", "draft_vocab_size", "_rank")
    with tempfile.TemporaryDirectory() as root:
        pair, path = sound_pair(data.draw, root), Path(root, "drafter", "config.json")
        key = data.draw(st.sampled_from([key for key in keys_of(path) if key.endswith(sizes)]))
        set_key(path, key, lambda size: size + data.draw(st.integers(1, 9)))
        errors = [finding.message for finding in pair.complaints() if finding.severity == "error"]
        assert key.rpartition(".")[2] in " ".join(errors)


@settings(seeded, max_examples=60)
@given(st.data())
def test_any_value_under_any_key_gives_a_report_that_fits_a_job_s_message(data):
    with tempfile.TemporaryDirectory() as root:
        pair = sound_pair(data.draw, root).served(method=data.draw(st.sampled_from([None, "mtp"])), gpu_count=2)
        for file in ("drafter/config.json", "target/config.json", "target/tokenizer.json"):
            path = Path(root, file)
            parts = data.draw(st.sampled_from(keys_of(path))).split(".")
            set_key(path, ".".join(parts[: data.draw(st.integers(1, len(parts)))]), lambda _: data.draw(any_json))
        report = pair.judge()
        assert JobMessage.model_validate_json(JobMessage(check=report).encode()).check.ok == report.ok
