"""Results kept one JSON object a line, so that a long benchmark resumes where it stopped."""

import json
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RESULTS = Path(__file__).parent / "results"


class Records:
    """An append-only file of finished runs."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, **key: Any) -> list[dict[str, Any]]:
        """Return the finished runs whose fields equal ``key``."""
        text = self.path.read_text() if self.path.exists() else ""
        rows = [json.loads(line) for line in text.splitlines() if line]
        return [row for row in rows if all(row.get(k) == v for k, v in key.items())]

    def add(self, **row: Any) -> None:
        """Append a run in one write, so that parallel jobs can share the file."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")


def cpu_seconds() -> float:
    """Processor time used so far by this process and its finished children."""
    return sum(os.times()[:4])


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, np.ndarray]:
    """The result, and the wall and processor seconds that it took."""
    start = np.array([time.perf_counter(), cpu_seconds()])
    return function(*arguments), np.array([time.perf_counter(), cpu_seconds()]) - start


def processor() -> str:
    """The processor's name, for the record."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()
