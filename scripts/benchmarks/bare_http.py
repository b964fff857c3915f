"""The least that a durable HTTP input does, append and fsync: python -m benchmarks.bare_http PORT."""

import os
import sys
from typing import Any

import uvicorn

from benchmarks.watched import OUTPUT

output = os.open(OUTPUT, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


async def app(scope: Any, receive: Any, send: Any) -> None:
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    os.write(output, b"".join(message["body"] for message in messages))
    os.fsync(output)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", access_log=False, timeout_keep_alive=600)
