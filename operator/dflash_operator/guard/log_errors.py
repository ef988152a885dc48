"""Finds the errors in an engine's log, in which several processes write tracebacks and native crashes at once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dflash_operator.guard.log_privacy import is_private, masked, public_match

NAMED_ERROR = re.compile(r"(?<![\w.])(?:[\w.]*(?:Error|Exception)|(?:[A-Z]{3,} )?error):(?! Traceback)(?: .*|$)")

_MOST_FURTHER_LINES = 6
_HARMLESS_LEVELS = ("DEBUG", "INFO", "WARNING")
_PREFIX = re.compile(
    # vLLM's and Ray's processes, and PyTorch's ranks
    r"(?P<process>(?:\([^()]{0,80}pid=[^()]{1,80}\) ?|\[rank\d+\]: ?)*)"
    # vLLM's logger, which heads every line of a record, and SGLang's, which heads the first
    r"(?P<header>(?P<level>[A-Z]{4,8}) (?:\d\d-\d\d [\d:.]+ )?\[[^\] ]+:\d+\] ?|\[\d{4}-\d\d-\d\d [^\]]{1,80}\] ?)?"
    # a member of an exception group
    r"(?: +\| )?"
)
_FRAME = re.compile(r' +File "(?P<file>[^"]*)", line (?P<line>\d+),? in (?P<function>.*)')
_PYTHON_FRAME = re.compile(r' +File "[^"]*", line [1-9]\d*, in ')
_RAISED = re.compile(r"(?:[A-Za-z_][\w<>]*[.])*_?[A-Z]\w*(?::(?: .*)?)?")
_NATIVE = re.compile(
    r"Fatal Python error: .*|Segfault encountered|Segmentation fault.*|Illegal instruction.*|Bus error.*"
    r"|what\(\): .*|Assertion [`'].* failed.*|LLVM ERROR: .*|(?:free|malloc)\(\): .*|double free or corruption.*"
    r"|Watchdog caught collective operation timeout.*|watchdog timeout(?!.*soft=True)"
)
_DEATH = re.compile(r"(?:Worker proc|RayWorkerProc) .* died unexpectedly[^,]*|Subprocess .* crashed with exit code \S+")
_OTHER_RECORD = re.compile(
    r"[\[/(]|(?:INFO|WARNING|ERROR|DEBUG|Warning)\b|[IWE]\d{4} |Traceback \(|Process \S+:"
    r"|Exception (?:ignored|raised|in)|During handling of|The above exception| *\+-"
)
_ADVICE_FOR_DEBUGGING = re.compile(
    "CUDA kernel errors might|For debugging consider|Compile with|Search for `cuda|Set TORCH"
)
# Their messages, such as a key, say little without the place.
_TERSE = re.compile("(?:Assertion|Key|Index|Attribute|Type|ZeroDivision|NotImplemented)Error")
_VALIDATION = re.compile(r"ValidationError: \d+ validation errors? for (\S+)")
_REASON = re.compile(r"(?:Value error, )?(.*?)(?: \[type=\w+(?:, input_value=(-?[\d.]{1,12}),)?.*)?")


@dataclass(frozen=True)
class LogError:
    line: int
    text: str
    """Masked, and on one line."""
    is_native: bool = False
    is_death: bool = False
    """Whether it only says that another process died."""


@dataclass(frozen=True)
class _LogLine:
    number: int
    header: str
    level: str
    text: str


def errors_in(lines: Sequence[str]) -> list[LogError]:
    """Return the errors in the order in which they were written."""
    by_process = defaultdict(list)
    for number, line in enumerate(lines):
        if prefix := _PREFIX.match(line):
            process, header, level = (part.strip() for part in prefix.groups(""))
            by_process[process].append(_LogLine(number, header, level, line[prefix.end() :]))
    errors = (error for own in by_process.values() for error in _errors_of_a_process(own))
    return sorted(errors, key=lambda error: error.line)


def _errors_of_a_process(lines: list[_LogLine]) -> Iterator[LogError]:
    frame: int | None = None
    skipped = 0
    for at, line in enumerate(lines):
        if skipped:
            skipped -= 1
        elif _PYTHON_FRAME.match(line.text):
            frame = at
        elif frame is None or not line.text.startswith("    "):
            following = lines[at + 1 : at + 1 + 4 * _MOST_FURTHER_LINES]
            error, skipped = _error_at(line, following, [] if frame is None else lines[frame : min(at, frame + 20)])
            if error or not line.text:
                frame = None
            if error and line.level not in _HARMLESS_LEVELS:
                yield error


def _error_at(line: _LogLine, following: list[_LogLine], frame: list[_LogLine]) -> tuple[LogError | None, int]:
    """Return the error that begins on a line, and how many more lines it takes."""
    text = line.text
    if frame and _RAISED.fullmatch(text) and not _OTHER_RECORD.match(text):
        further = _rest_of_message(line, following)
        return LogError(line.number, _with_place(_message(text, further), frame)), len(further)
    if found := public_match(_NATIVE, text):
        return LogError(line.number, _native_crash(text[found.start() :], following), is_native=True), 0
    if found := public_match(_DEATH, text):
        return LogError(line.number, masked(found[0]), is_death=True), 0
    if found := public_match(NAMED_ERROR, text):
        further = _rest_of_message(line, following) if text.endswith(":") or _VALIDATION.search(text) else []
        return LogError(line.number, _message(found[0], further)), len(further)
    return None, 0


def _rest_of_message(first: _LogLine, following: list[_LogLine]) -> list[str]:
    """Take the lines that go on with a message, up to the next record of the log."""
    header = first.header if first.level else ""
    taken: list[str] = []
    for line in following:
        is_open = not any(taken) and first.text.endswith(":")
        if line.header != header or _OTHER_RECORD.match(line.text) or not (line.text or header or is_open):
            break
        if _FRAME.match(line.text) or (_RAISED.fullmatch(line.text) and NAMED_ERROR.match(line.text) and not is_open):
            break
        taken.append(line.text)
    return taken


def _message(first: str, further: list[str]) -> str:
    if validation := _VALIDATION.search(first):
        return f"ValidationError in {masked(validation[1])}: {'; '.join(_reasons(further))}".removesuffix(": ")
    wanted = [line.strip() for line in further if line and not _ADVICE_FOR_DEBUGGING.match(line)]
    parts = []
    for part in (first, *wanted[:_MOST_FURTHER_LINES]):
        parts.append(masked(part))
        if is_private(part):
            break  # the private value may go on
    return " ".join(parts)


def _reasons(lines: list[str]) -> Iterator[str]:
    """Read pydantic's report: a field's name, if there is one, and under it the reason and the input."""
    field = ""
    reason: list[str] = []
    for line in filter(None, lines):
        if not reason and not line.startswith(" "):
            field = line
        elif "For further information visit" not in line:
            reason.append(line.strip())
        if reason and ("[type=" in line or line is lines[-1]) and (found := _REASON.fullmatch(" ".join(reason))):
            # The input may be a prompt or all the arguments, so only a number is shown.
            setting = f"{field}={found[2]}" if field and found[2] and not is_private(f"{field}=") else field
            yield f"{masked(setting)}{setting and ': '}{masked(found[1])}"
            field, reason = "", []


def _with_place(message: str, frame: list[_LogLine]) -> str:
    """Add the innermost frame where the message alone says little, and its code where there is no message."""
    is_bare = not message.partition(":")[2]
    if not (is_bare or _TERSE.match(message)):
        return message
    place = _place(frame[0].text)
    if not is_bare:
        return f"{message} ({place})"
    code = (line.text for line in takewhile(lambda line: line.text.startswith("    "), frame[1:]))
    source = masked(" ".join(text.strip() for text in code if text.strip(" ^~")))
    return f"{message.removesuffix(':')} {place}{source and ': '}{source}"


def _native_crash(text: str, following: list[_LogLine]) -> str:
    """Add the frame that was running, if Python's fault handler names it."""
    texts = [line.text for line in following]
    current = next((at for at, each in enumerate(texts[:-1]) if each.startswith("Current thread")), None)
    place = None if current is None else _place(texts[current + 1])
    return masked(text.removeprefix("what():").strip(" !")) + (f" ({place})" if place else "")


def _place(line: str) -> str:
    frame = _FRAME.match(line)
    return masked(f"in {frame['function']}, {frame['file'].rpartition('/')[2]}:{frame['line']}") if frame else ""
