"""Small settings and inputs that many tests share."""

import csv
import importlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from cwcn.core.engine.trainer import PairTrainer
from cwcn.core.io.images import ImageFacts
from cwcn.core.runtime.picture_check import Picture, measure
from cwcn.data.records import Box, Record
from cwcn.data.synthetic import CLASSES, SCENES
from cwcn.data.writing import write_coco
from cwcn.deploy.findings import Detection, Findings
from cwcn.deploy.settings import DetectorSettings
from cwcn.deploy.verdicts import judge

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data sets are not beside this checkout")

# Networks small enough to train in seconds from random weights, with no download.
TOY = {
    "MODEL.WTCONVNEXT.VARIANT": "toy",
    "MODEL.WTCONVNEXT.PRETRAINED": "",
    "MODEL.BACKBONE.FREEZE_AT": 0,
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.GOOD_PARTS.BACKBONE": "test_vit",
    "MODEL.GOOD_PARTS.PRETRAINED": "",
    "MODEL.GOOD_PARTS.BLOCKS": (1,),
    "MODEL.GOOD_PARTS.PATCHES": 80,
    "MODEL.GOOD_PARTS.CENTRES": 80,
    "MODEL.DEVICE": "cpu",
    "INPUT.SCALE": 0.75,
    "INPUT.CROP_SIZE": 96,
    "SOLVER.IMS_PER_BATCH": 4,
    "SOLVER.MAX_ITER": 4,
}
# The first blocks of the default features, which download once. Random ones cannot tell a defect from noise.
REAL_PATCHES = {
    "MODEL.GOOD_PARTS.BACKBONE": "vit_small_patch14_dinov2.lvd142m",
    "MODEL.GOOD_PARTS.PRETRAINED": "auto",
    "MODEL.GOOD_PARTS.BLOCKS": (2,),
}
TOY_RCNN = TOY | {
    "MODEL.ROI_BOX_HEAD.FC_DIM": 32,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 16,
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 30,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 30,
}
TOY_STEPS = {"MODEL.DEVICE": "cpu", "SOLVER.MAX_ITER": 4, "SOLVER.IMS_PER_BATCH": 8}
TOY_QUALITY = TOY_STEPS | {
    "QUALITY.NETWORK.BACKBONE": "test_resnet",
    "QUALITY.NETWORK.PRETRAINED": "",
    "QUALITY.NETWORK.SIZE": 64,
    "QUALITY.NETWORK.WIDTH": 32,
    "QUALITY.FROZEN": (),
    "SOLVER.BACKBONE_LR_FACTOR": 1.0,
}
TOY_PATCHES = {
    "MODEL.DEVICE": "cpu",
    "QUALITY.PATCHES.BLOCKS": (2,),  # of the default features
    "QUALITY.NETWORK.SIZE": 112,
}


def words(settings):
    """Settings as KEY VALUE arguments."""
    return [str(word) for pair in settings.items() for word in pair]


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def save_image(path, pixels=None, **options):
    """By default a 96x64 image that no other path shares."""
    if pixels is None:
        pixels = np.random.default_rng(list(str(path).encode())).integers(150, 220, (64, 96), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_easy_parts(path, plan, seed):
    """Like the demo's chips, but plain shapes on a plain ground, which a toy network can learn from random weights."""
    rng, records = np.random.default_rng(seed), []
    for number, labels in enumerate(plan):
        pixels, boxes = rng.normal(130, 4, (128, 160, 3)), []
        for label in labels:
            (x, y), (width, height) = rng.integers(5, 75, 2).tolist(), rng.integers(28, 48, 2).tolist()
            pixels[y : y + height, x : x + width] += 90 * np.roll([1, -1, -1], CLASSES.index(label))
            boxes.append(Box(label, x, y, x + width, y + height))
        pixels = (pixels * (1, 0.7, 0.85)[number % 3]).astype(np.uint8)
        image = save_image(path.with_suffix("") / f"synthetic_{number:03d}.png", pixels)
        records.append(Record(image, ImageFacts.of(pixels), boxes, SCENES[number % 3]))
    write_coco(path, records, [])
    return path


def save_text(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        (content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)).encode(encoding)
    )
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def weights_of(run_folder):
    return (Path(run_folder) / "model.safetensors").read_bytes()


def found_in_sharp_picture(boxes, patches=None):
    """Findings in a 100x100 picture that passes the picture check."""
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (25, 25), np.uint8), (100, 100))
    return Findings([Detection(*box) for box in boxes], 100, 100, Picture(measure(texture, 255, 1.0)), patches)


def predicted(*boxes):
    """A prediction with these (label, score, corners), under the default thresholds."""
    settings = DetectorSettings(["a", "b"], 1.0, 0, 1024, 0.005, 0.5, 0.6, 100, False)
    return judge(found_in_sharp_picture(boxes), settings)


def main_of(api):
    return importlib.import_module(f"{api.__name__}.cli").main


def wait_for(condition, seconds=120):
    """Generous, since a busy machine must slow a test down and not fail it."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_command(api, *arguments):
    def hear_signals():  # nohup and a shell's background jobs ignore these, and children inherit that
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    command = [sys.executable, "-m", api.__name__, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_signals)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def interrupt(train, out, at, **options):
    step = PairTrainer.run_step

    def run_step(trainer):
        if trainer.iter == at:
            raise KeyboardInterrupt
        step(trainer)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PairTrainer, "run_step", run_step)
        train(out, **options)
