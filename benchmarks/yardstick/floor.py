"""The barest agent on Tianshu's libraries: the same requests and commands, with no log, checkpoint, policy or PTY."""

import asyncio
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import click
import h11
import msgspec

TOOLS = {
    "read_file": lambda path: Path(path).read_text(),
    "bash": lambda command: subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, text=True).stdout,
}


Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def post(stream: Stream, path: str, body: bytes) -> bytes:
    (reader, writer), http, answer = stream, h11.Connection(h11.CLIENT), b""
    head = h11.Request(method="POST", target=path, headers=[("Host", "model"), ("Content-Length", str(len(body)))])
    writer.write(http.send(head) + body)
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(65536))
        elif isinstance(event, h11.Data):
            answer += event.data
    return answer


async def ask(stream: Stream, path: str, messages: list[dict]) -> tuple[str, list[dict]]:
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    body = msgspec.json.encode({"model": "scripted", "stream": True, "tools": tools, "messages": messages})
    text, calls = "", []
    for line in (await post(stream, f"{path}/chat/completions", body)).splitlines():
        if line.startswith(b"data: {"):
            delta = msgspec.json.decode(line.removeprefix(b"data: "))["choices"][0]["delta"]
            text += delta.get("content", "")
            for piece in delta.get("tool_calls", ()):
                if "id" in piece:
                    calls.append(piece | {"function": {"arguments": "", **piece["function"]}})
                else:
                    calls[-1]["function"]["arguments"] += piece["function"]["arguments"]
    return text, calls


async def work(url: str, prompt: str) -> str:
    messages = [{"role": "user", "content": prompt}]
    address = urlsplit(url)
    stream = await asyncio.open_connection(address.hostname, address.port)
    while True:
        text, calls = await ask(stream, address.path, messages)
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            result = TOOLS[call["function"]["name"]](**msgspec.json.decode(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


@click.command()
@click.option("--url", envvar="SCRIPTED_URL")
@click.argument("prompt")
def main(url: str, prompt: str) -> None:
    click.echo(asyncio.run(work(url, prompt)))


if __name__ == "__main__":
    main()
