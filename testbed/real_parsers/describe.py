"""Describes an engine's argparse parser as rows of a flag table, and asks it about lists of arguments.

Each engine's module here runs in that engine's environment, as `python -m MODULE ANSWERS [CASES]`. CASES is a JSON file
of argument lists. ANSWERS gets the `flags`, and for each list the values that were `parsed`, or null if it was refused.
"""

import argparse
import contextlib
import io
import json
import sys
from pathlib import Path

# By the name of the function that converts a value. Any other function may take any text, for all that we know.
TYPES = {
    "int": "int",
    "float": "float",
    "human_readable_int": "count",
    "loads": "json",
    "json_list_type": "json",
    "parse_cuda_graph_config_arg": "json",
    "parse_dataclass": "object",
    "union_dict_and_str": "json_or_text",
}
WRAPPERS = ("_optional_type", "_parse_type")


def actions_of(parser):
    """Map each action to its flags, including those that --help leaves out."""
    flags = {}
    for flag, action in parser._option_string_actions.items():
        flags.setdefault(action, []).append(flag)
    return flags


def converters_of(action):
    """List the functions that convert the action's value, the innermost last."""
    functions = [action.type or str]
    while functions[-1].__name__ in WRAPPERS:
        functions.append(functions[-1].__closure__[0].cell_contents)
    return functions


def row_of(action, flags):
    if isinstance(action, argparse._HelpAction):
        return {"names": flags[::-1], "takes": "0", "refusal": "it prints the help and exits"}
    if refusal := getattr(action, "error_message", None):
        return {"names": flags, "takes": action.nargs, "refusal": refusal.partition("; ")[2].rstrip(".")}
    if action.nargs == 0:
        off = [flag for flag in flags if turns_off(action, flag)]
        return {"names": [flag for flag in flags if flag not in off], "off": off, "takes": "0"}
    converters = converters_of(action)
    choices = sorted(str(choice) for choice in action.choices or () if choice is not None)
    return {
        "names": sorted(flags, key=lambda flag: not flag.startswith("--")),
        "takes": action.nargs and str(action.nargs),
        "type": TYPES.get(converters[-1].__name__),
        "nullable": converters[0].__name__ == "_optional_type",
        "choices": choices,
        "ignores": ["case", "dashes"] if choices and converters[-1].__name__ == "<lambda>" else None,
    }


def turns_off(action, flag):
    if not isinstance(action, argparse.BooleanOptionalAction):
        return False
    # vLLM's subclass lists the flags that it hides from --help here.
    return flag in getattr(action, "negative_option_strings", ()) or flag.startswith("--no-")


def parsed_by(parse, arguments):
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        try:
            return parse(arguments)
        except (SystemExit, Exception):  # noqa: BLE001 - a parser that crashes has refused too
            return None


def answer(rows, parse):
    cases = json.loads(Path(sys.argv[2]).read_text()) if sys.argv[2:] else []
    flags = [{key: value for key, value in row.items() if value} for row in rows]
    parsed = [parsed_by(parse, arguments) for arguments in cases]
    Path(sys.argv[1]).write_text(json.dumps({"flags": flags, "parsed": parsed}, default=str))


def changed(values, defaults):
    return {name: value for name, value in values.items() if repr(value) != repr(defaults.get(name))}
