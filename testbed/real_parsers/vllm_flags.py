"""The parser of `vllm serve`, with what vLLM's config classes and registries hold its values to. See describe.py."""

import dataclasses
import sys
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from testbed.real_parsers.describe import actions_of, answer, changed, converters_of, row_of
from testbed.real_sglang.hollow import HollowPackages

# What some releases import on the way to their parser, and the CPU build's environment lacks.
MISSING = ("gguf", "orjson")
BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
PLAIN_TYPES = {bool: "bool", int: "int", float: "float"}


class MissingPackages(HollowPackages):
    def find_spec(self, name, path, target=None):
        return super().find_spec(name, path) if name.partition(".")[0] in MISSING else None


def pretend_to_have_a_gpu():
    import vllm.platforms
    from vllm.platforms.interface import UnspecifiedPlatform

    vllm.platforms.current_platform = type("Gpu", (UnspecifiedPlatform,), {"device_type": "cuda"})()


def build_parser():
    """Build the parser. Each flag's help is replaced by the pydantic field that its value goes to."""
    from vllm.engine import arg_utils
    from vllm.entrypoints.cli.serve import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    fields, compute = {}, arg_utils._compute_kwargs

    def with_fields(config):
        fields.update({f"{config.__name__}.{name}": each for name, each in fields_of(config).items()})
        return {name: each | {"help": f"{config.__name__}.{name}"} for name, each in compute(config).items()}

    arg_utils._compute_kwargs = with_fields
    return make_arg_parser(FlexibleArgumentParser()), fields


def fields_of(config):
    return getattr(config, "__pydantic_fields__", {})


def types_of(hint):
    if get_origin(hint) is Annotated:
        return types_of(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [each for part in get_args(hint) for each in types_of(part)]
    return [hint]


def bounds_of(field):
    return {
        sign: getattr(each, name) for each in field.metadata for name, sign in BOUNDS.items() if hasattr(each, name)
    }


def rows_of_keys(flag, config):
    """Describe the keys of a JSON value, if the config class refuses other keys."""
    decorators = getattr(config, "__pydantic_decorators__", None)
    if not decorators or config.__pydantic_config__.get("extra") != "forbid":
        return
    if any(each.info.mode != "after" for each in decorators.model_validators.values()):
        return
    validators = (each.info for each in decorators.field_validators.values())
    converted = {name for each in validators if each.mode != "after" for name in each.fields}
    for name, field in fields_of(config).items():
        first, *others = [each for each in types_of(field.annotation) if each is not NoneType]
        row = {"names": [f"{flag}.{name}"], "bounds": bounds_of(field)}
        is_plain = not others and name not in converted
        if is_plain and get_origin(first) is Literal:
            row["choices"] = sorted(map(str, get_args(first)))
        elif is_plain and isinstance(first, type):
            row["type"] = PLAIN_TYPES.get(first)
        yield row
        # The engine fills in the speculative config's own configs.
        if not others and dataclasses.is_dataclass(first) and flag != "--speculative-config":
            yield from rows_of_keys(f"{flag}.{name}", first)


def registries():
    """The choices that the parser lets pass and the engine checks later."""
    from vllm.config.cache import CacheDType
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    backends = {"choices": sorted([*AttentionBackendEnum.__members__, "auto"]), "ignores": ["case"]}
    kv_dtypes = {"choices": sorted(get_args(CacheDType))}
    return {
        "--attention-backend": backends,
        "--attention-config.backend": backends,
        "--speculative-config.attention_backend": backends,
        "--kv-cache-dtype": kv_dtypes,
        "--speculative-config.kv_cache_dtype": kv_dtypes,
        "--quantization": {"choices": sorted(QUANTIZATION_METHODS), "ignores": ["case"]},
        "--reasoning-parser": {"choices": sorted(ReasoningParserManager.list_registered())},
        "--tool-call-parser": {"choices": sorted(ToolParserManager.list_registered())},
    }


def rows_of(parser, fields):
    from vllm.config.speculative import SpeculativeConfig

    for action, flags in actions_of(parser).items():
        row = row_of(action, flags)
        flag, field = row["names"][0], fields.get(action.help)
        if field and row.get("type") == "json_or_text" and str not in types_of(field.annotation):
            row["type"] = "json"
        yield row | {"bounds": field and bounds_of(field)}
        if row.get("type") == "object":
            yield from rows_of_keys(flag, *converters_of(action)[-1].__defaults__)
    yield from rows_of_keys("--speculative-config", SpeculativeConfig)


def main():
    sys.meta_path.append(MissingPackages())
    pretend_to_have_a_gpu()
    parser, fields = build_parser()
    defaults = vars(parser.parse_args(["m"]))
    later = registries()
    rows = [row | later.get(row["names"][0], {}) for row in rows_of(parser, fields)]
    answer(rows, lambda arguments: changed(vars(parser.parse_args(["m", *arguments])), defaults))


if __name__ == "__main__":
    main()
