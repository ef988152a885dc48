"""Groups an engine's arguments into options, with those of a mounted --config file."""

import itertools
import json
import re
import shlex
from collections.abc import Iterator

import yaml

from dflash_operator.engines.dialects.base import Dialect
from dflash_operator.engines.dialects.options import GivenOptions, Option, in_full
from dflash_operator.importing.secrets import names_a_secret
from dflash_operator.importing.variables import readable, variable_in, why_unknown
from dflash_operator.importing.workload import CannotImportError, OldWorkload

_FLAG = re.compile(r"--?[A-Za-z][-\w.+]*(=|$)")
_FLAG_AND_MORE = re.compile(r"\s*--[A-Za-z][-\w.]*\s")
_WHOLE_LINE = re.compile(r"\s*[^\s{\[]+\s+--[A-Za-z]")
_SWITCH = re.compile(r"--(enable|disable|no|trust|enforce|skip)-.*")
_TAKES_A_LIST = ("--served-model-name", "--api-key", "--lora-modules", "--lora-paths")


def read_options(arguments: list[str], dialect: Dialect, workload: OldWorkload) -> GivenOptions:
    """A model that is given without a flag becomes an option too."""
    options, bare = GivenOptions([], dialect.count_units), []
    words = list(_words(arguments))
    for word in words:
        last = options.remaining[-1] if options.remaining else None
        if _FLAG.match(word) and not (last and _awaits_a_secret(last) and not word.startswith("--")):
            name, has_value, value = word.partition("=")
            options.remaining.append(Option(in_full(name, dialect.field_flags), [value] if has_value else []))
        elif last and _belongs_to(last, word):
            last.values.append(word)
        else:
            bare.append(word)
    _add_config_file(options, workload)
    if not bare and not options.has(*dialect.model):
        # What seemed to be a switch's value is the model.
        switches = (each for each in options.remaining if _SWITCH.fullmatch(each.flag) and each.values)
        bare = [each.values.pop() for each in itertools.islice(switches, 1)]
    if bare and (bare[0] == words[0] or not options.has(*dialect.model)):
        options.add(dialect.model[0], bare.pop(0))
    for word in bare:
        why = "the engine would not know what it is for" if variable_in(word) is None else why_unknown(word)
        workload.notes.to_do(f"An argument without a flag was skipped: {why}.")
    return options


def _words(arguments: list[str]) -> Iterator[str]:
    """Part a flag from its value where both are in one item of a list, or a backslash has left a space before it."""
    for at, argument in enumerate(arguments):
        if not (_FLAG_AND_MORE.match(argument) or (at == 0 and _WHOLE_LINE.match(argument))):
            yield argument.strip() if _FLAG.match(argument.strip()) else argument
        elif (parts := argument.split(maxsplit=1))[-1].startswith(("{", "[")):
            yield from parts
        else:
            try:
                yield from shlex.split(argument)
            except ValueError:
                raise CannotImportError("an argument has a quote that is never closed") from None


def _awaits_a_secret(option: Option) -> bool:
    return not option.values and not _SWITCH.fullmatch(option.flag) and names_a_secret(option.flag, "text")


def _belongs_to(option: Option, word: str) -> bool:
    if _SWITCH.fullmatch(option.flag):
        return not option.values and variable_in(word) is None
    if not option.values or option.flag in _TAKES_A_LIST:
        return True
    # A further word is one more of a list, unless it stands for more options or looks like the model.
    return variable_in(word) is None and ("/" not in word or "/" in option.values[0])


def _add_config_file(options: GivenOptions, workload: OldWorkload) -> None:
    if (path := options.take_text("--config")) is None:
        return
    if path not in workload.files:
        workload.notes.to_do(f"The settings in {readable(path)} (--config) were not read. Add them, and any API key.")
        return
    try:
        settings = json.loads(json.dumps(yaml.safe_load(_without_aliases(workload.files[path]))))
        options.remaining[:0] = [_option_of(key, value) for key, value in settings.items() if value is not False]
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise CannotImportError(f"{path} (--config) is not a plain YAML map of flags to their values") from None


def _without_aliases(text: str) -> str:
    """Refuse aliases, which can expand to billions of values."""
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise ValueError
    return text


def _option_of(key: str, value: object) -> Option:
    values = [] if value is True else value if isinstance(value, list) else [value]
    return Option(f"--{key}", [each if isinstance(each, str) else json.dumps(each) for each in values])
