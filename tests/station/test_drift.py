"""The drift alarm, on synthetic parts."""

import itertools

import cv2
import numpy as np
import pytest

import tpl_quality
from cwcn.core.io.images import read_image
from cwcn.core.novelty.drift_reference import FEATURES, LIGHT, store_reference
from cwcn.station.drift import WINDOW, DriftWatch
from tests.station.serving import OLD_EXPORT, OLD_PICTURE, serving

CHANGES = {"light": lambda pixels: pixels // 2, "focus": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3)}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_raises_the_alarm_everywhere_and_it_clears_by_itself(kind, good_only_run, line, tmp_path):
    good = [read_image(path) for path in sorted((line / "test").iterdir())[-30:]]
    stream = itertools.cycle(good)
    with serving(good_only_run.folder, tmp_path) as client:

        def alarms_after(change):
            for pixels in itertools.islice(stream, 50):
                client.inspect(change(pixels))
            return client.alarms()

        assert alarms_after(np.asarray) == []
        assert kind in alarms_after(CHANGES[kind]) and client.read("live")["health"]["status"] == "alarm"
        assert f'cwcn_alarm{{kind="{kind}"}} 1.0' in client.get("/metrics").text
        assert alarms_after(np.asarray) == []
        assert {"alarm", "all clear"} <= {event["kind"] for event in client.read("events")}


def test_a_grader_takes_one_class_alone_for_no_drift_and_notices_half_the_light(quality_run, parts, tmp_path):
    good = [read_image(path) for path in sorted((parts / "hemisphere/test/good").iterdir())] * 2
    with serving(quality_run.folder, tmp_path, tpl_quality) as client:
        for pixels in good:
            client.inspect(pixels)
        assert client.alarms() == []
        for pixels in good:
            client.inspect(pixels // 2)
        assert "light" in client.alarms()


def objects_to(aspect, known, groups, batch):
    watch = DriftWatch(store_reference([{aspect: values} for values in known], groups))
    for values in batch:
        watch.add({aspect: values}, "")
    return bool(watch.objections[aspect])


def test_any_one_of_the_training_scenes_is_no_drift_and_nor_is_a_slight_change():
    rng = np.random.default_rng(0)
    known, scenes = np.log([[60.0], [180.0]] * 20) + rng.normal(0, 0.01, (40, 1)), ["dim", "bright"] * 20
    for light, expected in {60: False, 180: False, 55: False, 30: True, 250: True}.items():
        assert objects_to(LIGHT, known, scenes, np.log([[light]] * WINDOW)) == expected, light


def test_other_features_are_drift():
    rng = np.random.default_rng(0)
    known, batch = rng.normal(size=(60, 16)), rng.normal(size=(WINDOW, 16))
    assert not objects_to(FEATURES, known, [""] * 60, batch)
    assert objects_to(FEATURES, known, [""] * 60, batch + 3)


def test_a_model_of_format_1_says_that_it_has_no_reference_and_still_notices_black_pictures(tmp_path):
    with serving(OLD_EXPORT, tmp_path) as client:
        assert "stores nothing of its training pictures" in client.read("health")["drift"]
        for _ in range(10):
            client.inspect(read_image(OLD_PICTURE) * 0)
        assert client.alarms() == ["pictures"]
