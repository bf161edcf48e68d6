"""A running session takes up changes to the files of MCP servers."""

from tests.support.mcp_servers import write_servers

FORECAST = "mcp__weather__get_forecast"


async def test_a_server_comes_and_goes_without_a_restart_or_a_lost_cache(
    start, model, turn, servers, calls, weather_entry, lab_entry
):
    await turn(user := start())
    servers(weather=weather_entry)
    assert (await calls(user, FORECAST, city="Oslo")).status == "ok"
    assert "MCP servers: weather." in model.requests[1].prompt
    servers(lab=lab_entry)
    await user.asks("/mcp")
    assert user.announcements.splitlines()[-1].startswith("lab ")
    assert (await calls(user, FORECAST, city="Oslo")).status != "ok"
    assert "MCP servers: lab." in model.requests[-1].prompt and model.prefix_breaks == 0


async def test_a_project_server_that_appears_later_waits_for_trust(start, model, turn, project, weather_entry):
    await turn(user := start(trust=True))
    write_servers(project / ".mcp.json", weather=weather_entry)
    assert "MCP servers" not in await turn(user) + await turn(user)
    assert user.announcements.count("/trust shows them") == 1
    user.types("/trust")
    await user.answers("Trust")
    await user.waits()
    assert "MCP servers: weather." in await turn(user)
    write_servers(project / ".mcp.json", other=weather_entry)
    assert "MCP servers: other" not in await turn(user) and "no longer there" not in model.requests[-1].prompt
