"""Nothing that was answered is lost, and nothing on record changes."""

import json
import resource
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import numpy as np
import pytest

import cwcn
import tpl_quality
from cwcn.data.reading import read_dataset
from tests.helpers import ROOT, wait_for
from tests.station.serving import OLD_EXPORT, OLD_PICTURE, serving, serving_as_command

STORED = ROOT / "tests/stored/station1"


def test_no_answer_is_missing_after_a_kill_under_load(tmp_path):
    answers = []

    def keep_asking(client):
        with suppress(httpx.TransportError):
            while True:
                answers.append(client.inspect(OLD_PICTURE))

    with serving_as_command(tmp_path) as client, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_asking, client) for _ in range(4)]
        try:
            wait_for(lambda: len(answers) > 60)
        finally:
            client.process.kill()
    assert not any(each.exception() for each in clients)
    with serving(OLD_EXPORT, tmp_path) as client:
        assert all(client.read(f"results/{answer['id']}") == answer for answer in answers)
        assert client.inspect(OLD_PICTURE)["id"] > len(answers)


@pytest.mark.parametrize("most_bytes", [1000, 400_000], ids=["no room for a picture", "no room in the database"])
def test_with_no_room_it_gives_errors_and_then_recovers(most_bytes, tmp_path):
    with serving_as_command(tmp_path) as client:
        _, unlimited = resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (most_bytes, unlimited))
        responses = [client.post("/v1/inspect", content=OLD_PICTURE.read_bytes()) for _ in range(20)]
        assert (responses[-1].status_code, responses[-1].json()["verdict"]) == (507, "ERROR")
        assert client.get("/v1/health").status_code == 503 and "record" in client.alarms()
        resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        answers = [response.json() for response in responses if response.is_success] + [client.inspect(OLD_PICTURE)]
        assert client.read("results")[::-1] == answers and "record" not in client.alarms()
        client.process.terminate()
        assert client.process.wait() == 0 and "Traceback" not in client.process.stderr.read()
    assert len(list(tmp_path.glob("pictures/*/*"))) <= len(answers)


def test_a_deleted_record_gives_no_verdicts(tmp_path):
    with serving(OLD_EXPORT, tmp_path) as client:
        (tmp_path / "record.sqlite").unlink()
        assert client.post("/v1/inspect", content=OLD_PICTURE.read_bytes()).status_code == 507


def test_the_cap_deletes_the_oldest_pictures_and_never_a_reviewed_one(tmp_path):
    with serving(OLD_EXPORT, tmp_path, keep_ok=1, keep_gb=3.5 * OLD_PICTURE.stat().st_size / 1e9) as client:
        answers = [client.inspect(OLD_PICTURE)]
        client.decide(answers[0], "good").raise_for_status()
        answers += [client.inspect(OLD_PICTURE) for _ in range(4)]
        assert [client.read(f"images/{each['id']}")["kept"] for each in answers] == [True, False, False, True, True]
        assert [client.decide(each, "good").status_code for each in answers[2:]] == [409, 200, 200]
        client.inspect(OLD_PICTURE)
        assert client.alarms() == ["storage"]
    assert [path.stem.lstrip("0") for path in sorted(tmp_path.glob("pictures/*/*"))] == ["1", "4", "5"]


def test_the_queue_has_doubtful_pictures_first_and_a_sample_of_the_good(good_only_run, line, tmp_path):
    with serving(good_only_run.folder, tmp_path, keep_ok=10) as client:
        verdicts = [client.inspect(path)["verdict"] for path in sorted((line / "test").iterdir())]
        queue = [verdicts[image - 1] for image in client.read("to-review")["images"]]
    sample = ["OK"] * -(-verdicts.count("OK") // 10)
    assert queue == ["REVIEW"] * verdicts.count("REVIEW") + ["NG"] * verdicts.count("NG") + sample


def test_reviews_and_undoings_lie_beside_the_answer_and_nothing_can_be_changed(tmp_path):
    with serving(OLD_EXPORT, tmp_path, keep_ok=1) as client:
        answer = client.inspect(OLD_PICTURE)
        good = client.decide(answer, "good").json()
        bad = client.decide(answer, "bad", boxes=[{"label": "SCRATCH", "box": [-5, 2, 30, 40]}]).json()
        assert bad["boxes"] == [{"label": "scratch", "box": [0, 2, 30, 40]}]
        for review, waiting in [(bad, []), (good, [1])]:
            details = client.post(f"/v1/reviews/{review['id']}/undo", json={"reviewer": "another"}).json()
            assert client.read("to-review")["images"] == waiting
        assert [(each["decision"], each["undone_by"]) for each in details["reviews"]] == [
            ("good", "another"),
            ("bad", "another"),
        ]
        assert client.read("results/1") == answer
        refused = [
            client.decide(answer, "good", " "),
            client.decide(answer, "class", label="scratch"),
            client.decide(answer, "good", boxes=bad["boxes"]),
            client.decide(answer, "bad", boxes=[{"label": "a", "box": [900, 900, 999, 999]}]),
        ]
        assert [response.status_code for response in refused] == [422] * 4
    with closing(sqlite3.connect(tmp_path / "record.sqlite")) as connection:
        for table in ("results", "images", "reviews", "undoings", "events"):
            for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET rowid = rowid"):
                with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                    connection.execute(statement)


def test_a_stored_record_of_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "station")
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    (record,) = read_dataset(folder).records
    assert (record.part, [box.label for box in record.boxes]) == ("synthetic 1", ["dent"])
    with serving(OLD_EXPORT, folder) as client:
        assert client.read("results") == expected["results"]
        assert [client.read(f"images/{each['image']['id']}") for each in expected["images"]] == expected["images"]
        assert client.read("events")[1:] == expected["events"]
        assert client.read("to-review") == expected["to-review"]
        assert all(client.get(f"/v1/images/1/{what}").is_success for what in ("picture", "heat"))
        assert client.inspect(np.zeros((64, 64), np.uint8))["id"] == len(expected["results"]) + 1


def test_other_folders_are_refused_in_words(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "station")
    with pytest.raises(cwcn.UserError, match="record of a `cwcn` station"):
        tpl_quality.serve(ROOT / "tests/stored/format1/quality/model.onnx", out=folder, port=0)
    with serving(OLD_EXPORT, folder), pytest.raises(cwcn.UserError, match="another process"):
        cwcn.serve(OLD_EXPORT, out=folder, port=0)
    with closing(sqlite3.connect(folder / "record.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(cwcn.UserError, match="upgrade cwcn"):
        cwcn.serve(OLD_EXPORT, out=folder, port=0)
    (folder / "record.sqlite").write_text("something else, of some length")
    with pytest.raises(cwcn.UserError, match="cannot open the record"):
        cwcn.serve(OLD_EXPORT, out=folder, port=0)
