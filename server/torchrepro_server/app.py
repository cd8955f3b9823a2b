"""The application: its routes, and what guards them."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI

from torchrepro_server.api import artifacts, bugs, bundles, errors, events, jobs, operations
from torchrepro_server.api.auth import authenticate
from torchrepro_server.api.body_limit import BodyLimit
from torchrepro_server.pages import site
from torchrepro_server.service import Service
from torchrepro_server.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    """The database must be migrated already."""
    service = Service(settings)
    app = FastAPI(
        title="torchrepro",
        version=version("torchrepro"),
        lifespan=lambda _: service.running(),
        # FastAPI's own would answer without a token.
        openapi_url=None,
    )
    app.state.service = service
    app.add_middleware(BodyLimit)
    errors.install(app)

    guarded = APIRouter(
        dependencies=[Depends(authenticate)], responses={"4XX": {"model": errors.Problem, "description": "Refused"}}
    )
    guarded.include_router(jobs.router, prefix="/api/v1")
    guarded.include_router(artifacts.router, prefix="/api/v1")
    guarded.include_router(events.router, prefix="/api/v1")
    guarded.include_router(bundles.router, prefix="/api/v1")
    guarded.include_router(bugs.router, prefix="/api/v1")
    guarded.include_router(operations.router)

    @guarded.get("/openapi.json", include_in_schema=False)
    def openapi() -> dict[str, Any]:
        return app.openapi()

    app.include_router(guarded)
    app.include_router(operations.open_router)
    site.install(app)
    return app
