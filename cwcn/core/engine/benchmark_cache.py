"""A benchmark's folder. Each finished run in it is kept, so that a benchmark can be stopped, continued and widened."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..io.files import PathLike, fingerprint, write_json
from ..io.outputs import Output, claim_folder, write_files
from ..reporting.report import REPORT, REPORT_OUTPUT, Report
from ..runs.folder import Run
from .job import TrainingJob

SUMMARY = "benchmark.json"
_SUMMARY_OUTPUT = Output(SUMMARY, rb'"seeds": \[')


class BenchmarkCache:
    def __init__(self, out: PathLike, tables: str) -> None:
        """`tables` names the Markdown file of results."""
        self.folder = claim_folder(
            out, [_SUMMARY_OUTPUT, REPORT_OUTPUT, Output(tables)], (Path(out) / SUMMARY).exists()
        )
        self._tables = tables

    def run(self, names: Sequence[str], seed: int, make_job: Callable[[dict[str, Any]], TrainingJob[Any, Any]]) -> Run:
        """The run below runs/NAMES..., trained now unless it has finished. `make_job` gets its seed and its folder."""
        place = self.folder.joinpath("runs", *map(_folder_name, names))
        return make_job({"SEED": seed, "OUTPUT_DIR": place}).run(resume=True)

    def write_summary(self, results: Any) -> None:
        write_json(self.folder / SUMMARY, results)

    def write_report(self, tables: str, report: Report) -> None:
        write_files(self.folder, {self._tables: tables, REPORT: report.html()})


def _folder_name(name: str) -> str:
    """A name may hold any character, so one that has to be changed gains a digest."""
    plain = re.sub(r"[^\w.+-]+", "_", name)
    return plain if plain == name else f"{plain}_{fingerprint(name)[:6]}"
