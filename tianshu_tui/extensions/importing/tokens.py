"""Recognizes secret tokens in a setting, so that they are not copied."""

import re
from collections.abc import Callable

from tianshu_tui.protocol.entries import Json
from tianshu_tui.workspace.sandbox.environment import SECRET_NAME

_LITERAL = r"""[^\s"'&$@/~.{][^\s"'&]{3,}"""
# Each has one group, which is the token.
_TOKEN_PATTERNS = (
    rf"(?i:\b(?:bearer|basic|authorization: *token) +)({_LITERAL})",
    rf"""(?i:(?:token|key|secret|password|passwd|pwd)["']?(?:=|: +|":) *["']?)({_LITERAL})""",
    rf"""(?i:--[\w-]*(?:token|key|secret|password) +["']?)({_LITERAL})""",
    r"://[^/\s:@]*:([^/\s@$]+)@",
    r"\b((?:sk|pk|rk|gh[a-z]|github_pat|glpat|xox[a-z]|ctx7sk)[-_][\w-]{12,}|AKIA\w{16}|eyJ[\w.-]{20,})",
    r"(?<![\w${])(?=[\w-]*\d[a-zA-Z])(?=[\w-]*[a-zA-Z]\d)(?=[\w-]*?[a-zA-Z\d]{12})([\w-]{24,})",
)
_TOKEN = re.compile("|".join(_TOKEN_PATTERNS), re.ASCII)
_NO_SECRET = re.compile(r"(?i)(\w+ )?\$\{?[a-z_]\w*\}?|[/~.].*|true|false|\d{0,4}|https?://.*")


def redact_tokens(text: str, placeholder: Callable[[], str] = lambda: "(token)") -> str:
    def replaced(match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        return text[match.start() : start] + placeholder() + text[end : match.end()]

    return _TOKEN.sub(replaced, text)


def replace_tokens(server: str, entry: Json) -> tuple[Json, list[str]]:
    """Returns a server's entry with a variable in place of each token, and a to-do line for each variable."""
    variables: dict[str, str] = {}

    def variable(label: str, place: str) -> str:
        prefix, suffix = _upper_snake_case(server), _upper_snake_case(label)
        name = suffix if suffix.startswith(f"{prefix}_") else f"{prefix}_{suffix}"
        name = f"MCP_{name}" if not name[0].isalpha() else name
        while name in variables:
            name += "_2"
        variables[name] = place
        return f"${{{name}}}"

    def cleaned(value: object, name: str, place: str) -> object:
        if isinstance(value, dict):
            return {key: cleaned(item, key, f"{place}.{key}".lstrip(".")) for key, item in value.items()}
        if isinstance(value, list):  # An argument is named by the option before it.
            names = (str(item) if re.fullmatch(r"--?[\w-]+", str(item)) else "" for item in ["", *value])
            return [cleaned(item, name, place) for name, item in zip(names, value, strict=False)]
        has_secret_name = SECRET_NAME.search(_upper_snake_case(name).replace("AUTHORIZATION", "AUTH"))
        if has_secret_name and not _NO_SECRET.fullmatch(str(value)):
            scheme = re.match(r"(?i)(bearer|basic|token) ", str(value))
            return f"{scheme[0]}{variable('TOKEN', place)}" if scheme else variable(name, place)
        return redact_tokens(value, lambda: variable("TOKEN", place)) if isinstance(value, str) else value

    result = cleaned(entry, "", "")
    assert isinstance(result, dict)
    return result, [f"export {name} with the token from its {place}" for name, place in variables.items()]


def _upper_snake_case(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").upper()
