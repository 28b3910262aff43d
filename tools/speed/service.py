"""The station against the library that it calls: its throughput, its memory, and searching a long record."""

import http.client
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil

import cwcn
from cwcn.core.errors import require
from cwcn.core.grouping import spread_evenly
from cwcn.core.io.images import list_images
from cwcn.deploy.settings import TASK
from cwcn.station.database import Database

from .timing import Row, race

CLIENTS, IMAGES_A_ROUND, MEMORY_REQUESTS, RECORDS = 4, 100, 20_000, 1_000_000
_FIRST_SECOND = 1_700_000_000  # of the synthetic record, which has a result a second


@dataclass(frozen=True)
class Served:
    process: psutil.Process
    port: int

    def ask(self, path: str, bodies: Sequence[bytes | None] = (None,)) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            for body in bodies:
                connection.request("POST" if body else "GET", path, body)
                response = connection.getresponse()
                text = response.read()
                require(response.status == 200, f"the station answered {response.status}: {text[:200]!r}")

    def inspect(self, files: Sequence[bytes]) -> None:
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(partial(self.ask, "/v1/inspect"), (files[client::CLIENTS] for client in range(CLIENTS))))


@contextmanager
def serving(model: Path, out: Path) -> Iterator[Served]:
    command = [sys.executable, "-m", "cwcn", "serve", str(model), "--out", str(out), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = next((found[1] for line in process.stdout or () if (found := re.search(r":(\d+)/ ", line))), 0)
            require(port, "the station did not start")
            yield Served(psutil.Process(process.pid), int(port))
        finally:
            process.terminate()


def exported(model: Path, scratch: Path) -> Path:
    return model if model.is_file() else cwcn.export(model, out=scratch / "served.onnx", overwrite=True)


def _paths(images: Path) -> list[Path]:
    return (spread_evenly(list_images(images), IMAGES_A_ROUND) * IMAGES_A_ROUND)[:IMAGES_A_ROUND]


def time_service(model: Path, images: Path, scratch: Path) -> list[Row]:
    """The clients run on this machine too, and the station records as it does by default."""
    paths, detector, own = _paths(images), cwcn.load(model), psutil.Process()
    files = [path.read_bytes() for path in paths]
    with serving(model, scratch / "service") as served:
        rivals = [lambda: list(map(detector.predict, paths)), lambda: served.inspect(files)]
        library, service = (len(paths) / seconds for seconds in race(*rivals, rounds=3, settle=True))
        used = []
        for process, rival in zip((own, served.process), rivals, strict=True):
            before = sum(process.cpu_times()[:2])
            rival()
            used.append(1000 * (sum(process.cpu_times()[:2]) - before) / len(paths))
    title = f"Station with {CLIENTS} clients against the library, images a second"
    return [
        [title, f"{library:.1f}", f"{service:.1f}", f"{service / library:.0%}", "85%"],
        ["The same, CPU time an image", f"{used[0]:.1f} ms", f"{used[1]:.1f} ms", f"{used[1] - used[0]:+.1f} ms", ""],
    ]


def measure_memory(model: Path, images: Path, scratch: Path) -> list[Row]:
    files, sizes = [path.read_bytes() for path in _paths(images)], []
    with serving(model, scratch / "memory") as served:
        for _ in range(MEMORY_REQUESTS // len(files)):
            served.inspect(files)
            sizes.append(served.process.memory_info().rss / 1e6)
    tenths = sizes[len(sizes) // 10 - 1 :: len(sizes) // 10]
    title = f"Station's memory after each {MEMORY_REQUESTS // 10:,} of {MEMORY_REQUESTS:,} requests, MB"
    return [[title, "", " ".join(f"{size:.0f}" for size in tenths), f"{tenths[-1] - tenths[0]:+.0f} MB", "flat"]]


def time_history(model: Path, scratch: Path) -> list[Row]:
    folder = scratch / "history"
    _write_synthetic_record(folder)
    middle = datetime.fromtimestamp(_FIRST_SECOND + RECORDS // 2, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    searches = ["", "part=part7", "part=none", "lot=small3", "verdict=NG", "verdict=ERROR", f"until={middle}"]
    searches += [
        "lot=large&verdict=ERROR",
        "lot=small3&verdict=OK",
        f"lot=large&verdict=NG&since={middle}",
        "before=99",
    ]
    with serving(model, folder) as served:
        seconds = race(*(partial(served.ask, f"/v1/results?{search}") for search in searches), rounds=3)
    slowest, search = max(zip(seconds, searches, strict=True))
    title = f"Slowest of {len(searches)} searches in {RECORDS:,} synthetic records ({search})"
    return [[title, "", f"{1000 * slowest:.0f} ms", "", "200 ms"]]


def _write_synthetic_record(folder: Path) -> None:
    """Half of it is one lot, in which a verdict that never occurs is the hardest thing to look for."""
    folder.mkdir()
    with closing(Database(folder, TASK, writable=True)) as database, database.writing() as connection:
        connection.execute(
            f"""WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {RECORDS})
            INSERT INTO results SELECT n, ({_FIRST_SECOND} + n) * 1000,
                strftime('%Y-%m-%dT%H:%M:%S+00:00', {_FIRST_SECOND} + n, 'unixepoch'), 'synthetic', 'part' || n,
                iif(n % 2, 'large', 'small' || (n / 2000)), iif(n % 51, 'OK', 'NG'), 0.5, '', '', 'OK', ''
            FROM numbers"""
        )
        connection.execute(
            """INSERT INTO images
            SELECT id, id, part || '.png', hex(randomblob(32)), 640, 480, verdict, score, '', '', '[]' FROM results"""
        )
