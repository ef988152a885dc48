"""The options that set the acceptance thresholds, with the defaults and the rules of `spec.guard`."""

import argparse

from pydantic import ValidationError

from dflash_operator.api.spec import Guard
from dflash_operator.guard.floors import Floor, floors_of


def add_floor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-acceptance-length",
        type=float,
        default=Guard().min_acceptance_length,
        metavar="L",
        help="minimum of 1 + accepted tokens per draft (default %(default)s; 1 turns it off)",
    )
    parser.add_argument(
        "--min-acceptance-rate", type=float, metavar="R", help="minimum accepted share of drafted tokens, from 0 to 1"
    )


def chosen_floors(options: argparse.Namespace) -> tuple[Floor, ...]:
    """Raises ValueError, with the fix, for a figure that the resource would refuse too."""
    given = {"minAcceptanceLength": options.min_acceptance_length, "minAcceptanceRate": options.min_acceptance_rate}
    try:
        guard = Guard.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{problem['input']:g} is not a valid threshold: {problem['msg']}") from error
    return floors_of(guard.min_acceptance_length, guard.min_acceptance_rate)
