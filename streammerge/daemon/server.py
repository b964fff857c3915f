"""The HTTP server of a job: its inputs, its health, its status, its metrics and its page."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streammerge.connectors.http.connection import HttpConnection
from streammerge.connectors.http.guards import Guard, Refusal
from streammerge.connectors.http.posts import PostedInput, Posts
from streammerge.connectors.http.settings import ServerOptions
from streammerge.connectors.network.listener import Listener, bound_port
from streammerge.daemon import metrics
from streammerge.daemon.page import page
from streammerge.daemon.page.updates import updates
from streammerge.runtime.threads import to_the_end

_GRACE = 1.0  # seconds for the requests under way at a stop
_OPEN_PATHS = ("/healthz", "/readyz")
_ON_EVERY_RESPONSE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


@asynccontextmanager
async def serve(
    options: ServerOptions,
    inputs: Mapping[str, PostedInput],
    status: Callable[[], dict[str, Any]],
    stopping: Callable[[], bool] = bool,
) -> AsyncIterator[str]:
    """Serve in the running loop, and give the URL. It takes no records while `stopping`. Leaving ends no input."""
    closing = asyncio.Event()
    app = _guarded(_routes(Posts(options, inputs, stopping), status, closing), Guard(options))
    with bound_port(options.listen) as (server, address):
        listener = Listener(server, options, options.max_connections)
        listener.start(partial(HttpConnection, app, listener, options.read_timeout), HttpConnection.serve)
        try:
            yield f"{'https' if options.tls else 'http'}://{address}"
        finally:
            closing.set()
            await to_the_end(_stop(listener))


async def _stop(listener: Listener) -> None:
    await listener.stop_accepting()
    if listener.connections:
        await asyncio.wait(listener.connections, timeout=_GRACE)
    await listener.drop_connections()  # with their senders gone, requests wait for at most a check and an fsync


def _routes(posts: Posts, status: Callable[[], dict[str, Any]], closing: asyncio.Event) -> ASGIApp:
    def get(path: str, respond: Callable[[], Response]) -> Route:
        async def endpoint(request: Request) -> Response:  # Starlette would call a plain one in a thread
            return respond()

        return Route(path, endpoint)

    def readiness() -> Response:
        return PlainTextResponse("ready\n") if status()["state"] == "running" else PlainTextResponse("not ready\n", 503)

    routes = [
        Route("/inputs/{name:path}", posts.answer, methods=["POST"]),
        get("/healthz", lambda: PlainTextResponse("ok\n")),
        get("/readyz", readiness),
        get("/status", lambda: JSONResponse(status())),
        get("/events", lambda: updates(status, closing)),
        get("/metrics", lambda: Response(metrics.render(status()), media_type=metrics.MEDIA_TYPE)),
        get("/", page),
    ]
    return Router(routes)


def _guarded(app: ASGIApp, guard: Guard) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ON_EVERY_RESPONSE]
            await send(message)

        try:
            if scope["path"] not in _OPEN_PATHS:
                guard.check(Headers(scope=scope))
            await app(scope, receive, send_marked)
        except Refusal as refusal:
            # A browser cannot be told to send a token, so the page, which holds no data, asks for it.
            asks = refusal.status == 401 and (scope["method"], scope["path"]) == ("GET", "/")
            answer = page(401, refusal.headers) if asks else refusal.response()
            await answer(scope, receive, send_marked)

    return guarded
