"""Answers an MCP elicitation, a server's request for the user's input, by asking one question for each field."""

import math
from typing import Any

from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.events import Announced

MAX_FIELDS = 50
MAX_CHARACTERS = 2000
_DECLINE, _LEAVE_OUT = "Decline", "(leave out)"
_CANCELLED = {"action": "cancel"}


class _FormDismissed(Exception):
    pass


async def answer_elicitation(server: str, request: Json, context: McpContext) -> Json:
    """Takes and returns the protocol's JSON. If there is no user to ask, the request is cancelled."""
    schema, address = request.get("requestedSchema", {}), request.get("url", "")
    fields = schema.get("properties", {})
    if len(fields) > MAX_FIELDS or (address and not address.startswith(("https://", "http://"))):
        return {"action": "decline"}
    heading = f"The MCP server {server} asks: {request['message'][:MAX_CHARACTERS]}\n{address}".strip()
    agree = "Open it in the browser" if address else "Answer" if fields else "Accept"
    if (answer := await context.asker.ask(heading, (agree, _DECLINE))) != agree:
        return {"action": "decline"} if answer else _CANCELLED
    if address:
        context.emit(Announced(f"Go on in your browser, at this address:\n{address}"))
        context.open_browser(address)
        return {"action": "accept"}
    try:
        required = schema.get("required", ())
        content = {name: await _ask(server, name, field, name in required, context) for name, field in fields.items()}
    except _FormDismissed:
        return _CANCELLED
    return {"action": "accept", "content": {name: value for name, value in content.items() if value is not None}}


async def _ask(server: str, name: str, field: Json, required: bool, context: McpContext) -> Any:
    options, is_list = _options(field.get("items", field)), field.get("type") == "array"
    label = ": ".join(filter(None, [server, field.get("title") or name, field.get("description")]))[:MAX_CHARACTERS]
    if is_list:
        label += f"\nAny of these, with commas between: {', '.join(options)}"
    default = "" if required else _LEAVE_OUT
    if "default" in field:
        default = _format_value(field["default"], options)
    choices = [] if is_list else list(options)
    if choices and default == _LEAVE_OUT:
        choices.append(_LEAVE_OUT)
    typed = not choices or len(choices) > 9
    problem = ""
    while True:
        text = await context.asker.ask(problem + label, choices, default=default, typed="shown" if typed else "never")
        if text is None:
            raise _FormDismissed
        try:
            return None if text == _LEAVE_OUT and not required else _parse_value(text, field, options)
        except ValueError as error:
            problem = f"{error}\n"


def _options(field: Json) -> dict[str, Any]:
    """Maps each choice's label to its value."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(one.get("title", one["const"])): one["const"] for one in titled if "const" in one}
    values = field.get("enum", ())
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _format_value(value: Any, options: dict[str, Any]) -> str:
    if isinstance(value, list):
        return ", ".join(_format_value(item, options) for item in value) or _LEAVE_OUT
    shown = next((label for label, option in options.items() if option == value), value)
    return _LEAVE_OUT if shown in (None, "") else str(shown)


def _parse_value(text: str, field: Json, options: dict[str, Any]) -> Any:
    kind = field.get("type")
    if kind == "array":
        return [_parse_value(part.strip(), {}, options) for part in text.split(",") if part.strip()]
    if options:
        if text not in options:
            raise ValueError(f"{text} is not among the choices.")
        return options[text]
    if kind not in ("integer", "number"):
        _check_range(len(text), field.get("minLength"), field.get("maxLength"), " characters")
        return text
    try:
        number = int(text) if kind == "integer" else float(text)
    except ValueError:
        number = math.nan
    if isinstance(number, float) and not math.isfinite(number):
        raise ValueError(f"That is not {'a whole' if kind == 'integer' else 'a'} number.")
    _check_range(number, field.get("minimum"), field.get("maximum"), "")
    return number


def _check_range(value: float, minimum: float | None, maximum: float | None, unit: str) -> None:
    if minimum is not None and value < minimum:
        raise ValueError(f"It takes at least {minimum:g}{unit}.")
    if maximum is not None and value > maximum:
        raise ValueError(f"It takes at most {maximum:g}{unit}.")
