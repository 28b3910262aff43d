"""The images that the model is least sure of, written as an export to correct and train on."""

import heapq
from pathlib import Path

from ..core.errors import require, require_choice
from ..core.io.files import read_bytes, write_file
from ..core.io.images import ImageFacts, encode
from ..core.io.sources import Frame, read_frames
from ..data.records import Box, Record
from ..data.writing import write_coco, write_labelme
from ..deploy.detector import DetectorSettings, Prediction

FORMATS = ("labelme", "coco")


class LabellingQueue:
    """Keeps the `count` frames whose best score lies nearest the middle of the REVIEW band."""

    def __init__(self, folder: Path, form: str, count: int, settings: DetectorSettings) -> None:
        require_choice("--labels", form, FORMATS)
        # Not even with --overwrite: it may hold someone's corrections.
        require(not folder.exists(), f"{folder} already exists; move it away, or choose another --out")
        self.folder, self.form, self.count, self.settings = folder, form, count, settings
        self._kept: list[tuple[float, str, Path, int | None, list[Box]]] = []

    def offer(self, frame: Frame, prediction: Prediction) -> None:
        certainty = abs(prediction.score - (self.settings.review_threshold + self.settings.ng_threshold) / 2)
        boxes = [Box(label, *box) for label, _, box in prediction.defects]
        heapq.heappush(self._kept, (-certainty, frame.name, frame.path, frame.number, boxes))
        if len(self._kept) > self.count:
            heapq.heappop(self._kept)

    def write(self) -> None:
        """Copies of the images, numbered so that a labelling tool opens the most uncertain first."""
        records = []
        for rank, (_, _, path, number, boxes) in enumerate(sorted(self._kept, reverse=True), 1):
            if not path.exists():  # a watched file may have been moved on
                continue
            pixels = next(read_frames(path, number or 0)).require_pixels()
            copy = self.folder / (f"{rank:05d}_" + (path.name if number is None else f"{path.stem}_{number}.png"))
            write_file(copy, read_bytes(path) if number is None else encode(pixels))
            records.append(Record(copy, ImageFacts.of(pixels), boxes))
        if self.form == "coco":
            write_coco(self.folder / "labels.json", records, self.settings.classes)
        else:
            for record in records:
                write_labelme(record)
