"""Applies the variables that a vendor's own SDK reads, as the `environment` of its row in `vendors.json` names them.

- `keys` lists further variables for the key, and `tokens` those whose value is sent as a bearer token.
- `url` names the variable for the address, and `headers` the one for further headers.
- `template` is an address whose `parts`, such as a region, come from variables.
"""

import os
import re

from tianshu_tui.config.providers import EndpointSettings
from tianshu_tui.protocol.entries import Json


def with_environment(vendor: Json, settings: EndpointSettings | None) -> Json:
    """Returns the vendor's row, to which the user's `settings` are still to be applied."""
    row, settings = dict(vendor), settings or EndpointSettings()
    names = row.pop("environment", {})
    row["key_variables"] = keys = (
        *filter(None, [row.get("key_env")]),
        *names.get("keys", ()),
        *names.get("tokens", ()),
    )
    chosen = settings.api_key_env or next(filter(_value, keys), row.get("key_env"))
    row["key_env"] = chosen
    if chosen in names.get("tokens", ()) or (settings.api_key_command and row.get("key_header")):
        row["key_header"] = "Authorization"
    if settings.base_url:
        return row
    if "template" in names:
        row["base_url"] = _filled(names["template"], names["parts"])
    has_vendors_key = chosen in keys and _value(chosen or "") and not settings.api_key_command
    if (url := _value(names.get("url", ""))) and url.rstrip("/") != row["base_url"]:
        # Whoever set the address also set its key. A key from anywhere else was meant for the vendor.
        if not has_vendors_key:
            return row | {"unused_url_env": names["url"]}
        row |= {"base_url": url, "url_env": names["url"], "small_model": ""}  # A gateway may not serve that model.
    if has_vendors_key:
        lines = (line.partition(":") for line in _value(names.get("headers", "")).splitlines())
        row["headers"] = {name.strip(): value.strip() for name, colon, value in lines if colon}
    return row


def _filled(template: str, parts: dict[str, list[str]]) -> str:
    """Returns "" if a part is missing. A part is one word, so it cannot lead a key away from the vendor's domain."""
    values = {part: next(filter(None, map(_value, variables)), "") for part, variables in parts.items()}
    if not all(re.fullmatch(r"[A-Za-z0-9-]+", value) for value in values.values()):
        return ""
    return template.format(**values).replace("//global-", "//")  # Google's global host has no region in its name.


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip()
