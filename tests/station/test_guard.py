"""Who may ask, how much they may send, and that no request is a server error."""

import http.client
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cwcn.cli import main
from tests.helpers import run_python, wait_for
from tests.station.serving import OLD_EXPORT, OLD_PICTURE, serving

TOKEN = "a-token-for-this-test"


def test_another_address_needs_a_token_and_a_taken_port_is_said(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("CWCN_TOKEN", raising=False)
    command = ["serve", str(OLD_EXPORT), "--out", str(tmp_path / "second")]
    assert main([*command, "--host", "0.0.0.0"]) == 2 and "CWCN_TOKEN" in capsys.readouterr().err
    with serving(OLD_EXPORT, tmp_path / "first") as client:
        assert main([*command, "--port", str(client.base_url.port)]) == 2
    assert "another --port" in capsys.readouterr().err
    monkeypatch.setenv("CWCN_TOKEN", "short")
    assert main(command) == 2 and "at least 16" in capsys.readouterr().err
    assert not (tmp_path / "second").exists()


def test_a_token_guards_all_but_the_empty_page(tmp_path):
    with serving(OLD_EXPORT, tmp_path, token=TOKEN) as client:
        assert client.get("/").is_success and client.get("/page/main.js").is_success
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
            for path in ("/v1/health", "/v1/results", "/metrics", "/openapi.json"):
                assert client.get(path, headers=headers).status_code == 401
            assert client.post("/v1/inspect", headers=headers).status_code == 401
        client.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "station.example"})
        assert client.inspect(OLD_PICTURE)["id"] == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
    ],
)
def test_a_page_of_another_site_reads_and_changes_nothing(headers, tmp_path):
    with serving(OLD_EXPORT, tmp_path) as client:
        assert client.post("/v1/inspect", content=OLD_PICTURE.read_bytes(), headers=headers).status_code == 403
        assert client.get("/v1/results", headers=headers).status_code == 403
        assert client.read("results") == []
        assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]


def test_a_large_body_is_refused_before_it_is_sent(tmp_path):
    with serving(OLD_EXPORT, tmp_path, max_body_mb=0.1) as client:
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
            connection.request("POST", "/v1/inspect", headers={"Content-Length": "100001"})
            assert connection.getresponse().status == 413
        chunked = client.post("/v1/inspect", content=iter([bytes(60_000)] * 2))
        assert (chunked.status_code, chunked.json()["verdict"]) == (413, "ERROR") and "0.1 MB" in chunked.text


def test_a_full_queue_refuses_while_the_model_is_busy(tmp_path, monkeypatch):
    with serving(OLD_EXPORT, tmp_path, queue=2) as client, ThreadPoolExecutor(2) as pool:
        inspector, go_on = client.station.models.running.inspector, threading.Event()
        look_at = inspector.look_at
        monkeypatch.setattr(inspector, "look_at", lambda *given: go_on.wait(60) and look_at(*given))
        held = [pool.submit(client.inspect, OLD_PICTURE) for _ in range(2)]
        wait_for(lambda: client.read("health")["queued"] == 2)
        refused = client.post("/v1/inspect", content=OLD_PICTURE.read_bytes())
        go_on.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert sorted(each.result()["id"] for each in held) == [1, 2]
        assert 'cwcn_refusals_total{status="503"} 1.0' in client.get("/metrics").text


def test_schemathesis_finds_no_server_error(tmp_path):
    with serving(OLD_EXPORT, tmp_path / "station", keep_ok=1, models=tmp_path) as client:
        client.inspect(OLD_PICTURE)
        arguments = ["run", client.base_url.join("/openapi.json"), "--phases", "coverage,fuzzing", "--seed", 0]
        arguments += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", 15]
        program, environment = (
            "from schemathesis.cli import schemathesis; schemathesis()",
            os.environ | {"NO_PROXY": "*"},
        )
        result = run_python("-c", program, *arguments, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stdout + result.stderr
        assert len(client.read("results")) > 5
