"""What the stand-in engine makes of the model files: whether they load, and how much of each draft is accepted."""

import json
import random
from pathlib import Path

# The chance that a drafted token is accepted, given that all before it were.
SOUND = 0.8
COLLAPSED = 0.09

# A reply ends by itself after this many tokens, unless the request ignores the end of text.
NATURAL_REPLY_TOKENS = 256

GOLDEN_RATIO = (1 + 5**0.5) / 2


class Model:
    def __init__(self, folder, speculation, max_length):
        config = read_config(folder)
        self.folder = folder
        self.max_length = max_length or config.get("text_config", config).get("max_position_embeddings", 4096)
        self.speculative_tokens = speculation["num_speculative_tokens"] if speculation else 0
        self.schedule = (speculation or {}).get("num_speculative_tokens_per_batch_size", ())
        self.faults, self.default_temperature, self.parses_tool_calls = set(), 1.0, False
        self.drafter_is_sound = True
        self.chances = {"sound": SOUND, "collapsed": COLLAPSED}
        if speculation and speculation.get("model"):
            self.drafter_is_sound = is_configured_as_trained(Path(speculation["model"]))
            self.chances |= chances_of(Path(speculation["model"]))

    def tokens_at(self, batch_size):
        if not self.schedule:
            return self.speculative_tokens
        return next((tokens for _, end, tokens in self.schedule if batch_size <= end), self.schedule[-1][2])

    def steps(self, prompt):
        """Yield, for each pass of the target after the first, how many drafted tokens it accepts."""
        chance = self.chances["sound" if self.drafter_is_sound and "unfamiliar" not in prompt else "collapsed"]
        # An evenly spread sequence, not independent draws, so that even a short reply is close to the mean.
        draw = random.Random(prompt).random()
        while True:
            draw = (draw + GOLDEN_RATIO) % 1
            yield sum(draw < chance**depth for depth in range(1, self.speculative_tokens + 1))


def read_config(folder):
    path = folder / "config.json"
    if not path.is_file():
        raise ValueError(f"Invalid repository ID or local directory: '{folder}' holds no config.json")
    return json.loads(path.read_text())


def is_configured_as_trained(drafter):
    config = read_config(drafter)
    weights = [path for path in drafter.glob("*.safetensors") if path.is_file()]
    if not weights:
        raise RuntimeError(f"Cannot find any model weights in '{drafter}'")
    if not all(path.stat().st_size for path in weights):
        raise RuntimeError("Error while deserializing header: header too small")
    trained_as = drafter / "trained_as.json"
    return not trained_as.exists() or wiring(config) == wiring(json.loads(trained_as.read_text()))


def chances_of(drafter):
    """Return the acceptance probabilities from a checkpoint's trained_as.json, if it has one."""
    trained_as = drafter / "trained_as.json"
    return json.loads(trained_as.read_text()).get("chances", {}) if trained_as.exists() else {}


def wiring(config):
    dflash = config.get("dflash_config", {})
    return dflash.get("target_layer_ids"), dflash.get("mask_token_id")
