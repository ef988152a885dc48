"""Expands variables as a shell, Compose and the kubelet do, but only from the input and from --env.

A value that neither gives is kept as a mark in the text, so that whatever depends on it can be reported.
"""

import functools
import re
from collections.abc import Callable, Mapping

from dflash_operator.importing.secrets import names_a_secret
from dflash_operator.importing.workload import CannotImportError, FileContext, Heading, Notes

_MARK = re.compile("\x02(\\w*)\x03")
_REFERENCE = re.compile(r"(\w+|[@*])(?:\[[@*]\])?(?:(:?)([-=+?])(.*))?", re.DOTALL)
_COMPOSE = re.compile(r"\$\$|\$([A-Za-z_]\w*)|\$\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_KUBELET = re.compile(r"\$\$|\$\(([-\w.]+)\)")
_LONGEST_VALUE = 256 * 1024


def unknown(name: str = "") -> str:
    """Mark a variable's value, or with no name, a computed one."""
    return "\x02" + re.sub(r"\W", "_", name) + "\x03"


def is_known(text: str) -> bool:
    return not _MARK.search(text)


def variable_in(text: str) -> str | None:
    """Return the variable, if the text is its unknown value and nothing else."""
    return found[1] if (found := _MARK.fullmatch(text)) else None


def why_unknown(text: str) -> str:
    if name := next(filter(None, _MARK.findall(text)), None):
        return f"it depends on ${name}, whose value is not in the file; give --env {name}=VALUE"
    return "a shell computes it, and import runs nothing; write its value in the file"


def readable(text: str) -> str:
    return _MARK.sub(lambda found: f"${found[1] or '(...)'}", text)


def bounded(value: str) -> str:
    """Refuse a value that has grown too long, as one does that is doubled again and again."""
    if len(value) > _LONGEST_VALUE:
        raise CannotImportError(f"a script or a variable is over the limit of {_LONGEST_VALUE:,} characters")
    return value


class Variables:
    def __init__(self, context: FileContext, notes: Notes, values: Mapping[str, str] | None = None) -> None:
        self._context, self._notes = context, notes
        self.values: dict[str, str] = {}
        self.used: set[str] = set()
        for name, value in (*context.given.items(), *(values or {}).items()):
            self.set(name, value if is_known(value) else context.given.get(name, value))

    def set(self, name: str, value: str) -> None:
        self.values[name] = bounded(value)
        if is_known(value):
            self._context.secrets.notice(name, value)

    def value_of(self, reference: str, expand: Callable[[str], str]) -> str:
        """Expand what stands between the braces of ${NAME:-word}. `expand` is for that word."""
        if not (found := _REFERENCE.fullmatch(reference)):
            return unknown()
        name, empty_is_unset, operator, word = found.groups()
        self.used.add(name)
        value = self.values.get("@" if name == "*" else name)
        if value is None and operator in ("-", "=", "+"):
            # It is expanded once, or each level of nesting would double the work.
            expand = functools.cache(expand)
            value = self._assumed(name, "" if operator == "+" else expand(word))
        is_set = bool(value) if empty_is_unset else value is not None
        if operator == "+":
            return expand(word) if is_set else ""
        if operator in ("-", "=") and not is_set:
            value = expand(word)
            if operator == "=":
                self.set(name, value)
        return unknown(name) if value is None else value

    def _assumed(self, name: str, default: str) -> str | None:
        """Take a variable that the file lacks as unset, but a secret as set: the engine must not lose its key."""
        if names_a_secret(name, default or "text"):
            self._context.secrets.add([default])
            return unknown(name)
        self._notes.add(Heading.CHANGED, f"${name}", "taken as unset, so the file's default applies; else give --env")
        return None

    def in_compose(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            return "$" if found[0] == "$$" else self.value_of(found[1] or found[2], self.in_compose)

        return bounded(_COMPOSE.sub(replacement, bounded(text)))

    def in_kubernetes(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            if found[0] == "$$":
                return "$"
            # In lower case it is more likely meant for a shell, as $(nproc) is.
            return self.values.get(found[1], unknown(found[1]) if found[1].isupper() else found[0])

        return bounded(_KUBELET.sub(replacement, bounded(text)))
