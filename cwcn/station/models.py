"""The running model, and switching it. A request keeps the model that it began with, so none is dropped."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.console import note
from ..core.io.files import absolute
from ..core.io.outputs import MANIFEST
from .database import Database
from .drift import DriftWatch
from .errors import NotFound, Refusal
from .events import add_event, last_model
from .inspector import Inspector, OpenInspector, printable


@dataclass(frozen=True)
class Running:
    path: Path
    inspector: Inspector[Any]
    drift: DriftWatch

    @classmethod
    def of(cls, path: Path, inspector: Inspector[Any]) -> "Running":
        return cls(absolute(path), inspector, DriftWatch(inspector.settings.drift))

    @property
    def identity(self) -> str:
        return self.inspector.predictor.identity

    @property
    def name(self) -> str:
        return printable(self.path.name)


class Models:
    """Only what lies in `folder` can be switched to. `rules`, if given, hold for every model."""

    def __init__(
        self, database: Database, open_inspector: OpenInspector, first: Running, folder: Path, rules: Path | None
    ) -> None:
        self._database, self._open, self.folder, self._rules = database, open_inspector, absolute(folder), rules
        self._turn = threading.Lock()
        if (ran := last_model(database)) and ran["model"] != first.identity:
            note(f"warning: this station last ran model {ran['model']} ({ran['path']}), and now runs {first.identity}")
        self._record(first, f"Started with {first.name}")
        self.running = first
        self.previous: Running | None = None

    def available(self) -> list[str]:
        found = (path for path in self.folder.glob("*") if path.suffix.lower() == ".onnx" or _is_run(path))
        return sorted(path.name for path in found if path.name == printable(path.name))

    def switch(self, name: str, person: str) -> None:
        if name not in self.available():
            raise NotFound(f"{self.folder} holds no run folder or exported file called {name}")
        with self._turn:
            path = self.folder / name
            self._replace(Running.of(path, self._open(path, self._rules)), f"{person} switched to")

    def undo(self, person: str) -> None:
        """The previous model is still in memory, so this works even if its files have gone."""
        with self._turn:
            if self.previous is None:
                raise Refusal(409, "the model has not been switched since the station started")
            self._replace(Running.of(self.previous.path, self.previous.inspector), f"{person} switched back to")

    def _replace(self, new: Running, action: str) -> None:
        self._record(new, f"{action} {new.name}")
        self.previous, self.running = self.running, new

    def _record(self, model: Running, message: str) -> None:
        standard = model.inspector.standard()
        details: dict[str, Any] = {"model": model.identity, "path": str(model.path), "standard": standard}
        details["given_rules"] = standard["rules"] if self._rules else None
        add_event(self._database, "model", f"{message} (model {model.identity}).", details)


def _is_run(path: Path) -> bool:
    try:
        return (path / MANIFEST).is_file()
    except OSError:  # a neighbouring folder may be closed to us
        return False
