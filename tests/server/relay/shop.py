"""A web app to preview: `python shop.py PORT [HOST]`."""

import asyncio
import hashlib
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute

PAGE = """<!doctype html><meta charset=utf-8><h1>Shop 商店</h1><p id=echo></p>
<script>
  const socket = new WebSocket("/echo?room=1", ["chat"]);
  socket.onopen = () => socket.send("你好");
  socket.onmessage = ({ data }) => (echo.textContent = `${socket.protocol}: ${data}`);
</script>"""
flood = {"sent": 0, "is_running": False}
go_on = asyncio.Event()


def page(request):
    response = HTMLResponse(PAGE, headers={"X-Frame-Options": "DENY"})
    response.set_cookie("cart", "3", domain="localhost", samesite="strict")
    return response


async def seen(request):
    body = hashlib.sha256(await request.body()).hexdigest()
    return JSONResponse({"headers": dict(request.headers), "body": body, "query": request.url.query, **flood})


def drip(request):
    async def lines():
        yield "first\n"
        await go_on.wait()
        yield "second\n"

    return StreamingResponse(lines())


async def release(request):
    go_on.set()
    return RedirectResponse(f"http://localhost:{sys.argv[1]}/cart")


def pour(request):
    async def blocks():
        flood["is_running"] = True
        try:
            for number in range(int(request.query_params["blocks"])):
                flood["sent"] += 1
                yield number.to_bytes(4) * 16384
                await asyncio.sleep(0)
        finally:
            flood["is_running"] = False

    return StreamingResponse(blocks())


async def echo(socket):
    await socket.accept(next(iter(socket.scope["subprotocols"]), None))
    while (message := await socket.receive())["type"] == "websocket.receive":
        if message.get("text") == "bye":
            return await socket.close(4321, "as asked")
        await socket.send({**message, "type": "websocket.send"})
    return None


if __name__ == "__main__":
    routes = [Route(f"/{view.__name__}", view, methods=["GET", "POST"]) for view in (seen, drip, release, pour)]
    app = Starlette(routes=[Route("/", page), Route("/cart", page), WebSocketRoute("/echo", echo), *routes])
    uvicorn.run(app, host=(sys.argv[2:] or ["127.0.0.1"])[0], port=int(sys.argv[1]), log_level="warning")
