"""What the station answers and records. These are also its OpenAPI schemas."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints

Verdict = Literal["OK", "REVIEW", "NG", "ERROR"]
Corners = Annotated[
    list[FiniteFloat], Field(min_length=4, max_length=4, description="x0, y0, x1, y1 in the picture's own pixels")
]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=r"^[^\x00-\x1f\x7f]+$")
]
LONGEST_TEXT = 200  # of a part, a lot or a file's name


class Defect(BaseModel):
    label: str
    score: float
    box: Corners | None = Field(default=None, description="A grader gives none.")
    size_mm: float | None = None


class Judgement(BaseModel):
    """Of one picture."""

    verdict: Verdict
    score: float | None = Field(default=None, description="Higher is worse. There is none for an ERROR.")
    reason: str
    label: str = Field(default="", description="The class of the gravest defect, or a grader's class.")
    defects: list[Defect] = []


class Image(Judgement):
    id: int = 0
    name: str
    sha256: str
    width: int | None = None
    height: int | None = None


class Answer(Judgement):
    """For one picture its own verdict, and for a form of pictures their part's."""

    id: int = 0
    time: str
    model: str = Field(description="Changes with the weights, the thresholds and the rules.")
    part: str
    lot: str
    part_verdict: Verdict = Field(description="Where the rules group pictures into parts: over all that have come.")
    part_reason: str
    images: list[Image]


class Failure(BaseModel):
    verdict: Literal["ERROR"] = "ERROR"
    reason: str


class LabelledBox(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Name
    box: Corners


class Decision(BaseModel):
    """A person's word on one picture."""

    model_config = ConfigDict(extra="forbid")

    reviewer: Name
    decision: Literal["good", "bad", "class", "unusable"] = Field(
        description="good or bad for a detector, class for a grader, unusable where the picture does not show it"
    )
    label: Name | None = Field(default=None, description="With class.")
    boxes: list[LabelledBox] = Field(default=[], max_length=500, description="With bad.")


class Review(Decision):
    id: int
    image: int
    time: str
    undone_by: str | None = None
    undone_time: str | None = None


class ImageDetails(BaseModel):
    image: Image
    result: int
    kept: bool = Field(description="Whether its picture is still there to look at and to review.")
    has_heat: bool
    reviews: list[Review] = Field(description="Oldest first. The last that is not undone stands.")


class Waiting(BaseModel):
    count: int
    images: list[int] = Field(description="The first of them: doubtful ones, then NG, then the sample of OK ones.")


class Alarm(BaseModel):
    kind: str
    message: str
    since: str


class Health(BaseModel):
    status: Literal["ok", "alarm"]
    model: str
    alarms: list[Alarm]
    drift: str = Field(description="What the drift alarm is watching, in words.")
    queued: int


class Shift(BaseModel):
    since: str
    verdicts: dict[str, int] = Field(description="A named part counts once, by its latest verdict.")
    defects: dict[str, int] = Field(description="Findings by class.")


class Live(BaseModel):
    health: Health
    last: Answer | None
    shift: Shift
    to_review: int


class ModelState(BaseModel):
    model: str
    name: str
    reviews_by: Literal["boxes", "class"]
    classes: list[str] = Field(description="The model's own, then those that reviewers have named.")
    calibrated: bool
    previous: str | None = Field(description="What an undo goes back to.")
    folder: str
    available: list[str] = Field(description="The run folders and exported files in that folder.")


class Event(BaseModel):
    time: str
    kind: Literal["model", "alarm", "all clear"]
    message: str
