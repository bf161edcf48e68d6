"""The notice that lists the MCP servers. It imports little, since a session whose servers are all gone needs it too."""

from collections.abc import Mapping, Sequence

from tianshu_tui.protocol.entries import Notice

TOPIC = "mcp"
_USAGE = "To get one's tools, use_tool mcp(server); to read one of its resources, mcp(server, resource)."


def server_list_notices(names: Sequence[str], sent: Mapping[str, str]) -> list[Notice]:
    if not names and TOPIC not in sent:
        return []
    listed = Notice(TOPIC, f"MCP servers: {', '.join(names)}. {_USAGE}" if names else "No MCP server is left.")
    described = (topic.split()[1] for topic in sent if topic.startswith(f"{TOPIC} "))
    notices = [listed, *(Notice(f"{TOPIC} {name}", removed_text(name)) for name in described if name not in names)]
    return [notice for notice in notices if notice.text != sent.get(notice.topic)]


def removed_text(name: str) -> str:
    return f"The MCP server {name} is no longer there."
