"""With this folder on PYTHONPATH, each Python process shifts the product's clock by the seconds in a file."""

import os
import sys
from datetime import UTC, datetime, timedelta
from importlib.machinery import PathFinder
from pathlib import Path


def shifted_now():
    return datetime.now(UTC) + timedelta(seconds=float(Path(os.environ["CLOCK_SHIFT_FILE"]).read_text()))


class _ShiftOnImport:
    """Importing the clock here would slow down every process that never reads it."""

    def find_spec(self, name, path, _=None):
        if name != "resources.runtime.clock":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_shift(module):
            load(module)
            module.now = shifted_now

        spec.loader.exec_module = load_and_shift
        return spec


sys.meta_path.insert(0, _ShiftOnImport())
