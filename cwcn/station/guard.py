"""What every request passes first: who may ask, from where, and how much they may send."""

import asyncio
import hmac
import ipaddress
import time

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .answers import Failure
from .errors import Refusal
from .inspector import printable
from .station import Station

INSPECT, PAGE_FILES = "/v1/inspect", "/page"
_MOST_JSON_BYTES = 1_000_000
_BODY_SECONDS = 30  # a sender that stalls must not hold a place in the queue
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def failure(station: Station, status: int, reason: object) -> JSONResponse:
    """It has a verdict, so that a client that reads nothing else never takes it for OK."""
    station.metrics.refusals.labels(status).inc()
    return JSONResponse(Failure(reason=printable(reason)).model_dump(), status, _ADVICE.get(status))


class Guard:
    def __init__(self, app: ASGIApp, station: Station) -> None:
        self.app, self.station, self.options = app, station, station.options

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, is_inspection = Headers(scope=scope), (scope["method"], scope["path"]) == ("POST", INSPECT)
        self.station.queued += is_inspection
        try:
            self._check_sender(scope, headers)
            if is_inspection and self.station.queued > self.options.queue:
                raise Refusal(503, f"{self.options.queue} requests are waiting already; try again")
            most = round(self.options.max_body_mb * 1e6) if is_inspection else _MOST_JSON_BYTES
            body = await _read_body(headers, receive, most)
            await self.app(scope, _replay(body, receive), send_with_headers)
        except Refusal as refusal:
            await failure(self.station, refusal.status, refusal)(scope, receive, send_with_headers)
        finally:
            self.station.queued -= is_inspection

    def _check_sender(self, scope: Scope, headers: Headers) -> None:
        host, token = headers.get("host", ""), self.options.token
        # Another site can point its own name at this machine, and its pages would then count as ours.
        if host and not token and not is_loopback(_without_port(host)):
            raise Refusal(403, "with no token, the station answers only to localhost and to loopback addresses")
        if scope["method"] == "GET" and (scope["path"] == "/" or scope["path"].startswith(f"{PAGE_FILES}/")):
            return  # the page holds no data, and it is where a token is typed in
        is_own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        if not is_own_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise Refusal(403, "pages of other sites may not use the station")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())):
            raise Refusal(401, "this station needs its token, as the header `Authorization: Bearer TOKEN`")


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


async def _read_body(headers: Headers, receive: Receive, most: int) -> bytes:
    too_large = Refusal(413, f"the request is larger than the limit of {most / 1e6:g} MB")
    if int(headers.get("content-length", 0)) > most:
        raise too_large
    pieces, size, deadline = [], 0, time.monotonic() + _BODY_SECONDS
    while True:
        try:
            message = await asyncio.wait_for(receive(), deadline - time.monotonic())
        except TimeoutError:
            raise Refusal(408, f"the request was not whole after {_BODY_SECONDS} seconds") from None
        if message["type"] == "http.disconnect":
            raise Refusal(400, "the sender left before the request was whole")
        pieces.append(message.get("body", b""))
        size += len(pieces[-1])
        if size > most:
            raise too_large
        if not message.get("more_body"):
            return b"".join(pieces)


def _replay(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
