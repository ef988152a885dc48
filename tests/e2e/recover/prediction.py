"""A drafter's acceptance as recover's forward pass predicts it."""

import torch

from dflash_operator.models.folder import FolderSource
from dflash_operator.recover.blocks import Stretch, all_starts
from dflash_operator.recover.configs import settings_of
from dflash_operator.recover.measuring import Bench
from dflash_operator.recover.pair import Pair
from dflash_operator.recover.scoring import measure

# The drafter half remembers these. On those that it knows by heart, a slightly wrong forward pass would do as well.
HALF_FAMILIAR_PROMPTS = (
    "What is Kubernetes?",
    "What's a GPU? Answer in one sentence.",
    "In one short sentence, what does a compiler do?",
    "Why is the sky blue? Answer in one sentence.",
    "Describe the internet in a single sentence.",
    "Define photosynthesis.",
)
REPLY_TOKENS = 20


@torch.no_grad()
def predicted_acceptance(target, drafter):
    pair = Pair(FolderSource(target), FolderSource(drafter))
    settings = settings_of(pair.drafter_with(pair.own_config))
    # An engine verifies its last draft whole, also past the reply's limit.
    bench = Bench(pair, HALF_FAMILIAR_PROMPTS, REPLY_TOKENS + settings.block_size, "float32")
    stretches = [Stretch(text, all_starts(text).starts[: REPLY_TOKENS - 1]) for text in bench.texts]
    return measure(bench.network, stretches, settings)
