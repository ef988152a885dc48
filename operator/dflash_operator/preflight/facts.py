"""What the rules are given: the two repos as they were read, and how they are to be served."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import get_args

from dflash_operator.api.speculation import (
    METHODS_THAT_NEED_A_DRAFTER,
    NO_SPECULATION,
    UNKNOWN_METHOD,
    Method,
)
from dflash_operator.engines.base import Launch
from dflash_operator.engines.profile import Ability, spell
from dflash_operator.engines.registry import PROFILES
from dflash_operator.methods.registry import method_named, support_of
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.models.repo import Repo
from dflash_operator.models.target import Target
from dflash_operator.preflight.arguments import Arguments
from dflash_operator.preflight.setup import PreflightSetup

METHODS: tuple[str, ...] = get_args(Method)
USUAL_TOKENS = {name: method_named(name).usual_tokens for name in METHODS}


class Facts:
    def __init__(
        self, setup: PreflightSetup, target: Repo, drafter: Repo | None = None, fallback_drafter: Repo | None = None
    ) -> None:
        self.setup, self.fallback_drafter = setup, fallback_drafter
        self.target = Target(target)
        drafter = drafter if setup.uses_drafter_for(target) else None
        self.drafter = DrafterModel(drafter, setup.config_overrides) if drafter else None
        self.method = setup.method or ((self.drafter.method or UNKNOWN_METHOD) if self.drafter else NO_SPECULATION)
        self.traits, self.support = method_named(self.method), support_of(self.method, setup.engine)
        self.schedule = () if self.method == NO_SPECULATION else setup.schedule
        scheduled = max((entry.tokens for entry in self.schedule), default=None)
        tokens = setup.num_speculative_tokens or scheduled or self.block_tokens or self.traits.usual_tokens
        self.tokens = 0 if self.method == NO_SPECULATION else tokens
        self.parallel_size = setup.tensor_parallel_size or setup.gpu_count or 1
        self.context = setup.max_model_len or self.target.body.context
        self.profile = PROFILES[setup.engine]
        self.engine = f"{self.profile.title} {spell(setup.release)}" if setup.release else self.profile.title
        self.arguments = Arguments(setup, {} if self.method == NO_SPECULATION else self.launch().free_options)
        # In full, so that an abbreviation or an alias hides nothing from the rules.
        self.extra_args = self.arguments.flags.spelt_out
        self.settings = self.profile.settings(replace(self.launch(), extra_args=self.extra_args))

    def repos(self) -> Iterator[tuple[str, Repo]]:
        yield "target", self.target.repo
        if self.drafter:
            yield "drafter", self.drafter.repo

    def models(self) -> Iterator[tuple[str, Target | DrafterModel]]:
        yield "target", self.target
        if self.drafter and self.drafter.has_config:
            yield "drafter", self.draft_model or self.drafter

    @cached_property
    def draft_model(self) -> Target | None:
        """The drafter, if it is a whole language model. It is checked as a target is."""
        if self.drafter and method_named(self.drafter.method).drafts_with_a_whole_model:
            return Target(replace(self.drafter.repo, config=self.drafter.config.document))
        return None

    @property
    def block_tokens(self) -> int | None:
        """The most tokens that the drafter's block holds, if it drafts in blocks."""
        if not self.traits.drafts_blocks:
            return None
        return self.drafter.max_tokens if self.drafter else self.traits.tokens_in_target(self.target)

    def falling_back_to(self, method: str, *, with_drafter: bool = False) -> "Facts":
        setup = replace(self.setup, method=method, num_speculative_tokens=None, config_overrides=None, extra_options={})
        drafter = self.fallback_drafter if with_drafter or method in METHODS_THAT_NEED_A_DRAFTER else None
        return Facts(replace(setup, schedule=(), insists_on_drafter=True), self.target.repo, drafter)

    def engine_can(self, ability: Ability) -> bool:
        return ability in self.setup.abilities or self.profile.can(ability, self.setup.release)

    @property
    def dtype(self) -> str:
        """The dtype that the engine and the drafter run in. By default, engines run float32 weights in 16 bits."""
        if self.settings.dtype != "auto":
            return self.settings.dtype
        return "float16" if self.target.dtype == "float16" else "bfloat16"

    def launch(self) -> Launch:
        """Describe the engine process, with placeholders for the paths, the names and the port."""
        return Launch(
            target_path="target",
            served_model_names=(),
            port=0,
            shutdown_seconds=0,
            tensor_parallel_size=self.parallel_size,
            method=self.method,
            num_speculative_tokens=self.tokens,
            max_model_len=self.setup.max_model_len,
            max_num_seqs=self.setup.max_num_seqs,
            extra_args=self.setup.extra_args,
            extra_options=self.setup.extra_options,
            schedule=self.schedule,
            reasoning_parser=self.setup.reasoning_parser,
            tool_call_parser=self.setup.tool_call_parser,
        )


Setup = PreflightSetup  # its name in 0.1.0
