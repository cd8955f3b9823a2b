"""Who is calling: a program with a token, or a signed-in browser."""

import hashlib
import hmac
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from torchrepro_server.api.dependencies import ServiceDep
from torchrepro_server.api.errors import ApiError
from torchrepro_server.service import Service
from torchrepro_server.store import browser_sessions, tokens
from torchrepro_server.store.tables import Token

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

CSRF_HEADER = "X-CSRF-Token"


def authenticate(request: Request, service: ServiceDep, bearer: Bearer) -> Token:
    if bearer is None:
        return _browser(request, service)
    with service.database.read() as session:
        token = tokens.find(session, bearer.credentials)
    if token is None:
        raise _refusal("The token is unknown or revoked.", "`torchrepro token create NAME` makes a new one.")
    return token


Caller = Annotated[Token, Depends(authenticate)]


def sign_in_link(base_url: str, secret: str) -> str:
    return f"{base_url}/signin?{urlencode({'token': secret})}"


def cookie_name(request: Request) -> str:
    """Cookies know no ports, so two services on one machine would otherwise sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"torchrepro_{port}" if port.isascii() and port.isdigit() else "torchrepro"


def csrf_token(request: Request) -> str:
    """Only a page of this service can read it, and it is of no use with any other browser's cookie."""
    cookie = request.cookies.get(cookie_name(request))
    return hmac.new(cookie.encode(), b"csrf", hashlib.sha256).hexdigest() if cookie else ""


def _browser(request: Request, service: Service) -> Token:
    cookie = request.cookies.get(cookie_name(request))
    if not cookie:
        raise _refusal("The request has no token.", "Send the header `Authorization: Bearer TOKEN`.")
    with service.database.read() as session:
        token = browser_sessions.find_token(session, cookie)
    if token is None:
        raise _refusal("This browser's sign-in has ended.", "Sign in again at /signin.")
    # A browser attaches the cookie to requests that other sites make too.
    proof = request.headers.get(CSRF_HEADER, "").encode()
    if request.method not in ("GET", "HEAD") and not hmac.compare_digest(proof, csrf_token(request).encode()):
        raise ApiError(403, "The request did not come from a current page of this service.", "Reload the page.")
    return token


def _refusal(cause: str, mend: str) -> ApiError:
    return ApiError(401, cause, mend, {"WWW-Authenticate": "Bearer"})
