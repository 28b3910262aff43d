"""The station's HTTP routes. Their docstrings are the OpenAPI descriptions."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ..core.io.files import read_bytes
from ..core.io.images import decode, encode, to_display
from ..core.policy import ERROR
from . import results, reviews
from .alarms import RECORDING
from .answers import (
    LONGEST_TEXT,
    Answer,
    Decision,
    Event,
    Failure,
    Health,
    ImageDetails,
    Live,
    ModelState,
    Name,
    Review,
    Waiting,
)
from .errors import NotFound
from .events import latest_events
from .guard import INSPECT
from .inspector import printable
from .pictures import kept_picture
from .record_table import table_text
from .station import Station
from .uploads import REQUEST_BODY, read_inspection

_MOST_LOSSLESS_PIXELS = 4_000_000  # a larger PNG takes too long to make
_EVENTS_LISTED = 100


async def _station(request: Request) -> Station:
    return request.app.state.station


TheStation = Annotated[Station, Depends(_station)]
Id = Annotated[int, Path(ge=1, le=results.LARGEST_ID)]
Text = Annotated[str, Query(max_length=LONGEST_TEXT)]
Person = Annotated[Name, Body(embed=True)]

router = APIRouter(
    responses={
        "4XX": {"model": Failure, "description": "The request was refused."},
        "5XX": {"model": Failure, "description": "503: the queue is full. 507: the record cannot be written."},
    }
)


def _gives(*kinds: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {kind: {} for kind in kinds}}}}


@router.post(INSPECT, response_model=Answer, openapi_extra={"requestBody": REQUEST_BODY})
async def inspect(request: Request, part: Text = "", lot: Text = "", name: Text = "") -> Response:
    """Judge one picture, sent as the body, or all of a part's, sent as a form. The answer is on disk when it comes.

    A picture that cannot be judged is recorded too: its answer has the verdict ERROR and the status 422.
    """
    station = await _station(request)
    answer = await asyncio.wrap_future(station.submit(await read_inspection(request, name, part, lot)))
    return Response(answer.model_dump_json(), 422 if answer.verdict == ERROR else 200, media_type="application/json")


@router.get("/v1/health", responses={503: {"model": Health, "description": "The record cannot be written."}})
async def health(station: TheStation, response: Response) -> Health:
    """The running model, and the alarms that are on."""
    state = station.health()
    response.status_code = 503 if any(alarm.kind == RECORDING for alarm in state.alarms) else 200
    return state


@router.get("/metrics", **_gives("text/plain"))
async def metrics(station: TheStation) -> Response:
    """For Prometheus."""
    state = station.health()
    text = station.metrics.text(state.model, state.alarms, state.queued, station.pictures.bytes)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/live")
def live(station: TheStation) -> Live:
    """The last answer, the shift's counts and the alarms."""
    with station.database.reading() as connection:
        return Live(
            health=station.health(),
            last=results.last_result(connection),
            shift=station.shift.look(connection),
            to_review=reviews.count_waiting(connection),
        )


@router.get("/v1/results")
def search(station: TheStation, page: Annotated[results.Page, Query()]) -> list[Answer]:
    """Search the record, newest first. A part or a lot must match whole."""
    with station.database.reading() as connection:
        return results.search(connection, page)


@router.get("/v1/results.csv", **_gives("text/csv"))
def export(station: TheStation, wanted: Annotated[results.Search, Query()]) -> Response:
    """The same search as a table, with a row for each picture and the review that stands."""
    headers = {"Content-Disposition": 'attachment; filename="record.csv"'}
    return StreamingResponse(table_text(station.database, wanted), media_type="text/csv", headers=headers)


@router.get("/v1/results/{id}")
def result(station: TheStation, id: Id) -> Answer:
    """An answer, as it was given."""
    with station.database.reading() as connection:
        return results.read_result(connection, id)


@router.get("/v1/images/{id}")
def image(station: TheStation, id: Id) -> ImageDetails:
    """One picture's verdict, and every review of it."""
    with station.database.reading() as connection:
        return reviews.image_details(station.database, connection, id)


@router.get("/v1/images/{id}/picture", **_gives("image/png", "image/jpeg"))
def picture(station: TheStation, id: Id) -> Response:
    """Upright and in 8 bits, for a screen."""
    with station.database.reading() as connection:
        kept = kept_picture(station.database, connection, id)
    content = read_bytes(kept[0]) if kept else dict(station.recent.copy()).get(id)
    if not content:
        raise NotFound(f"the picture of image {id} is not kept")
    pixels = to_display(decode(content, f"image {id}")[0], station.models.running.inspector.settings.white_level)
    if pixels.shape[0] * pixels.shape[1] <= _MOST_LOSSLESS_PIXELS:
        return Response(encode(pixels), media_type="image/png")
    return Response(encode(pixels, ".jpg"), media_type="image/jpeg")


@router.get("/v1/images/{id}/heat", **_gives("image/png"))
def heat_map(station: TheStation, id: Id) -> Response:
    """A small grey map over the whole picture: white is where the model saw most."""
    with station.database.reading() as connection:
        kept = kept_picture(station.database, connection, id)
    if not kept or not kept[1]:
        raise NotFound(f"image {id} has no heat map")
    return Response(kept[1], media_type="image/png")


@router.get("/v1/to-review")
def to_review(station: TheStation) -> Waiting:
    """The kept pictures that have no review."""
    with station.database.reading() as connection:
        return reviews.waiting(connection)


@router.post("/v1/images/{id}/reviews")
def review(station: TheStation, id: Id, decision: Decision) -> Review:
    """Store a person's decision beside the model's answer."""
    return reviews.add_review(station.database, station.models.running.inspector, id, decision)


@router.post("/v1/reviews/{id}/undo")
def undo_review(station: TheStation, id: Id, reviewer: Person) -> ImageDetails:
    """Take a decision back. Both stay on record."""
    return reviews.undo_review(station.database, id, reviewer)


@router.get("/v1/model")
def model(station: TheStation) -> ModelState:
    """The running model, and those that can take its place."""
    models, running = station.models, station.models.running
    return ModelState(
        model=running.identity,
        name=running.name,
        reviews_by=running.inspector.reviews_by,
        classes=reviews.known_classes(station.database, running.inspector),
        calibrated=running.inspector.settings.calibrated,
        previous=models.previous.name if models.previous else None,
        folder=printable(models.folder),
        available=models.available(),
    )


@router.post("/v1/model")
def switch_model(station: TheStation, name: Annotated[str, Body(max_length=255)], person: Person) -> ModelState:
    """Switch to one of the available models. The running one goes on answering until the new one is loaded."""
    station.models.switch(name, person)
    station.show_drift()
    return model(station)


@router.post("/v1/model/undo")
def switch_back(station: TheStation, person: Person) -> ModelState:
    """Go back to the model before the last switch."""
    station.models.undo(person)
    station.show_drift()
    return model(station)


@router.get("/v1/events")
def events(station: TheStation) -> list[Event]:
    """The latest starts, switches and alarms, newest first."""
    with station.database.reading() as connection:
        return latest_events(connection, _EVENTS_LISTED)
