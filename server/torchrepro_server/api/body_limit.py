"""A cap on request bodies. FastAPI's own answers in plain text, and cannot name the limit."""

from dataclasses import dataclass

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from torchrepro_server.api.errors import ApiError

KEY = "torchrepro.body_limit"


@dataclass
class Limit:
    size: int
    error: ApiError


class BodyLimit:
    """Allows a small body, unless the route calls `allow` before it reads."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        limit = scope[KEY] = Limit(2**20, ApiError(413, "The body is over the limit of 1 MiB.", "Send less."))
        declared = int(Headers(scope=scope).get("content-length", 0))
        received = 0

        async def counted() -> Message:
            nonlocal received
            if declared > limit.size:
                raise limit.error
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit.size:
                raise limit.error
            return message

        return await self.app(scope, counted, send)


def allow(request: Request, size: int, error: ApiError) -> None:
    limit: Limit = request.scope[KEY]
    limit.size, limit.error = size, error
