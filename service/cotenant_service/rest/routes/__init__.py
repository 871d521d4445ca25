"""The routes. Each module here defines `router`, and may define `lifespan`.

`router` is a `fastapi.APIRouter`; `json_routes.add_json_route` adds the usual kind of route to one.
`lifespan(service)` is an asynchronous context manager that is open for as long as the worker serves.
"""
