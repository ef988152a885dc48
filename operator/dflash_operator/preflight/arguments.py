"""A setup's arguments and speculative options as its engine would read them, and how sure that reading is."""

import re

from dflash_operator.api.model import Json
from dflash_operator.engines.flags.faults import ArgumentFault
from dflash_operator.engines.flags.options import FIELD, option_key
from dflash_operator.engines.flags.registry import GRAMMARS, arguments_of, options_of
from dflash_operator.engines.flags.table import table_of
from dflash_operator.engines.parsers import TOOL_CALL_FLAG
from dflash_operator.engines.profile import release_of_image
from dflash_operator.engines.registry import PROFILES
from dflash_operator.preflight.setup import PreflightSetup

# What the official tags add to a version: a CUDA version, an architecture or a base image.
_BUILD = r"-(cu[0-9]+|x86_64|aarch64|amd64|arm64|ubuntu[0-9]+|runtime)"


class Arguments:
    def __init__(self, setup: PreflightSetup, options: Json) -> None:
        self._setup, self._profile = setup, PROFILES[setup.engine]
        self.grammar = GRAMMARS[setup.engine]
        self.flags = arguments_of(setup.engine, setup.release, setup.extra_args)
        self.options = options_of(setup.engine, setup.release, options)
        self.values: Json = self.flags.values | self.options.values
        if setup.tool_call_parser:
            self.values[TOOL_CALL_FLAG] = setup.tool_call_parser
        self.faults: list[ArgumentFault] = [*self.flags.faults, *self.options.faults]

    def shown(self, flag: str) -> str:
        """Name a flag or an option as the user writes it."""
        is_option = flag in self.options.values
        return f"{FIELD}.{option_key(self.grammar.option_prefix, flag)}" if is_option else flag

    @property
    def is_release_known(self) -> bool:
        return self._setup.release in table_of(self._setup.engine).releases

    @property
    def doubt(self) -> str | None:
        """Say why the image may take more than the release's own code does, if it may."""
        setup = self._setup
        if not self.is_release_known:
            return "the flags of the image's version are not known"
        if setup.abilities:
            return "engine.abilities says that the image is patched"
        if variable := next((name for name in self.grammar.plugin_variables if name in setup.environment), None):
            return f"{variable} may load a plugin"
        return None if not setup.image or self._is_official(setup.image) else "the image is not an official release"

    def hedged(self, message: str) -> str:
        """Add to a fault's message why it is not certain."""
        return f"{message} It may still start, because {self.doubt}."

    def _is_official(self, image: str) -> bool:
        """A mirror's prefix may lead."""
        named = rf"(.*/)?{re.escape(self._profile.official_image)}:v[0-9.]+({_BUILD})*(@.*)?"
        return bool(re.fullmatch(named, image)) and release_of_image(image) == self._setup.release
