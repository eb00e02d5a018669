"""Runs the `agency` command as a whole process, as a user would."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

AGENCY = Path(sys.executable).with_name("agency")
DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "us-stocks"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: int


def data_folder() -> Path:
    folder = Path(os.environ.get("DATA") or DEFAULT_DATA)
    if not folder.is_dir():
        sys.exit("This benchmark needs real history. Name a folder that agency import reads: make bench DATA=FOLDER")
    return folder


def run(*command: object, output: IO[str] = sys.stderr) -> Cost:
    """Processor time and memory are sums over the process and its helpers. Memory is sampled ten times a second."""
    start, peak, before = time.perf_counter(), 0, os.times()
    process = subprocess.Popen(list(map(str, command)), stdout=output)
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (watched, *watched.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    seconds, after = time.perf_counter() - start, os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(round(seconds, 1), round(cpu_seconds, 1), peak // 2**20)


def timed(home: Path, *arguments: object) -> Cost:
    return run(AGENCY, "--home", home, *arguments)


def query(home: Path, sql: str) -> Any:
    return json.loads(subprocess.check_output([AGENCY, "--home", home, "sql", sql, "--format", "json"]))
