"""Tells secrets from settings: by their names, by their shapes, and by having seen the same value as a secret."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_WORDS = r"token|(api|access|secret|private)?keys?|secrets?|passw(or)?ds?|passphrase|creds?|credentials?"
_MORE_WORDS = r"auth|authorization|bearer|cookie|pat|jwt|dsn|sas|sig|signature|headers?|webhook"
_PHRASES = r"connection_string|watermark_config"
_LAST_WORD = re.compile(rf"(^|_)({_WORDS}|pass|pwd?|pin|license|(api|access)_tokens)$|(token|secret|password|key)$")
_ANY_WORD = re.compile(rf"(^|_)({_WORDS}|{_MORE_WORDS}|{_PHRASES})(_|$)")
_HARMLESS = re.compile(r"_(threshold|scheme|map|latency|watermark)$|_(per|first)_token$|(allowed|labels)_headers?$")
_SWITCH_OR_SIZE = re.compile(r"|true|false|yes|no|on|off|none|null|auto|-?[0-9]{1,2}([.][0-9]+)?", re.IGNORECASE)
_SHAPE = re.compile(
    r"(?<![A-Za-z0-9])(hf_[A-Za-z0-9]{16,}|(sk|nvapi|glpat|xox[a-z])-[-\w]{16,}|gh[a-z]_\w{20,}|github_pat_\w+"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[-\w]{10,}[.][-\w.]+|(?i:bearer) +\S+|Basic +[\w+/=]{8,})"
    r"|(?<=://)[^\s\"'/@]{0,256}:[^\s\"']{0,256}@|(?<=://)[^\s\"'/]{1,256}@|hooks[.]slack[.]com/\S+|PRIVATE KEY-----"
    r"|(?<![^\s=])[-\w.]{1,64}:[^\s/@]{1,256}@(?!sha256:)"
)
# name=value, "name": "value" and --name value
_SETTING = re.compile(
    r"""(?<![-\w.])(?:(--[-\w.]+)\s+|([-\w.]+)\\?["']?\s*[=:])(?=[\s\\"'\[{]*([^\s\\"',;&}]{1,99}))"""
)
_RANDOM = re.compile(r"(?=[-\w+=]{20,}$)(?=.*[0-9][A-Za-z]+[0-9]+[A-Za-z]+[0-9]).*[A-Za-z0-9]{12}.*")
# Fields of Kubernetes that name a secret or a label, and hold none.
_REFERENCES = ("key", "topologyKey", "secretName", "secretProviderClass")
# A shorter secret may be any word, so it counts only where it stands alone.
_DISTINCTIVE_LENGTH = 8


class Secrets:
    def __init__(self) -> None:
        self._known: set[str] = set()

    def add(self, values: Iterable[str]) -> None:
        self._known.update(value.strip() for value in values if not _SWITCH_OR_SIZE.fullmatch(value.strip()))

    def notice(self, name: str, value: str) -> None:
        """Remember a variable's value if it is a secret, so that it is recognised wherever it is used."""
        is_random = len(value) < 1024 and _RANDOM.fullmatch(value) and not re.search("(?i)revision|commit|sha", name)
        if is_random or names_a_secret(name, value):
            self.add([value])

    def notice_in_command(self, words: Sequence[str]) -> None:
        for word, following in itertools.pairwise([*words, ""]):
            flag, has_value, value = word.partition("=")
            value = value if has_value else following
            if flag.startswith("--") and not value.startswith("--") and names_a_secret(flag, value):
                self.add([value])

    def are_in(self, value: Any) -> bool:
        """Whether a text, or anything in a JSON value, is or holds a secret."""
        return any(names_a_secret(name, text) or self._are_in_text(text) for name, text in _named_texts("", value))

    def are_plainly_in(self, text: str) -> bool:
        return self.masked(text) != text

    def masked(self, text: str) -> str:
        """Hide what is plainly a secret, in a text that must be shown."""
        for known in sorted(self._known, key=len, reverse=True):
            text = text.replace(known, "***") if len(known) >= _DISTINCTIVE_LENGTH else text
        return _SHAPE.sub("***", text)

    def _are_in_text(self, text: str) -> bool:
        short = (re.escape(known) for known in self._known if len(known) < _DISTINCTIVE_LENGTH and known in text)
        return (
            self.are_plainly_in(text)
            or any(re.search(rf"(?<![A-Za-z0-9]){known}(?![A-Za-z0-9])", text) for known in short)
            or any(names_a_secret(flag or name, value) for flag, name, value in _SETTING.findall(text))
        )


def names_a_secret(name: str, value: str) -> bool:
    words = re.sub(r"[^a-z]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")
    if _HARMLESS.search(words) or _SWITCH_OR_SIZE.fullmatch(value):
        return False
    # Neither mask_token_id nor TOKEN_FILE holds one.
    return bool(_LAST_WORD.search(words) or (_ANY_WORD.search(words) and not re.fullmatch("[0-9]+|/.*", value)))


def _named_texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    match value:
        case {"name": str(given), "value": str(text)}:
            yield given, text
        case dict():
            for key, each in value.items():
                yield from _named_texts("" if key in _REFERENCES else key, each)
        case list():
            for each in value:
                yield from _named_texts(name, each)
        case str() | int():
            yield name, str(value)
