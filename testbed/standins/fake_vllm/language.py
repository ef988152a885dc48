"""The stand-in's target: at each position, every token is 0.4 times as likely as the one that ranks before it."""

import itertools
import math
import zlib

VOCABULARY = 50_000
_DECAY = 0.4
_WORDS = ("the", "drafter", "proposes", "and", "target", "decides")


def tokenize(text):
    return [zlib.crc32(word.encode(errors="replace")) % VOCABULARY for word in text.split()]


def word_of(token):
    return f" {_WORDS[token % len(_WORDS)]}{token}"


def token_of_rank(rank, before, position):
    return (zlib.crc32(b"%d %d" % (before, position)) + rank - 1) % VOCABULARY


def sampled_rank(chance, temperature):
    return 1 + int(temperature * math.log(1 - chance.random()) / math.log(_DECAY))


def prompt_logprobs(tokens, alternatives):
    positions = [None]
    for position, (before, token) in enumerate(itertools.pairwise(tokens), 1):
        own = (token - token_of_rank(1, before, position)) % VOCABULARY + 1
        ranks = dict.fromkeys((own, *range(1, alternatives + 1)))
        positions.append({str(token_of_rank(rank, before, position)): _entry(rank) for rank in ranks})
    return positions


def _entry(rank):
    return {"logprob": max(-9999.0, math.log(1 - _DECAY) + (rank - 1) * math.log(_DECAY)), "rank": rank}
