"""Stations for tests, on real loopback sockets."""

import importlib
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx

import cwcn
from cwcn.core.io.images import encode
from cwcn.station.options import Options
from cwcn.station.server import make_server, open_station
from tests.helpers import ROOT

# The smallest model, which also starts with no torch.
OLD_EXPORT = ROOT / "tests/stored/format1/detection/model.onnx"
OLD_PICTURE = OLD_EXPORT.with_name("synthetic.png")
HOSTILE = "=1+1<img src=x onerror=\"document.title='ran'\">'; DROP TABLE results;-- 划痕"


class Client(httpx.Client):
    def __init__(self, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)

    def inspect(self, picture, **query):
        """`picture` is a file or pixels."""
        content = picture.read_bytes() if hasattr(picture, "read_bytes") else encode(picture)
        return self.post("/v1/inspect", content=content, params=query).raise_for_status().json()

    def read(self, path, **query):
        return self.get(f"/v1/{path}", params=query).raise_for_status().json()

    def decide(self, answer, decision, reviewer="tester", **more):
        body = {"reviewer": reviewer, "decision": decision, **more}
        return self.post(f"/v1/images/{answer['images'][0]['id']}/reviews", json=body)

    def alarms(self):
        return [alarm["kind"] for alarm in self.get("/v1/health").json()["alarms"]]


@contextmanager
def serving(model, out, api=cwcn, rules=None, **options):
    """On a thread of this process. The client has the `station` itself too."""
    open_inspector = importlib.import_module(f"{api.__name__}.inspector").open_inspector
    with (
        open_station(open_inspector, model, rules, Options(out, **{"token": ""} | options)) as station,
        socket.create_server(("127.0.0.1", 0)) as listener,
        Client(listener.getsockname()[1]) as client,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server, client.station = make_server(station), station
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving_as_command(out):
    """With torch out of reach. The client has the `process` too."""
    program = "import sys; sys.modules.update(torch=None, detectron2=None); from cwcn.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "serve", OLD_EXPORT, "--out", out, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            ports = (found[1] for line in process.stdout if (found := re.search(r"127\.0\.0\.1:(\d+)/", line)))
            with Client(next(ports, None) or sys.exit(process.stderr.read())) as client:
                client.process = process
                yield client
        finally:
            process.kill()
