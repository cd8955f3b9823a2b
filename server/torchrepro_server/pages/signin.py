"""Trading a token for a cookie, and giving the cookie up."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from torchrepro_server.api.auth import Caller, cookie_name
from torchrepro_server.api.dependencies import ServiceDep
from torchrepro_server.pages.rendering import render
from torchrepro_server.service import Service
from torchrepro_server.store import browser_sessions, tokens

router = APIRouter()


@router.get("/signin")
def show_form(
    request: Request, service: ServiceDep, token: str = "", then: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    """The link that `serve` prints signs in at once. Followed from another site, it only fills the form in."""
    if token and not _from_another_site(request):
        return _sign_in(request, service, token, then)
    return render("signin.html", token=token, then=then, problem=None)


@router.post("/signin")
def submit_form(
    request: Request,
    service: ServiceDep,
    token: Annotated[str, Form()] = "",
    then: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    if _from_another_site(request):
        return render("signin.html", 403, token="", then="/", problem="That form was on another site. Use this one.")
    return _sign_in(request, service, token, then)


@router.post("/signout")
def sign_out(request: Request, service: ServiceDep, _: Caller) -> Response:
    with service.database.write() as session:
        browser_sessions.end(session, request.cookies.get(cookie_name(request), ""))
    response = Response(status_code=204)
    response.delete_cookie(cookie_name(request))
    return response


def _sign_in(request: Request, service: Service, secret: str, then: str) -> Response:
    with service.database.read() as session:
        token = tokens.find(session, secret.strip())
    if token is None:
        return render("signin.html", 401, token="", then=then, problem="That token is unknown or revoked.")
    with service.database.write() as session:
        cookie = browser_sessions.start(session, token)
    # To a browser, //host and /\host name another site.
    response = RedirectResponse(then if re.fullmatch(r"/(?![/\\])[!-~]*", then) else "/", 303)
    response.set_cookie(
        cookie_name(request),
        cookie,
        max_age=int(browser_sessions.LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:"),
    )
    return response


def _from_another_site(request: Request) -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and localhost. Elsewhere, `Origin` or `Referer` must tell."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    source = request.headers.get("origin") or request.headers.get("referer")
    return source is not None and source.partition("://")[2].partition("/")[0] != request.headers.get("host")
