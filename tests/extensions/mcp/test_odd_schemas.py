import sys

SERVER = """
import json, sys
either = {"anyOf": [{"type": "object", "required": ["a"]}, {"type": "object", "required": ["b"]}]}
count = {"type": "object", "properties": {"page_size": {"type": "integer"}, "tags": {"type": "array"}}}
tools = [{"name": "either", "inputSchema": either}, {"name": "bare", "outputSchema": {"type": "array"}},
         {"name": "count", "inputSchema": count}]
for line in sys.stdin:
    request = json.loads(line)
    about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": ""}}
    echo = {"content": [{"type": "text", "text": json.dumps((request.get("params") or {}).get("arguments"))}]}
    result = {"initialize": about, "tools/list": {"tools": tools}, "tools/call": echo}.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


async def test_a_server_with_odd_schemas_keeps_all_its_tools_and_gets_repaired_calls(start, servers, calls, model):
    servers(odd={"command": sys.executable, "args": ["-c", SERVER]})
    user = start()

    assert (await calls(user, "mcp__odd__either", a=1)).output == '{"a": 1}'
    assert (await calls(user, "odd.count", pageSize="3")).output == '{"page_size": 3}'
    assert (await calls(user, "mcp", server="odd")).status == "ok"
    assert '"tags":{"type":"array","items":{}}' in "".join(model.requests[-1].user_texts)
