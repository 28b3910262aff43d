"""From reviews to a new model, its comparison with the running one, and the switch."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cwcn
import tpl_quality
from cwcn.cli import main
from cwcn.data.reading import read_dataset
from tests.helpers import TOY, TOY_STEPS, wait_for, words
from tests.station.serving import OLD_EXPORT, OLD_PICTURE, serving
from tpl_quality.cli import main as quality_main


def test_only_standing_reviews_train_and_held_out_ones_compare(good_only_run, line, tmp_path, capsys):
    records, station = read_dataset(line / "test.json").records, tmp_path / "station"
    bad, good = records[:6], records[-10:]
    with serving(good_only_run.folder, station, keep_ok=1) as client:
        with pytest.raises(cwcn.UserError, match="no reviewed pictures"):
            read_dataset(station)
        for record in bad:
            boxes = [{"label": "dent", "box": box.corners} for box in record.boxes]
            client.decide(client.inspect(record.path), "bad", boxes=boxes).raise_for_status()
        for record in good[:5]:
            client.decide(client.inspect(record.path), "good").raise_for_status()
        unreviewed, undone, unusable, no_box, unnamed = (client.inspect(record.path) for record in good[5:])
        client.post(f"/v1/reviews/{client.decide(undone, 'good').json()['id']}/undo", json={"reviewer": "tester"})
        client.decide(unusable, "unusable").raise_for_status()
        client.decide(no_box, "bad").raise_for_status()
        client.decide(unnamed, "bad", boxes=[{"label": "unknown", "box": [1, 1, 9, 9]}]).raise_for_status()
        assert unreviewed["id"] in client.read("to-review")["images"]
        run = cwcn.train(good=line / "good", also=station, out=tmp_path / "second", overrides=TOY)

    trained = [record for record in records if record.facts.digest in run.manifest["training_images"]]
    assert run.classes == ["dent"] and trained == [*bad[:4], bad[5], *good[:4]]
    assert main(["evaluate", str(run.folder), str(station), "--out", str(tmp_path / "scores")]) == 0
    assert f"Running model {cwcn.load(good_only_run.folder).identity}" in capsys.readouterr().out
    metrics = cwcn.evaluate(run.folder, station, against=good_only_run.folder)
    assert (metrics["parts"], metrics["parts_trained_on"]) == (4, 9)
    for side, model in {"running": good_only_run, "new": run}.items():
        passed = [cwcn.load(model.folder).predict(each.path).verdict == "OK" for each in (bad[4], *good[8:])]
        assert metrics["comparison"][side]["bad_passed"]["count"] == sum(passed)
    assert "Bad parts passed as OK" in (tmp_path / "scores/report.html").read_text()


def test_a_grader_learns_a_class_that_was_named_at_the_station(quality_run, parts, tmp_path, capsys):
    station, second = tmp_path / "station", tmp_path / "second"
    with serving(quality_run.folder, station, tpl_quality, keep_ok=1) as client:
        for path in sorted((parts / "new/damaged").iterdir())[:10]:
            client.decide(client.inspect(path), "class", label="crushed").raise_for_status()
        assert client.read("model")["classes"] == ["good", "minor_damaged", "crushed"]
    adding = ["add-class", quality_run.folder, parts / "cube/train", "--also", station, "--out", second]
    assert quality_main([*map(str, adding), *words(TOY_STEPS)]) == 0
    assert "crushed" in tpl_quality.load(second).settings.classes
    assert quality_main(["evaluate", str(second), str(station), "--out", str(tmp_path / "scores")]) == 0
    assert "On 2 reviewed part(s)" in capsys.readouterr().out


def test_switching_drops_no_request_and_can_be_undone(good_only_run, tmp_path):
    shelf = tmp_path / "models"
    shutil.copytree(good_only_run.folder, shelf / "second")
    first, answers, enough = shutil.copy(OLD_EXPORT, shelf / "first.onnx"), [], threading.Event()
    (shelf / "broken.onnx").write_text("no model")

    def keep_asking(client):
        while not enough.is_set():
            answers.append(client.inspect(OLD_PICTURE))

    with serving(first, tmp_path / "station") as client, ThreadPoolExecutor(2) as pool:
        clients, old = [pool.submit(keep_asking, client) for _ in range(2)], client.read("health")["model"]

        def switch(name):
            return client.post("/v1/model", json={"name": name, "person": "tester"})

        try:
            assert [switch(name).status_code for name in ("broken.onnx", "../station", str(OLD_EXPORT))] == [
                422,
                404,
                404,
            ]
            new = switch("second").json()["model"]
            wait_for(lambda: answers and answers[-1]["model"] == new != old)
            first.unlink()
            assert client.post("/v1/model/undo", json={"person": "tester"}).json()["model"] == old
            wait_for(lambda: answers[-1]["model"] == old)
        finally:
            enough.set()
        assert not any(each.exception() for each in clients)
        assert sorted(answer["id"] for answer in answers) == list(range(1, len(answers) + 1))
        switches = [event["message"] for event in client.read("events") if event["kind"] == "model"]
    assert [message.partition(" (")[0] for message in switches] == [
        "tester switched back to first.onnx",
        "tester switched to second",
        "Started with first.onnx",
    ]
