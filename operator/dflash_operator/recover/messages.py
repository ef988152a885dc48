"""Changes a request's messages as an engine does before it fills in the chat template."""

from dflash_operator.api.model import Json
from dflash_operator.probe.stream import parse_json


def for_the_template(message: Json) -> Json:
    """Join the text parts, and parse the arguments of tool calls, which a request holds as JSON text."""
    parts = message.get("content") or ""
    text = parts if isinstance(parts, str) else "\n".join(str(part.get("text", "")) for part in parts)
    calls = [_with_parsed_arguments(call) for call in message.get("tool_calls") or ()]
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"content": text} | ({"tool_calls": calls} if calls else {})


def _with_parsed_arguments(call: Json) -> Json:
    arguments = call["function"].get("arguments")
    parsed = parse_json(arguments) if isinstance(arguments, str) else arguments
    return call | {"function": call["function"] | {"arguments": parsed if isinstance(parsed, dict) else {}}}
