"""Who may use the server: the bearer token, and the checks that keep other sites' pages out."""

import hashlib
import hmac
import ipaddress
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

from streammerge.connectors.http.settings import ServerOptions
from streammerge.connectors.network.listening import host_and_port
from streammerge.options.wording import current

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 415: {"Accept-Encoding": "gzip"}, 503: {"Retry-After": "1"}}


class Refusal(Exception):
    """A request that is not served, and what its sender can do about that."""

    def __init__(self, status: int, problem: str, remedy: str = "", line: int | None = None) -> None:
        super().__init__(problem)
        self.status, self.problem, self.remedy, self.line = status, problem, remedy, line

    @property
    def headers(self) -> Mapping[str, str]:
        return _HEADERS.get(self.status, {})

    def response(self) -> Response:
        body = {"error": self.problem, "remedy": current().spelt(self.remedy), "line": self.line}
        return JSONResponse({key: value for key, value in body.items() if value}, self.status, self.headers)


class Guard:
    def __init__(self, options: ServerOptions) -> None:
        self._token = options.token and _digest(options.token)
        own = ("localhost", socket.gethostname(), host_and_port(options.listen)[0])
        self._hosts = {name.lower() for name in (*own, *options.hosts)}

    def check(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # The scheme is not compared, since a proxy may have taken TLS off.
        if any(origin.lower().partition("://")[2] != host or not host for origin in headers.getlist("origin")):
            raise Refusal(403, "a page from another origin cannot use this server.")
        if self._token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(_digest(token.strip()), self._token):
                raise Refusal(401, "the token is missing or wrong.", "Send Authorization: Bearer TOKEN.")
        elif host and not self._is_own(host):
            remedy = "Add the name to hosts under [server], or set a token."
            raise Refusal(403, "this server does not go by the name in the Host header.", remedy)

    def _is_own(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot be an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or ipaddress.ip_address(name) is not None
        except ValueError:
            return False


def _digest(token: str) -> bytes:
    """Of one length, so that the time of a comparison does not give the token's."""
    return hashlib.sha256(token.encode()).digest()
