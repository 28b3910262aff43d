"""Timing rivals in turns, so that a slow moment of the machine hits them alike."""

import statistics
import time
from collections.abc import Callable

Row = list[str]

SETTLING_SECONDS = 0.25  # OpenMP's idle threads spin for 0.2 s, which would slow a rival with threads of its own


def race(*rivals: Callable[[], object], rounds: int = 7, settle: bool = False) -> list[float]:
    """Each rival's median seconds, after one round of warm-up. `settle` is for rivals on different runtimes."""
    seconds: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for record, rival in zip(seconds, rivals, strict=True):
            time.sleep(SETTLING_SECONDS * settle)
            start = time.perf_counter()
            rival()
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in seconds]


def speed_up(measure: str, baseline: float, ours: float, target: str) -> Row:
    return [measure, f"{1000 * baseline:.1f} ms", f"{1000 * ours:.1f} ms", f"{baseline / ours:.2f}x", target]
