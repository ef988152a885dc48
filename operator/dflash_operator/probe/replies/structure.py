"""The built-in request for a tool call, and what makes a tool call or a JSON reply useless to its client."""

import re

from dflash_operator.api.model import Json
from dflash_operator.probe.passes import Answer
from dflash_operator.probe.stream import parse_json

_TOOL = "get_weather"
_ARGUMENT = "city"
TOOL_REQUEST: Json = {
    "messages": [{"role": "user", "content": f"What is the weather in Bergen now? Use the {_TOOL} tool."}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": _TOOL,
                "description": "Get the present weather in a city.",
                "parameters": {
                    "type": "object",
                    "properties": {_ARGUMENT: {"type": "string"}},
                    "required": [_ARGUMENT],
                },
            },
        }
    ],
}
TOOL_REPLY_TOKENS = 256
"""Enough for a reasoning model to think first."""

_TOOL_MARKUP = re.compile(r"</?tool_call>|<function=|\[TOOL_CALLS]|<\|tool_call|<\|python_tag\|>")


def flaw_of(answer: Answer, *, has_tool_parser: bool) -> str | None:
    """Say what is wrong with a finished reply's structure. The text completes "the reply ..."."""
    body, reply = answer.question.body, answer.reply
    if reply.is_cut_off or body.get("stop"):
        return None
    for call in reply.tool_calls:
        arguments = parse_json(call.arguments or "{}")
        if not isinstance(arguments, dict):
            return "has a tool call whose arguments are not a JSON object"
        if body is TOOL_REQUEST and (call.name != _TOOL or _ARGUMENT not in arguments):
            return "calls a tool that was not offered, or leaves out its one argument"
    if reply.tool_calls:
        return None
    if has_tool_parser and body is TOOL_REQUEST and _TOOL_MARKUP.search(reply.content):
        return "has a tool call that the tool parser could not read"
    wants_json = body.get("response_format", {}).get("type") in ("json_object", "json_schema")
    return "is not the JSON that response_format asks for" if wants_json and not _is_json(reply.content) else None


def _is_json(text: str) -> bool:
    return parse_json(text) is not None or text.strip() == "null"
