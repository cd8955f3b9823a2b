"""Adds the pages to the application, and shows a browser its errors as pages."""

from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from torchrepro_server.api import errors
from torchrepro_server.pages import bugs, jobs, reference, signin
from torchrepro_server.pages.rendering import STATIC, render


def install(app: FastAPI) -> None:
    for module in (signin, jobs, bugs, reference):
        app.include_router(module.router, include_in_schema=False)
    # The sign-in page needs them, and they hold nothing but this package's own files.
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return await errors.respond(request, error)
    refusal = errors.as_api_error(error)
    if refusal.status_code == 401:
        here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse("/signin" if here == "/" else f"/signin?{urlencode({'next': here})}", 303)
    if refusal.mend == errors.SEE_DOCS:
        refusal = errors.ApiError(refusal.status_code, refusal.cause, "Check the address, or start again from a list.")
    return render("error.html", refusal.status_code, refusal=refusal)
