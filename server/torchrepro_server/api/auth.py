"""Who is calling."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from torchrepro_server.api.dependencies import ServiceDep
from torchrepro_server.api.errors import ApiError
from torchrepro_server.store import tokens
from torchrepro_server.store.tables import Token

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def authenticate(request: Request, service: ServiceDep, bearer: Bearer) -> Token:
    if bearer is None:
        raise _refusal("The request has no token.", "Send the header `Authorization: Bearer TOKEN`.")
    with service.database.read() as session:
        token = tokens.find(session, bearer.credentials)
    if token is None:
        raise _refusal("The token is unknown or revoked.", "`torchrepro token create NAME` makes a new one.")
    return token


Caller = Annotated[Token, Depends(authenticate)]


def sign_in_link(base_url: str, secret: str) -> str:
    return f"{base_url}/signin?token={secret}"


def _refusal(cause: str, mend: str) -> ApiError:
    return ApiError(401, cause, mend, {"WWW-Authenticate": "Bearer"})
