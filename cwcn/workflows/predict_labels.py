"""The images that the model is least sure of, written as an export to correct and train on."""

import heapq
import shutil
from pathlib import Path
from typing import NamedTuple

from ..core.errors import require, require_choice
from ..core.io.files import fingerprint, read_bytes, read_json, unused_name, write_file, write_json
from ..core.io.frames import Frame
from ..core.io.images import ImageFacts, decode, encode
from ..core.io.sources import TO_LABEL
from ..core.limits import whole
from ..data.records import Box, Record
from ..data.writing import write_coco, write_labelme
from ..deploy.settings import DetectorSettings
from ..deploy.verdicts import Prediction

FORMATS = ("labelme", "coco")
_SPOOL = ".to_label"


class _Kept(NamedTuple):
    doubt: float
    key: str  # names its two files in the spool


class LabellingQueue:
    """Keeps the `count` frames whose score lies nearest the middle of the REVIEW band.

    Each is copied to a spool as it was judged, since its file may be gone or replaced by the end. A watch that was
    killed finds its spool again.
    """

    def __init__(self, out: Path, form: str, count: int, settings: DetectorSettings, watching: bool) -> None:
        require_choice("--labels", form, FORMATS)
        whole(1).check("--label-count", count)
        # Not even with --overwrite: it may hold someone's corrections.
        taken = (out / TO_LABEL).exists() and not watching
        require(not taken, f"{out / TO_LABEL} already exists; move it away, or choose another --out")
        self.out, self.form, self.count, self.settings = out, form, count, settings
        self._spool = out / _SPOOL
        earlier = self._spool.glob("*.json") if watching else ()
        self._kept = sorted(_Kept(read_json(path)["doubt"], path.stem) for path in earlier)

    def offer(self, frame: Frame, prediction: Prediction) -> None:
        doubt = -abs(prediction.score - sum(self.settings.thresholds) / 2)
        entry = _Kept(doubt, fingerprint([frame.name, frame.sha256]))
        if entry in self._kept or (len(self._kept) >= self.count and doubt <= self._kept[0].doubt):
            return
        name = frame.path.name if frame.number is None else f"{frame.path.stem}_{frame.number}.png"
        write_file(self._spool / entry.key, frame.content or encode(frame.require_pixels()))
        write_json(self._spool / f"{entry.key}.json", {"doubt": doubt, "name": name, "boxes": prediction.defects})
        heapq.heappush(self._kept, entry)
        if len(self._kept) > self.count:
            dropped = heapq.heappop(self._kept)
            for suffix in (".json", ""):
                (self._spool / f"{dropped.key}{suffix}").unlink(missing_ok=True)

    def write(self) -> None:
        """The images, numbered so that a labelling tool opens the most uncertain first."""
        folder, records = unused_name(self.out / TO_LABEL), []
        for rank, (_, key) in enumerate(sorted(self._kept, reverse=True), 1):
            entry, content = read_json(self._spool / f"{key}.json"), read_bytes(self._spool / key)
            image = folder / f"{rank:05d}_{entry['name']}"
            write_file(image, content)
            boxes = [Box(label, *corners) for label, _, corners, _ in entry["boxes"]]
            records.append(Record(image, ImageFacts.of(decode(content, image)[0]), boxes))
        if self.form == "labelme":
            for record in records:
                write_labelme(record)
        elif records:
            write_coco(folder / "labels.json", records, self.settings.labels, model_labelled=True)
        shutil.rmtree(self._spool, ignore_errors=True)
