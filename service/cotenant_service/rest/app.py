"""One worker's application, put together from the modules in `routes`."""

import asyncio
import importlib
import pkgutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import NoReturn

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.requests import Request

from cotenant_service.rest import routes
from cotenant_service.rest.gateway import HEALTH_CHECKS, Gateway
from cotenant_service.rest.json_routes import DIRECT
from cotenant_service.rest.logs import Log
from cotenant_service.rest.openapi import GUARD_REFUSALS, complete
from cotenant_service.rest.service import Service
from cotenant_service.rest.settings.server import ServerSettings

_DESCRIPTION = "Step time, memory and utilization of deep-learning jobs that share a GPU, with 90% intervals."


def create_app(settings: ServerSettings | None = None, *, log: Log | None = None) -> Gateway:
    """With no `settings`, they come from the environment. With no `log`, requests are not logged."""
    service = Service(settings or ServerSettings.load())
    names = [found.name for found in pkgutil.iter_modules(routes.__path__)]
    modules = [importlib.import_module(f"{routes.__name__}.{name}") for name in names]

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(service.close)
            if service.settings.bundle:
                stack.callback(asyncio.create_task(service.bundle.watch()).cancel)
            for module in modules:
                if hasattr(module, "lifespan"):
                    await stack.enter_async_context(module.lifespan(service))
            yield

    app = FastAPI(
        title="Cotenant",
        description=_DESCRIPTION,
        version=version("cotenant"),
        lifespan=lifespan,
        responses=GUARD_REFUSALS,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError), _to_the_gateway),
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
    )
    for module in modules:
        app.include_router(module.router)
    app.openapi_schema = complete(
        app.openapi(), guarded=bool(service.settings.token), open_paths=HEALTH_CHECKS
    )
    # The outermost layer would answer an error in plain text before the gateway saw it.
    layers = app.build_middleware_stack()
    app.middleware_stack = layers.app if isinstance(layers, ServerErrorMiddleware) else layers

    own = [route for module in modules for route in module.router.routes]
    return Gateway(
        app,
        service,
        paths=[*(route.path for route in own), "/openapi.json", "/docs"],
        direct={route.path: route.endpoint for route in own if route.endpoint in DIRECT},
        log=log,
    )


async def _to_the_gateway(_: Request, error: Exception) -> NoReturn:
    raise error
