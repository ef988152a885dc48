"""Keeps text from engines, labels and repos from acting on the terminal of whoever reads it."""

from typing import Annotated

from pydantic import AfterValidator


def harmless(text: str) -> str:
    """Escape control codes, line breaks and marks that reorder text, as in \\x1b."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def harmless_lines(text: str) -> str:
    return "\n".join(map(harmless, text.split("\n")))


Text = Annotated[str, AfterValidator(harmless_lines)]
"""A field that may quote what others wrote."""
