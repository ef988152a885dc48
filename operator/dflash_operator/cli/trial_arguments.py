"""The options for prompts, concurrency and acceptance thresholds, with the defaults and the rules of the resource."""

import argparse
from collections.abc import Sequence

from pydantic import ValidationError

from dflash_operator.api.spec import MOST_LEVELS, MOST_STREAMS, Guard
from dflash_operator.cli.argument_types import whole_number
from dflash_operator.guard.floors import Floor, floors_of
from dflash_operator.models.faults import InputError
from dflash_operator.probe.prompts import UnusablePrompts, built_in_prompts, read_prompts
from dflash_operator.probe.request_lines import Prompt

PROMPTS_HELP = "one prompt a line, as text or as JSON Lines of OpenAI requests"

_LENGTH_HELP = "minimum of 1 + accepted tokens per draft (default %(default)s; 1 turns it off)"
_RATE_HELP = "minimum accepted share of drafted tokens, from 0 to 1"


def concurrency_levels(text: str) -> list[int]:
    levels = sorted({whole_number(1, MOST_STREAMS)(level.strip()) for level in text.split(",")})
    if len(levels) > MOST_LEVELS:
        raise argparse.ArgumentTypeError(f"write at most {MOST_LEVELS} levels")
    return levels


def add_floor_arguments(parser: argparse.ArgumentParser) -> None:
    default = Guard().min_acceptance_length
    parser.add_argument("--min-acceptance-length", type=float, default=default, metavar="L", help=_LENGTH_HELP)
    parser.add_argument("--min-acceptance-rate", type=float, metavar="R", help=_RATE_HELP)


def chosen_floors(options: argparse.Namespace, fault_reason: str) -> tuple[Floor, ...]:
    given = {"minAcceptanceLength": options.min_acceptance_length, "minAcceptanceRate": options.min_acceptance_rate}
    try:
        guard = Guard.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(fault_reason, f"{problem['input']:g} is not a valid threshold: {problem['msg']}") from error
    return floors_of(guard.min_acceptance_length, guard.min_acceptance_rate)


def chosen_prompts(options: argparse.Namespace, fault_reason: str) -> Sequence[Prompt]:
    try:
        return read_prompts(options.prompts) if options.prompts else built_in_prompts()
    except UnusablePrompts as error:
        raise InputError(fault_reason, str(error)) from None
