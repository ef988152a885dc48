"""Splits a shell script into commands and words, and expands a word. shlex forgets which parts were in quotes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dflash_operator.importing.variables import Variables, bounded, unknown
from dflash_operator.importing.workload import CannotImportError

# It parts the items of an array within one text.
ITEM_BREAK = "\x1f"

# Spaces after a backslash are a slip that no editor shows.
_CONTINUATION = re.compile(r"\\[^\S\n]*(\n|$)")
_BLANK = re.compile(rf"([^\S\n]|{_CONTINUATION.pattern})*(#.*)?")
_REDIRECTION = re.compile(r"[0-9]?(<<<|<<-?|&>>?|>>|[<>]&?)[^\S\n]*")
# As manuals write it: <your-key>. A shell would see two redirections, and the flag would lose its value.
_PLACEHOLDER = re.compile(r"<[-\w./]+>")
_OPERATOR = re.compile(r"&&|\|\||[\n;&|()]")
_ARRAY_START = re.compile(r"\w+\+?=\(")
_PLAIN_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!])")
_PAIRS = {"$(": ")", "${": "}", "`": "`", '"': '"', "'": "'", "(": ")"}


@dataclass
class ShellCommand:
    line: int
    after: str
    """The operator before it."""
    words: list[str] = field(default_factory=list)
    """As they were written, with their quotes."""
    items: list[str] | None = None
    """The items, if the last word starts an array."""


def split_commands(text: str) -> Iterator[ShellCommand]:
    command, at, line, here_documents = ShellCommand(1, ""), 0, 1, []
    while (start := _after_blanks(text, at)) < len(text):
        line += text.count("\n", at, start)
        if not _PLACEHOLDER.match(text, start) and (found := _REDIRECTION.match(text, start)):
            is_process = text.startswith("(", found.end())
            at = _part_end(text, found.end(), quoted=False) if is_process else _word_end(text, found.end())
            if found[1] in ("<<", "<<-"):
                here_documents.append(text[found.end() : at].strip("'\"\\"))
        elif found := _OPERATOR.match(text, start):
            at = found.end()
            while found[0] == "\n" and here_documents:
                end = re.compile(rf"(?m)^\s*{re.escape(here_documents.pop(0))}\s*?$").search(text, at)
                at = end.end() if end else len(text)
            if command.words:
                yield command
            command = ShellCommand(line, found[0] if command.words else command.after)
        elif found := _ARRAY_START.match(text, start):
            command.line, (command.items, at) = line, _array(text, found.end())
            command.words.append(found[0].removesuffix("("))
        else:
            at = _word_end(text, start)
            command.line = command.line if command.words else line
            command.words.append(text[start:at])
        line += text.count("\n", start, at)
    if command.words:
        yield command


def expand_to_words(word: str, variables: Variables) -> list[str]:
    text = expand(word, variables, splits=True)
    return [each for each in text.split(ITEM_BREAK) if each] or [""] * (word[0] in "'\"" and "@" not in word)


def expand(word: str, variables: Variables, *, splits: bool = False, quoted: bool = False) -> str:
    result, at = "", 0
    while at < len(word):
        found = _PLAIN_VARIABLE.match(word, at) or _CONTINUATION.match(word, at)
        end = found.end() if found else _part_end(word, at, quoted=quoted)
        part, at = word[at:end], end
        if len(part) == 1:
            result += part
        elif part[0] == "\\":
            result += "" if found else part[1] if not quoted or part[1] in '$`"\\' else part
        elif part[0] == "'":
            result += part[1:-1]
        elif part[0] == '"':
            result += expand(part[1:-1], variables, quoted=True)
        elif found or part.startswith("${"):
            reference = part[1:] if found else part[2:-1]
            value = variables.value_of(reference, lambda default: expand(default, variables, quoted=quoted))
            result += re.sub(r"\s+", ITEM_BREAK, value) if splits else value
        else:
            result += part if part[0] == "(" else unknown()
        bounded(result)
    return result


def _after_blanks(text: str, at: int) -> int:
    return found.end() if (found := _BLANK.match(text, at)) else at


def _array(text: str, start: int) -> tuple[list[str], int]:
    items: list[str] = []
    at = start
    while (at := _after_blanks(text, at)) < len(text):
        if text[at] == ")":
            return items, at + 1
        end = _word_end(text, at)
        items += [text[at:end]] * (end > at)
        at = max(end, at + 1)
    raise _not_closed(text, start, "(")


def _word_end(text: str, at: int) -> int:
    while at < len(text):
        if found := _CONTINUATION.match(text, at) or _PLACEHOLDER.match(text, at):
            at = found.end()
        elif text[at].isspace() or text[at] in ";&|()<>":
            break
        else:
            at = _part_end(text, at, quoted=False)
    return at


def _part_end(text: str, start: int, *, quoted: bool) -> int:
    """Find the end of the character, the quoted text or the substitution that starts here."""
    if text[start] == "\\":
        return min(start + 2, len(text))
    opening = next((each for each in _PAIRS if text.startswith(each, start)), None)
    if opening is None or (quoted and opening in ("'", "(")):
        return start + 1
    at = start + len(opening)
    while at < len(text) and text[at] != _PAIRS[opening]:
        at = at + 1 if opening == "'" else _part_end(text, at, quoted=opening == '"' or (quoted and opening == "${"))
    if at >= len(text):
        raise _not_closed(text, start, opening)
    return at + 1


def _not_closed(text: str, at: int, opening: str) -> CannotImportError:
    line = text.count("\n", 0, at) + 1
    return CannotImportError(f"the {opening} on line {line} of the command is never closed: add {_PAIRS[opening]}")
