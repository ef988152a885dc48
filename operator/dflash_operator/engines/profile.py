"""What preflight needs to know of an engine: what each version can do, and what its arguments ask for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dflash_operator.api.engine import Release as Release
from dflash_operator.api.spec import Ability as Ability
from dflash_operator.engines.base import Launch
from dflash_operator.engines.parsers import ParserCatalog

_CUDA_13_DRIVER = 580


@dataclass(frozen=True)
class EngineSettings:
    """The settings that result from an engine's arguments."""

    dtype: str
    """auto means the target's."""
    kv_dtype: str
    memory_share: float | None
    batched_tokens: int | None = None
    sequences: int | None = None
    pipeline_stages: int = 1
    shrinks_weights: bool = False
    """Whether the weights are quantized on loading, or partly kept off the GPU."""
    brings_tokenizer: bool = False
    brings_chat_template: bool = False
    changes_target_config: bool = False
    data_parallel_size: int = 1
    parses_tool_calls: bool = False
    parses_reasoning: bool = False


@dataclass(frozen=True)
class EngineProfile:
    title: str
    oldest_known: Release
    newest_known: Release
    usual_memory_share: float
    since: Mapping[Ability, Release | None]
    """The first release with each ability, or None if no release has it. Every release has an unlisted ability."""
    fakes_acceptance: re.Pattern[str]
    """Matches an argument or a variable's name that makes the engine accept drafts without verifying them."""
    settings: Callable[[Launch], EngineSettings]
    foreign_flags: Mapping[str, str | None] = field(default_factory=dict)
    """Other engines' arguments that keep this one from starting, each with its equivalent here, if there is one."""
    newer_runner_variable: str | None = None
    """Set to 0, it turns off the model runner that DFlash2 and mixed layers need."""
    reserved_in_names: str = ""
    """Characters that a served model's name may not hold."""
    relaxes_acceptance: re.Pattern[str] | None = None
    """Matches a speculative option, as key=value, with which the engine accepts more than the target would."""
    free_flags: tuple[str, ...] = ()
    """Arguments that do not change the speed of a greedy request, so that a baseline outlasts an edit of them."""
    uses_all_memory_since: Release | None = None
    """From this release, it fills whatever memory is free, and usual_memory_share no longer applies."""
    counts_every_ngram_step_since: Release | None = None
    """From this release, a step with no match counts as a draft too, so ngram's lengths are lower."""
    official_image: str = ""
    """The repository of the images that are built for CUDA 13, unless their tag has a suffix."""
    compile_cache_variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that move what it compiles, each with a folder's name."""
    shorter_drafter_variable: str | None = None
    """Without it, the engine refuses a drafter whose context is shorter than the target's."""
    pipeline_flag: str = "--pipeline-parallel-size"
    listens_on_both_families: bool = False
    """Whether it takes IPv4 connections too when it listens on ::."""
    reasoning_parsers: ParserCatalog = field(default_factory=ParserCatalog)
    tool_call_parsers: ParserCatalog = field(default_factory=ParserCatalog)

    def memory_share(self, release: Release | None) -> float:
        return 1.0 if self.has_reached(self.uses_all_memory_since, release) else self.usual_memory_share

    def counts_every_ngram_step(self, release: Release | None) -> bool:
        return self.has_reached(self.counts_every_ngram_step_since, release)

    def min_driver(self, image: str) -> int | None:
        """Return the oldest NVIDIA driver branch that runs the image, if its name tells. A mirror's prefix may lead."""
        is_official = re.fullmatch(rf"(.*/)?{re.escape(self.official_image)}:v[0-9.]+(@.*)?", image)
        return _CUDA_13_DRIVER if is_official and (release_of_image(image) or (0, 0, 0)) >= self.oldest_known else None

    def host_for(self, ip_families: Sequence[str]) -> str:
        """Return the address to listen on. Probes and the operator call a pod at its first family."""
        families = ip_families if self.listens_on_both_families else ip_families[:1]
        return "::" if "IPv6" in families else "0.0.0.0"

    def can(self, ability: Ability, release: Release | None) -> bool:
        """Whether the release has the ability. An unknown release is treated as the newest."""
        return self.has_reached(self.since.get(ability, (0, 0, 0)), release)

    def has_reached(self, first: Release | None, release: Release | None) -> bool:
        return first is not None and (release or self.newest_known) >= first


def parse_release(version: str) -> Release | None:
    """Parse an engine's version. A release candidate or a local build counts as its release."""
    found = re.match(r"v?([0-9]{1,6})[.]([0-9]{1,6})(?:[.]([0-9]{1,6}))?", version)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def release_of_image(image: str) -> Release | None:
    return parse_release(image.partition("@")[0].rpartition("/")[2].partition(":")[2])


def spell(release: Release) -> str:
    return ".".join(map(str, release))


class Flags:
    """Arguments as argparse reads them: `--flag=value` or `--flag value`, the last of several, '_' as '-'."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._values: dict[str, str] = {}
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
            if argument.startswith("-"):
                flag, has_value, value = argument.partition("=")
                separate_value = "" if following.startswith("-") else following
                self._values[flag.partition(".")[0].replace("_", "-")] = value if has_value else separate_value

    def has(self, *flags: str) -> bool:
        return any(flag in self._values for flag in flags)

    def text(self, flag: str, default: str) -> str:
        return self._values.get(flag) or default

    def dtype(self) -> str:
        dtype = self.text("--dtype", "auto")
        return {"half": "float16", "float": "float32"}.get(dtype, dtype)

    def number(self, *flags: str) -> float | None:
        """Parse a flag's number as vLLM does: 8k is 8,000 and 8K is 8,192."""
        for flag in flags:
            if found := re.fullmatch(r"([0-9]{0,12}[.]?[0-9]{1,12})([kK]?)", self.text(flag, "")):
                return float(found[1]) * {"": 1, "k": 1000, "K": 1024}[found[2]]
        return None


Settings = EngineSettings  # its name in 0.1.0
