"""Exported models against their baselines, from file to result at batch 1, and the commands' start-up."""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import torch

import cwcn
import tpl_quality
from cwcn.core.io.images import list_images, read_image, rescale, to_rgb

from .timing import Row, race, speed_up

IMAGES = 20


def _stock_faster_rcnn(classes: int) -> torch.nn.Module:
    """Detectron2's own R50-FPN recipe with 100 proposals. It is untrained, which costs no time: it finds little."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it imports pkg_resources
        from detectron2 import model_zoo
    from detectron2.modeling import build_model

    cfg = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    cfg.merge_from_list(
        ["MODEL.DEVICE", "cpu", "MODEL.RPN.POST_NMS_TOPK_TEST", 100, "MODEL.ROI_HEADS.NUM_CLASSES", classes]
    )
    cfg.MODEL.PIXEL_STD = [57.375, 57.12, 58.395]  # else random weights overflow, and no proposal is left
    return build_model(cfg).eval()


def _start_up(package: str, model: Path, image: Path, scratch: Path) -> list[Row]:
    def command(*arguments: object) -> None:
        subprocess.run([sys.executable, "-m", package, *map(str, arguments)], check=True, capture_output=True)

    predict = partial(command, "predict", model, image, "--out", scratch / package, "--overwrite")
    helping, first = race(partial(command, "--help"), predict, rounds=3)
    return [
        [f"{package}: --help", "", f"{helping:.2f} s", "", "0.3 s"],
        [f"{package}: first result from an export", "", f"{first:.2f} s", "", "1.5 s"],
    ]


def time_detector(run: Path, images: Path, scratch: Path) -> list[Row]:
    exported, paths = cwcn.export(run, out=scratch / "detector.onnx"), list_images(images)
    paths = paths[:: max(1, len(paths) // IMAGES)][:IMAGES]
    detector, eager = cwcn.load(exported), cwcn.load(run)
    stock = _stock_faster_rcnn(len(detector.settings.classes))

    @torch.no_grad()
    def baseline() -> None:
        for path in paths:
            image = to_rgb(rescale(read_image(path), detector.settings.scale), 65535)
            stock([{"image": torch.from_numpy(image).permute(2, 0, 1).contiguous()}])

    rivals = baseline, lambda: list(map(detector.predict, paths)), lambda: list(map(eager.predict, paths))
    slow, fast, from_run = (seconds / len(paths) for seconds in race(*rivals, rounds=3, settle=True))
    return [
        speed_up("Exported detector against Faster R-CNN R50-FPN", slow, fast, "10x"),
        speed_up("The same from its run folder", slow, from_run, ""),
        *_start_up("cwcn", exported, paths[0], scratch),
    ]


def time_classifier(run: Path, images: Path, scratch: Path) -> list[Row]:
    exported, paths = tpl_quality.export(run, out=scratch / "classifier.onnx"), list_images(images)[:IMAGES]
    eager, fast = tpl_quality.load(run), tpl_quality.load(exported)
    seconds = race(lambda: list(map(eager.predict, paths)), lambda: list(map(fast.predict, paths)), settle=True)
    row = speed_up("Exported classifier against eager float32", seconds[0] / len(paths), seconds[1] / len(paths), "2x")
    return [row, *_start_up("tpl_quality", exported, paths[0], scratch)]
