"""Follows a script's variables from top to bottom, and yields the commands that it would run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dflash_operator.importing.shell_words import ITEM_BREAK, ShellCommand, expand, expand_to_words, split_commands
from dflash_operator.importing.variables import Variables, bounded, unknown
from dflash_operator.importing.workload import FileContext, Heading, Notes

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)

_DECLARATIONS = ("export", "declare", "local", "readonly")
_BLOCK_STARTS, _BLOCK_ENDS = ("if", "case", "for", "while", "until"), ("fi", "esac", "done")
# $ is the prompt, in a line that was copied from a terminal.
_LEAD_INS = (*_BLOCK_STARTS, *_BLOCK_ENDS, "then", "elif", "else", "do", "{", "}", "!", "$")
_TESTS = ("[", "[[", "test")
_WITHOUT_EFFECT = (*_TESTS, ":", "echo", "printf", "true", "exit", "wait", "shopt")


@dataclass(frozen=True)
class Invocation:
    line: int
    words: list[str]
    env: dict[str, str]
    is_conditional: bool


class Script:
    def __init__(
        self, context: FileContext, notes: Notes, env: Mapping[str, str], arguments: Sequence[str] = ()
    ) -> None:
        numbered = {str(number): value for number, value in enumerate(arguments)}
        self._variables = Variables(context, notes, {**env, **numbered, "@": ITEM_BREAK.join(arguments[1:])})
        self._notes, self._exported = notes, dict.fromkeys(env)
        self._assigned: list[str] = []
        self._exports_all = False

    def run(self, text: str) -> Iterator[Invocation]:
        depth, follows_test = 0, False
        for command in split_commands(bounded(text)):
            while command.words and command.words[0] in _LEAD_INS:
                word = command.words.pop(0)
                depth += (word in _BLOCK_STARTS) - (word in _BLOCK_ENDS)
            is_conditional = depth > 0 or command.after == "||" or (follows_test and command.after == "&&")
            follows_test = bool(command.words) and command.words[0] in _TESTS
            if command.words and (invocation := self._step(command, is_conditional)):
                yield invocation
        if unused := [name for name in self._assigned if name not in {*self._exported, *self._variables.used}]:
            self._notes.left_out(", ".join(dict.fromkeys(unused)), "the script sets it, but does not export or use it")

    def _step(self, command: ShellCommand, is_conditional: bool) -> Invocation | None:
        program = next((word for word in command.words if not ASSIGNMENT.match(word)), None)
        if program is None or program in (*_DECLARATIONS, "unset"):
            self._declare(command, program, is_conditional)
            return None
        first = command.words.index(program)
        words = [each for word in command.words[first:] for each in expand_to_words(word, self._variables)]
        if not words or words[0] in _WITHOUT_EFFECT:
            return None
        if words[0] == "set":
            self._exports_all |= any(re.fullmatch("-[a-z]*a[a-z]*|allexport", word) for word in words)
            return None
        env = {name: self._variables.values.get(name, unknown(name)) for name in self._exported}
        for word in command.words[:first]:
            name, _, value = word.partition("=")
            env[name] = expand(value, self._variables)
        return Invocation(command.line, words, env, is_conditional)

    def _declare(self, command: ShellCommand, program: str | None, is_conditional: bool) -> None:
        # Without the key, the new engine would be open to anyone.
        is_conditional &= not re.search("(?i)api[-_]key", " ".join((*command.words, *(command.items or ()))))
        for word in command.words:
            found = ASSIGNMENT.match(word)
            if not (name := found[1] if found else word if word != program and word.isidentifier() else None):
                continue
            if is_conditional:
                self._notes.add(Heading.TO_DO, f"{name} on line {command.line}", "skipped, as a condition decides it")
            elif program == "unset":
                self._variables.set(name, "")
                self._exported.pop(name, None)
            else:
                if found:
                    self._assign(name, found[3], command.items, appends=bool(found[2]))
                if program == "export" or "-x" in command.words or self._exports_all:
                    self._exported[name] = None

    def _assign(self, name: str, word: str, items: list[str] | None, *, appends: bool) -> None:
        earlier = self._variables.values.get(name, "") if appends else ""
        if items is None:
            self._variables.set(name, earlier + expand(word, self._variables))
        else:
            values = (each for item in items for each in expand_to_words(item, self._variables))
            self._variables.set(name, ITEM_BREAK.join(filter(None, (earlier, *values))))
        self._assigned.append(name)
