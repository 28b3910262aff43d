"""The station answers as `predict` does, and its record says the same."""

import csv
import hashlib
import io
import shutil
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pytest

import cwcn
import tpl_quality
from cwcn.station.shift import shift_start
from tests.helpers import read_csv, save_text, wait_for
from tests.station.serving import HOSTILE, OLD_EXPORT, OLD_PICTURE, serving

BLACK = np.zeros((128, 160), np.uint8)


def test_a_detector_answers_as_predict_does_and_the_record_repeats_it(good_only_run, line, tmp_path):
    cwcn.predict(good_only_run.folder, line / "test", out=tmp_path / "predicted")
    rows = read_csv(tmp_path / "predicted/verdicts.csv")
    assert {"OK", "NG"} <= {row["verdict"] for row in rows}
    with serving(good_only_run.folder, tmp_path / "station") as client:
        for row in rows:
            answer = client.inspect(line / row["file"], part="p", lot="l")
            assert [str(answer[key]) for key in ("verdict", "score", "reason", "label", "model")] == [
                row[key] for key in ("verdict", "score", "reason", "label", "model")
            ]
            assert (len(answer["defects"]), answer["images"][0]["sha256"]) == (int(row["defects"]), row["sha256"])
            assert client.read(f"results/{answer['id']}") == answer


def test_a_grader_answers_as_predict_does(quality_run, parts, tmp_path):
    tpl_quality.predict(quality_run.folder, parts / "cube/train", out=tmp_path / "predicted")
    with serving(quality_run.folder, tmp_path / "station", tpl_quality, keep_ok=1) as client:
        for row in read_csv(tmp_path / "predicted/predictions.csv"):
            answer = client.inspect(parts / row["file"])
            assert all(answer[key] == row[key] for key in ("verdict", "reason", "label", "model"))
        assert client.get(f"/v1/images/{answer['id']}/heat").headers["content-type"] == "image/png"
        assert "light, focus, features" in client.read("health")["drift"]


@pytest.fixture
def views(good_only_run, line, tmp_path):
    """Rules for parts of two photographs, and parts that are good, bad, short of one, and with a broken one."""
    detector, folder = cwcn.load(good_only_run.folder), tmp_path / "views"
    by_verdict = defaultdict(list)  # each is used once: one picture sent twice is one view
    for path in sorted((line / "test").iterdir()):
        by_verdict[detector.predict(path).verdict].append(path)
    folder.mkdir()
    for part, verdicts in {"good": ["OK", "OK"], "bad": ["NG", "OK"], "short": ["OK"], "broken": ["OK"]}.items():
        for number, verdict in enumerate(verdicts):
            shutil.copy(by_verdict[verdict].pop(), folder / f"{part}_view{number}.png")
    save_text(folder / "broken_view1.png", "no picture")
    return folder, save_text(tmp_path / "rules.yaml", "part: '(.+)_view\\d'\nphotographs: 2")


def test_a_parts_pictures_get_the_verdict_of_parts_csv_together_or_one_by_one(good_only_run, views, tmp_path):
    folder, rules = views
    cwcn.predict(good_only_run.folder, folder, rules=rules, out=tmp_path / "predicted")
    rows = read_csv(tmp_path / "predicted/parts.csv")
    assert sorted(row["verdict"] for row in rows) == ["ERROR", "NG", "OK", "REVIEW"]
    with serving(good_only_run.folder, tmp_path / "station", rules=rules) as client:
        for row in rows:
            paths = sorted(folder.glob(f"{row['part']}_*"))
            whole = client.post("/v1/inspect", files=[("images", (p.name, p.read_bytes())) for p in paths]).json()
            assert [str(whole[key]) for key in ("part", "verdict", "score")] == [
                row[key] for key in ("part", "verdict", "score")
            ]
            assert client.read(f"results/{whole['id']}") == whole
            singles = [
                client.post("/v1/inspect", content=p.read_bytes(), params={"name": p.name, "lot": "b"}).json()
                for p in paths
            ]
            assert singles[0]["part_verdict"] != "OK" and singles[-1]["part_verdict"] == row["verdict"]
        assert client.read("live")["shift"]["verdicts"] == {row["verdict"]: 2 for row in rows}
        two_parts = [("images", (p.name, p.read_bytes())) for p in folder.glob("*_view0.png")]
        assert client.post("/v1/inspect", files=two_parts).status_code == 422


def test_what_is_no_picture_is_an_error_on_record(tmp_path):
    with serving(OLD_EXPORT, tmp_path) as client:
        for content in (b"", b"words", OLD_PICTURE.read_bytes()[:300]):
            response = client.post("/v1/inspect", content=content)
            assert (response.status_code, response.json()["verdict"]) == (422, "ERROR")
            assert client.read(f"results/{response.json()['id']}") == response.json()
        assert client.inspect(BLACK)["verdict"] != "OK"
        as_text = client.post("/v1/inspect", files={"a": OLD_PICTURE.read_bytes()}, data={"b": "second.png"})
        assert (as_text.status_code, client.get("/v1/results/99").status_code) == (422, 404)


def test_a_watched_folder_feeds_the_record_once_over_restarts(tmp_path):
    camera = tmp_path / "camera"
    camera.mkdir()
    for count, name in enumerate(["first.png", "second.png"], 1):
        with serving(OLD_EXPORT, tmp_path / "station", watch=camera) as client:
            shutil.copy(OLD_PICTURE, camera / name)
            wait_for(lambda name=name: name in client.get("/v1/results").text)
            assert len(client.read("results")) == count
    with serving(OLD_EXPORT, tmp_path / "station", watch=camera) as client:
        shutil.rmtree(camera)
        wait_for(lambda: client.alarms() == ["watch"])
    with pytest.raises(cwcn.UserError, match="its own pictures"):
        cwcn.serve(OLD_EXPORT, out=tmp_path / "station", watch=tmp_path, port=0)


def test_search_and_export_keep_names_as_text(tmp_path):
    with serving(OLD_EXPORT, tmp_path) as client:
        first = client.inspect(OLD_PICTURE, part=HOSTILE, lot="a", name=HOSTILE)
        second, third = client.inspect(OLD_PICTURE, part="x", lot="a"), client.post("/v1/inspect?lot=b").json()
        client.decide(first, "bad", HOSTILE, boxes=[{"label": HOSTILE, "box": [1, 1, 9, 9]}]).raise_for_status()
        later = (datetime.fromisoformat(third["time"]) + timedelta(seconds=1)).isoformat()
        for query, expected in [
            ({}, [third, second, first]),
            ({"part": HOSTILE}, [first]),
            ({"lot": "a", "until": later}, [second, first]),
            ({"verdict": "ERROR"}, [third]),
            ({"lot": "a", "verdict": "ERROR"}, []),
            ({"since": second["time"]}, [third, second]),
            ({"since": later}, []),
            ({"before": third["id"], "limit": 1}, [second]),
        ]:
            assert client.read("results", **query) == expected
        rows = list(csv.DictReader(io.StringIO(client.get("/v1/results.csv?lot=a").content.decode("utf-8-sig"))))
    assert [row["review"] for row in rows] == ["", "bad"]
    assert rows[1]["part"] == rows[1]["name"] == rows[1]["reviewer"] == f"'{HOSTILE}"
    assert rows[1]["sha256"] == hashlib.sha256(OLD_PICTURE.read_bytes()).hexdigest()


def test_a_night_shift_began_the_day_before():
    assert shift_start([6, 14, 22], datetime(2026, 3, 1, 2)) == datetime(2026, 2, 28, 22)
    assert shift_start([6, 14, 22], datetime(2026, 3, 1, 14)) == datetime(2026, 3, 1, 14)
