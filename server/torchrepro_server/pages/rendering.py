"""Templates, and the headers that every page carries."""

import hashlib
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel, ValidationError

from torchrepro_minify.contract.events import Step
from torchrepro_minify.contract.report import Stage, Verdict
from torchrepro_minify.contract.wording import LABELS, with_labels
from torchrepro_minify.draft import duplicate_search_url, form_url, issue_title, readiness
from torchrepro_minify.draft.fields import form_fields, may_quote_the_upload, warnings_of
from torchrepro_minify.draft.text import gibibytes, milliseconds, plural, visible
from torchrepro_server.api.auth import Caller, csrf_token
from torchrepro_server.pages import commands, formatting
from torchrepro_server.pages.drawings import graph, plots
from torchrepro_server.settings import describe_bytes
from torchrepro_server.store.bug_tables import State
from torchrepro_server.store.bugs.assignees import person
from torchrepro_server.store.tables import Status

STATIC = Path(__file__).with_name("static")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Filters = TypeVar("Filters", bound=BaseModel)


@cache
def _asset(name: str) -> str:
    """The address changes with the content, so an upgrade never meets a cached copy."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:8]}"


def _without_controls(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_without_controls,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    headline_and_rest=formatting.headline_and_rest,
    duration=formatting.duration,
    moment=formatting.moment,
    person=person,
    place=formatting.place,
    python_lines=formatting.python_lines,
    sentence=formatting.sentence,
    shell_word=shlex.quote,
    tone=formatting.tone,
    describe_bytes=describe_bytes,
    gibibytes=gibibytes,
    plural=plural,
    milliseconds=milliseconds,
    with_code=formatting.with_code,
    with_labels=with_labels,
)
_templates.globals.update(
    asset=_asset,
    commands=commands,
    draw_graph=graph.draw_graph,
    error_plot=plots.error_plot,
    growth_plot=plots.growth_plot,
    duplicate_search_url=duplicate_search_url,
    form_fields=form_fields,
    form_url=form_url,
    issue_title=issue_title,
    may_quote_the_upload=may_quote_the_upload,
    warnings_of=warnings_of,
    LABELS=LABELS,
    MAKE_TRACE=readiness.MAKE_TRACE,
    TRACE_LOG=readiness.TRACE_LOG,
    BOX_HEIGHT=graph.BOX_HEIGHT,
    STAGES=get_args(Stage),
    STATES=get_args(State),
    STATUSES=get_args(Status),
    STEPS=get_args(Step),
    VERDICTS=get_args(Verdict),
)


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    html = _templates.get_template(template).render({"visitor": None, "section": None, **context})
    return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)


@dataclass(frozen=True)
class Visitor:
    """Whoever asked for a page, and the address that they asked for."""

    request: Request
    name: str

    @property
    def csrf_token(self) -> str:
        return csrf_token(self.request)

    def render(self, template: str, **context: Any) -> HTMLResponse:
        return render(template, visitor=self, **context)

    def filters(self, model: type[Filters]) -> Filters:
        """A form sends its blank fields too, which mean the same as none."""
        try:
            return model.model_validate(self._query())
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None

    def link(self, **changes: str | None) -> str:
        """This page with other filters, from the start of its list unless a cursor is one of them."""
        query = {name: value for name, value in (self._query() | {"cursor": None} | changes).items() if value}
        return self.request.url.path + (f"?{urlencode(query)}" if query else "")

    def _query(self) -> dict[str, str]:
        return {name: value for name, value in self.request.query_params.items() if value}


async def _visitor(request: Request, caller: Caller) -> Visitor:
    return Visitor(request, caller.name)


VisitorDep = Annotated[Visitor, Depends(_visitor)]
