"""The station's Prometheus metrics."""

from collections.abc import Iterable
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, generate_latest

from .alarms import KINDS
from .answers import Alarm, Verdict


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.answers = Counter("cwcn_answers", "Recorded answers", ["verdict"], registry=registry)
        self.refusals = Counter("cwcn_refusals", "Requests that got no answer", ["status"], registry=registry)
        self.seconds = Histogram("cwcn_answer_seconds", "From a whole request to its record", registry=registry)
        self._alarm = Gauge("cwcn_alarm", "1 while the alarm is on", ["kind"], registry=registry)
        self._queued = Gauge("cwcn_queued", "Requests that wait for a verdict", registry=registry)
        self._kept = Gauge("cwcn_picture_bytes", "The size of the kept pictures", registry=registry)
        self._model = Info("cwcn_model", "The running model", registry=registry)
        for verdict in get_args(Verdict):
            self.answers.labels(verdict)

    def text(self, model: str, alarms: Iterable[Alarm], queued: int, picture_bytes: int) -> bytes:
        raised = {alarm.kind for alarm in alarms}
        for kind in KINDS:
            self._alarm.labels(kind).set(kind in raised)
        self._queued.set(queued)
        self._kept.set(picture_bytes)
        self._model.info({"model": model})
        return generate_latest(self._registry)
