"""A plain endpoint that has each request's events on disk before it answers: plain_serve.py FILE"""

import json
import os
import socket
import sys
from typing import Any

import uvicorn


async def store(scope: Any, receive: Any, send: Any) -> None:
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    content = json.loads(body)
    os.write(FILE, "".join(f"{json.dumps(event)}\n" for event in content.get("batch", [content])).encode())
    os.fsync(FILE)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


if __name__ == "__main__":
    FILE = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(store, lifespan="off", log_level="error")).run([listener])
