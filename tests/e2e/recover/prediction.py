"""A drafter's acceptance as recover's forward pass predicts it."""

import torch

from dflash_operator.models.folder import FolderSource
from dflash_operator.recover.blocks import Stretch, all_starts
from dflash_operator.recover.configs import settings_of
from dflash_operator.recover.measuring import Bench
from dflash_operator.recover.network import Network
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


class AsOnTheCpu(Network):
    """vLLM's CPU kernel norms each layer's context keys with the first layer's weights. That can flip a close call."""

    def _attend(self, index, blocks, context, layout):
        self._context_length = len(context)
        return super()._attend(index, blocks, context, layout)

    def _norm(self, name, states, settings):
        normed = super()._norm(name, states, settings)
        if name.endswith("k_norm"):
            context = states[:, : self._context_length]
            normed[:, : self._context_length] = super()._norm("layers.0.self_attn.k_norm", context, settings)
        return normed


@torch.no_grad()
def predicted_acceptance(target, drafter):
    pair = Pair(FolderSource(target), FolderSource(drafter))
    settings = settings_of(pair.drafter_with(pair.own_config))
    # An engine verifies its last draft whole, also past the reply's limit.
    bench = Bench(pair, HALF_FAMILIAR_PROMPTS, REPLY_TOKENS + settings.block_size, "float32")
    stretches = [Stretch(text, all_starts(text).starts[: REPLY_TOKENS - 1]) for text in bench.texts]
    own = bench.network
    return measure(AsOnTheCpu(own.shapes, own.weights, own.embeddings, own.head), stretches, settings)
