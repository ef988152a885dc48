"""The result of a recovery."""

from dflash_operator.api.model import Json, Model
from dflash_operator.api.reports import Acceptance, Finding
from dflash_operator.recover.configs import Value


class Measurement(Model):
    acceptance: Acceptance
    """The config's acceptance, on positions that were kept out of the search."""
    formula_acceptance: Acceptance
    """The acceptance of the usual guess, on the same positions."""
    prompts: int
    searched_positions: int
    kept_out_positions: int
    longest_text: int
    """In tokens. A longer sliding window cannot be detected."""


class RecoveryReport(Model):
    ok: bool
    message: str
    found_in: str | None = None
    """Where the config was found with the same weights."""
    config: Json | None = None
    """The recovered config. If `ok` is false, the best one that was tried."""
    config_overrides: Json | None = None
    values: list[Value] = []
    evidence: Measurement | None = None
    findings: list[Finding] = []
    """The warnings that `dflashctl check` has for the config."""


Evidence = Measurement  # its name in 0.1.0
