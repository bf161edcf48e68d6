"""Describes the tools to the model, and validates its calls.

Core tools are sent with their whole schema. A catalog tool gets one line, and is called through `use_tool`.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tianshu_tui.agent.call_repair import in_our_terms, meant_arguments, meant_tool, plain_path
from tianshu_tui.agent.place_repair import meant_path, with_folder_in_command
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.lenient_json import loads_leniently
from tianshu_tui.base.parsing import parse
from tianshu_tui.base.text import one_line
from tianshu_tui.policy.mcp import server_of
from tianshu_tui.protocol.entries import Json, ToolCall, ToolSpec
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, AnyTool, ToolInput
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.shell import Shell

USE_TOOL = "use_tool"
_USE_TOOL_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
    "required": ["name", "arguments"],
}
# These keywords are enforced when a call arrives, but are not worth their tokens in every request.
_OMITTED_KEYWORDS = {
    *("title", "default", "additionalProperties", "$defs"),
    *("minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems", "maxItems"),
}
# pydantic sorts keywords by name. A fixed order of our own keeps the bytes, and so the cache, across its versions.
_FIRST_KEYWORDS = ("description", "enum", "type")
_SCHEMAS: dict[type[ToolInput], Json] = {}


class McpTools(Protocol):
    loader: AnyTool  # The tool with which the model asks for a server's tools.

    def plan(self, name: str, arguments: Json) -> Action: ...

    def pinned_specs(self) -> list[ToolSpec]: ...

    def schemas(self) -> dict[str, Json]:
        """The schema of each tool that is known so far, by the tool's name."""


class Toolbox:
    def __init__(self, core: Sequence[AnyTool], catalog: Sequence[AnyTool], files: Files, shell: Shell) -> None:
        self._files = files
        self._shell = shell
        self._core = core
        self._catalog = catalog
        self._tools = {tool.name: tool for tool in (*core, *catalog)}
        self._mcp: McpTools | None = None

    @property
    def names(self) -> list[str]:
        return [*self._tools]

    def add(self, tool: AnyTool) -> bool:
        """Adds a tool to the catalog. Returns False if its name is taken."""
        if tool.name in (USE_TOOL, *self._tools) or server_of(tool.name):
            return False
        self._catalog, self._tools[tool.name] = (*self._catalog, tool), tool
        return True

    def add_mcp(self, calls: McpTools) -> None:
        """The model learns of MCP tools from notices, so only pinned ones change the list of tools in a request."""
        self._mcp = calls
        self._tools[calls.loader.name] = calls.loader

    def specs(self, swaps: Mapping[str, str] | None = None) -> tuple[ToolSpec, ...]:
        """`swaps` names core tools, and the catalog tools with which they change places."""
        pairs = (swaps or {}).items()
        swapped = {name: self._tools[other] for pair in pairs for name, other in (pair, pair[::-1])}
        direct, catalog = ([swapped.get(tool.name, tool) for tool in part] for part in (self._core, self._catalog))
        lines = "\n".join(_signature(tool_spec(tool.name, tool.input)) for tool in catalog)
        use_tool = ToolSpec(USE_TOOL, f"Call one of these tools.\n{lines}", _USE_TOOL_SCHEMA)
        core = (tool_spec(tool.name, tool.input) for tool in direct)
        return (*core, use_tool, *(self._mcp.pinned_specs() if self._mcp else ()))

    def unwrap(self, call: ToolCall) -> tuple[str, Json]:
        """Returns the tool's name and arguments as the model meant them, looking inside a `use_tool` call."""
        mcp_schemas = self._mcp.schemas() if self._mcp else {}
        names = [*self._tools, *mcp_schemas]
        name, arguments = meant_tool(call.name, [USE_TOOL, *names]), _parse_arguments(call.arguments)
        if name == USE_TOOL:
            outer = meant_arguments(arguments, _USE_TOOL_SCHEMA)
            name = meant_tool(str(outer.get("name")), names)
            beside = {key: value for key, value in outer.items() if key not in ("name", "arguments")}
            arguments = _parse_arguments(outer.get("arguments")) or beside
        if name in self._tools:
            arguments = meant_arguments(in_our_terms(name, arguments), _full_schema(self._tools[name].input))
            if isinstance(path := arguments.get("path"), str):
                arguments["path"] = meant_path(self._files, plain_path(path), creates=name == "write_file")
            if name == "bash":
                arguments = with_folder_in_command(self._files, self._shell, arguments)
            return name, arguments
        if not (self._mcp and server_of(name)):
            raise ToolError(f"There is no tool named {name}. The tools are: {', '.join(self._tools)}.")
        return name, meant_arguments(arguments, mcp_schemas.get(name, {}))

    def plan(self, name: str, arguments: Json) -> Action:
        if self._mcp and name not in self._tools:
            return self._mcp.plan(name, arguments)
        tool = self._tools[name]
        try:
            # Models often spell "not given" as null.
            args = parse(tool.input, {key: value for key, value in arguments.items() if value is not None})
        except ValueError as error:
            schema = dumps(tool_spec(tool.name, tool.input).schema).decode()
            raise ToolError(f"Wrong arguments: {error}. {name} takes {schema}") from None
        return tool.plan(args)


def _full_schema(arguments: type[ToolInput]) -> Json:
    if arguments not in _SCHEMAS:
        _SCHEMAS[arguments] = arguments.model_json_schema()
    return _SCHEMAS[arguments]


def _parse_arguments(value: object) -> Json:
    try:
        for _ in range(2):  # Some servers encode the arguments twice.
            value = loads_leniently(value.strip() or "{}") if isinstance(value, str) else value
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON ({error}), so nothing ran. Send the call again.") from None
    if value in (None, []):
        return {}
    if not isinstance(value, dict):
        raise ToolError("The arguments must be one JSON object, so nothing ran. Send the call again.")
    return value


def tool_spec(name: str, arguments: type[ToolInput]) -> ToolSpec:
    full = _full_schema(arguments)
    schema = _minimal_schema({**full, "description": None}, full.get("$defs", {}))
    return ToolSpec(name, one_line(arguments.__doc__ or ""), schema)


def _minimal_schema(schema: Json, definitions: Json) -> Json:
    """Inlines references and optionals, and drops what a model does not need."""
    if reference := schema.get("$ref"):
        definition = {**definitions[reference.rpartition("/")[2]], "description": None}
        return _minimal_schema({**definition, **schema, "$ref": None}, definitions)
    options = [option for option in schema.get("anyOf") or () if option != {"type": "null"}]
    if len(options) == 1:
        return _minimal_schema({**options[0], **schema, "anyOf": None}, definitions)
    kept = {key: value for key, value in schema.items() if key not in _OMITTED_KEYWORDS and value is not None}
    if options:
        kept["anyOf"] = [_minimal_schema(option, definitions) for option in options]
    if "const" in kept:
        kept["enum"] = [kept.pop("const")]
    if "enum" in kept:
        kept["enum"] = sorted(kept["enum"], key=str)
    if "items" in kept:
        kept["items"] = _minimal_schema(kept["items"], definitions)
    if "properties" in kept:
        kept["properties"] = {name: _minimal_schema(part, definitions) for name, part in kept["properties"].items()}
        kept.setdefault("required", [])
    return {key: kept[key] for key in _FIRST_KEYWORDS if key in kept} | kept


def _signature(spec: ToolSpec) -> str:
    def parameter(name: str, schema: Json) -> str:
        kind = "|".join(map(str, schema.get("enum", ()))) or schema.get("type", "any")
        note = f" ({schema['description']})" if "description" in schema else ""
        return f"{name}{'' if name in spec.schema.get('required', ()) else '?'}: {kind}{note}"

    parameters = ", ".join(parameter(name, schema) for name, schema in spec.schema["properties"].items())
    return f"{spec.name}({parameters}): {spec.description}"
