"""Seeded damage to tables, JSON, YAML and archives. AGENCY_FUZZ_SCALE multiplies the number of tries."""

import copy
import csv
import io
import os
import random
import re
import traceback
import zipfile
from pathlib import Path

import pytest

SCALE = int(os.environ.get("AGENCY_FUZZ_SCALE") or 1)
NUMBERS = ["0", "-1", "nan", "inf", "-inf", "1e999", "1e300", "1e-320", "1e17", "9" * 30, "9" * 400, "0.5", "1_0"]
DATES = ["0001-01-01", "9999-12-31", "1900-01-01", "2199-12-31", "2024-02-30", "99999", "0001-01-01T00:00:00+23:59"]
TIMES = ["2024-03-10 02:30", "2024-11-03 01:30 ET", "2024-01-02 10:00 +9999", "08:30+01:00", "25:61", "1:0", "0:0"]
ODD = [
    "",
    " ",
    "-",
    "null",
    "true",
    "\0",
    '"',
    "a\nb",
    "\u0663",
    "\u00b2",
    "\u00df",
    "TOTAL",
    "=1+1",
    "x" * 300,
    "[",
    "$",
]
TEXTS = [*NUMBERS, *DATES, *TIMES, *ODD, "1,5", "1.234,5", "(5)", "5%", "01/02/2024", "https://[", "a b c d e f g h i"]
VALUES = [None, True, False, 0, -1, 0.5, 10**30, 10**400, 1e308, float("nan"), float("inf"), [], {}, [None], [[]]]
VALUES += [{"a": 1}, ["a"], "\ud800", "nan", "inf", "-1", "0"]


def fuzz(tries, case):
    """Calls `case` with each seed's generator, and fails with one example of each distinct fault."""
    faults = {}
    for seed in range(tries * SCALE):
        try:
            case(random.Random(seed))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust library is no Exception.
            frames = [one for one in traceback.extract_tb(error.__traceback__) if "site-packages" not in one.filename]
            place = f"{type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"
            label = str(error)[:5] if isinstance(error, AssertionError) else ""
            faults.setdefault((place, label), f"seed {seed}: {place}: {str(error)[:160]!a}")
    if faults:
        pytest.fail("\n".join(faults.values()), pytrace=False)


def damaged_bytes(rng, content):
    start = rng.randrange(len(content))
    end = start + rng.choice([1, 1, 2, 8, 64])
    middle = rng.choice([b"", rng.randbytes(end - start), content[start:end] * 2, rng.choice(TEXTS).encode()])
    return content[:start] + middle + content[end:] * (rng.random() > 0.1)


def _places(node):
    for key in list(node if isinstance(node, dict) else range(len(node))):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def damaged_tree(rng, tree):
    """With one part replaced or taken out."""
    holder = [copy.deepcopy(tree)]
    parent, key = rng.choice(list(_places(holder)))
    if parent is not holder and rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(rng.choice([VALUES, TEXTS]))
    return holder[0]


def damaged_grid(rng, grid):
    rows = [list(row) for row in grid]
    place = rng.randrange(len(rows))
    column, text = rng.randrange(len(rows[place]) or 1), rng.choice(TEXTS)
    match rng.randrange(8):
        case 0:
            del rows[place + rng.randrange(2) : place + rng.choice([1, len(rows)])]
        case 1:
            rows.insert(place, rng.choice([rows[0], rows[place], [text], []]))
        case 2:
            for row in rows[place:]:
                row[column : column + 1] = [text]
        case 3:
            for row in rows:
                del row[column : column + 1]
        case _:
            rows[place][column : column + 1] = [text]
    return rows or [[]]


def as_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in files.items():
            archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def damaged_markup(rng, content):
    """With another attribute value or text, so that it mostly stays well-formed."""
    spot = rng.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', content)))
    text = rng.choice([*TEXTS, "A0", "ZZ99", "A1:B", "d", "e", "s"])
    return content[: spot.start()] + text.encode() + content[spot.end() :]
