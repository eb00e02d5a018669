"""Runs the `agency` command as a whole process, as a user would."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

AGENCY = Path(sys.executable).with_name("agency")
DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "us-stocks"


class Cost(NamedTuple):
    seconds: float
    peak_mb: int


def data_folder() -> Path:
    folder = Path(os.environ.get("DATA") or DEFAULT_DATA)
    if not folder.is_dir():
        sys.exit("This benchmark needs real history. Name a folder that agency import reads: make bench DATA=FOLDER")
    return folder


def timed(home: Path, *arguments: object) -> Cost:
    """Memory is the sum over the command and its helpers, sampled twenty times a second."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([AGENCY, "--home", home, *map(str, arguments)], stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"agency {arguments[0]} failed")
    return Cost(round(time.perf_counter() - start, 1), peak // 2**20)


def query(home: Path, sql: str) -> Any:
    return json.loads(subprocess.check_output([AGENCY, "--home", home, "sql", sql, "--format", "json"]))
