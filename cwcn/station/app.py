"""The web application: the routes and the page behind the guard, with one shape for every error."""

import mimetypes
import sqlite3
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from .. import __version__
from ..core.errors import UserError, first_line
from .errors import Refusal
from .guard import PAGE_FILES, Guard, failure
from .routes import router
from .station import Station

_PAGE = Path(__file__).with_name("page")


def build_app(station: Station) -> ASGIApp:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="cwcn station", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.station = station
    app.include_router(router)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse the scripts
    app.mount(PAGE_FILES, StaticFiles(directory=_PAGE))
    app.add_api_route("/", lambda: FileResponse(_PAGE / "index.html"), include_in_schema=False)

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            problems = (
                f"{'.'.join(map(str, each['loc'][1:])) or 'body'}: {each['msg']}" for each in error.errors()[:5]
            )
            return failure(station, 422, "; ".join(problems))
        if isinstance(error, HTTPException):
            response = failure(station, error.status_code, error.detail)
            response.headers.update(error.headers or {})
            return response
        if isinstance(error, UserError):
            return failure(station, error.status if isinstance(error, Refusal) else 422, error)
        return failure(station, 500, f"the station failed: {first_line(error)}")

    # Starlette answers for any other Exception too, and then logs its traceback.
    for kind in (RequestValidationError, HTTPException, UserError, sqlite3.Error, MemoryError, Exception):
        app.add_exception_handler(kind, explain)
    return Guard(app, station)
