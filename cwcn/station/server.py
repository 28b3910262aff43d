"""Starting a station, and running it until it is stopped."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from ..core.errors import UserError, require
from ..core.io.files import PathLike, absolute
from ..core.io.outputs import claim_folder, locked
from .app import build_app
from .database import Database, is_station
from .guard import is_loopback
from .inspector import OpenInspector
from .models import Models, Running
from .options import TOKEN_VARIABLE, Options
from .pictures import PICTURES
from .station import Station
from .watch import watched_source, watching

_STOPPING_SECONDS = 30  # for the requests that are under way


def run_station(open_inspector: OpenInspector, model: PathLike, rules: PathLike | None, options: Options) -> None:
    with _listen(options) as listener, open_station(open_inspector, model, rules, options) as station:
        host = f"[{options.host}]" if ":" in options.host else options.host
        running, address = station.models.running, f"http://{host}:{listener.getsockname()[1]}/"
        print(f"Model {running.identity}, with its record in {options.out}. {running.drift.describe()}")
        print(f"The station is at {address} until Ctrl-C.", flush=True)
        with suppress(KeyboardInterrupt):  # that is how a station ends
            make_server(station).run([listener])


def make_server(station: Station) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            build_app(station),
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,  # line software holds its connection between parts
            timeout_graceful_shutdown=_STOPPING_SECONDS,
        )
    )


@contextmanager
def open_station(
    open_inspector: OpenInspector, model: PathLike, rules: PathLike | None, options: Options
) -> Iterator[Station]:
    folder, rules_file = claim_folder(options.out, [], overwrite=False), Path(rules) if rules else None
    require(
        is_station(folder) or not (folder / PICTURES).exists(),
        f"{folder / PICTURES} already exists and is no station's; choose another --out",
    )
    source = watched_source(options.watch, folder) if options.watch else None
    shelf = Path(options.models or absolute(model).parent)
    require(shelf.is_dir() or not options.models, f"{shelf}: no such folder; check --models")
    first = Running.of(Path(model), open_inspector(Path(model), rules_file))
    with ExitStack() as stack:
        stack.enter_context(locked(folder))
        database = stack.enter_context(closing(Database(folder, first.inspector.task, writable=True)))
        models = Models(database, open_inspector, first, shelf, rules_file)
        station = stack.enter_context(closing(Station(database, models, options)))
        if source:
            stack.enter_context(watching(station, source))
        yield station


def _listen(options: Options) -> socket.socket:
    require(
        options.token or is_loopback(options.host),
        f"other machines could reach {options.host or 'every address'}, so it needs a token; "
        f"set {TOKEN_VARIABLE} to a long random text",
    )
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"cannot listen on {options.host}, port {options.port}: {cause}; choose another --port or --host"
        ) from error
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
