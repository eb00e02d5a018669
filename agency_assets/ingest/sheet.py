"""The one table reader: a file in, its named columns out, wherever its header stands."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from agency_assets.core.errors import AgencyError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".parquet")
MAX_FILE_BYTES = 1_000_000_000
MAX_ROWS = 50_000_000
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_ROWS_PER_CHUNK = 200_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Sheet:
    cells: pd.DataFrame
    """Indexed by line number, or by row number in Parquet."""
    separator: str | None = None


def plain_name(heading: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(heading).lower())


def require_readable_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise AgencyError(f"it is larger than {MAX_FILE_BYTES // 10**6:,} MB. Split it into several files.")


def read_sheet(path: Path, header_score: Callable[[Sequence[str]], int]) -> Sheet:
    """The header is the early line whose plain names score highest."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path)
    decoded = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=0.5).best()
    if decoded is None:
        raise AgencyError("it is not a text file. Save it as CSV or Parquet.")
    return _read_text(str(decoded), header_score)


def _read_parquet(path: Path) -> Sheet:
    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise AgencyError(f"it has more than {MAX_ROWS:,} rows. Split it into several files.")
            cells = file.read().to_pandas(date_as_object=False, ignore_metadata=True)
    except (pa.ArrowException, OSError) as error:
        raise AgencyError("it is not a complete Parquet file. Export or download it again.") from error
    cells.columns, cells.index = [plain_name(name) for name in cells.columns], cells.index + 1
    return Sheet(cells)


def _read_text(text: str, header_score: Callable[[Sequence[str]], int]) -> Sheet:
    lines = io.StringIO(text, newline=None)
    top = list(islice(lines, _LINES_BEFORE_HEADER))
    if not text.strip():
        raise AgencyError("it is empty.")
    try:
        guesses = [
            ([plain_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])], number, separator)
            for number, line in enumerate(top, 1)
            for separator in _SEPARATORS
        ]
    except csv.Error as error:
        raise AgencyError("its first lines are not a table. Save it as CSV or Parquet.") from error
    header, header_line, separator = max(guesses, key=lambda guess: (header_score(guess[0]), -guess[1], len(guess[0])))
    body = io.StringIO(text, newline=None)
    rows = _rows(islice(body, header_line, None), separator, header, header_line)
    chunks = [_frame(chunk, header) for chunk in iter(lambda: list(islice(rows, _ROWS_PER_CHUNK)), [])]
    return Sheet(pd.concat(chunks or [_frame([], header)]), separator)


def _rows(lines: Iterator[str], separator: str, header: list[str], offset: int) -> Iterator[tuple[int, list[str]]]:
    reader, width = csv.reader(lines, delimiter=separator, skipinitialspace=True), len(header)
    line = offset + 1
    try:
        for cells in reader:
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise AgencyError(
                        f"line {line} has {len(cells)} cells, but the header has {width}. "
                        f"Put quotes around values that contain {separator!r}."
                    )
                if reader.line_num + offset > line and any("\n" in cell for cell in cells):
                    raise AgencyError(f"line {line} opens a quote that is not closed. Correct that line.")
                cells = (cells + [""] * width)[:width]
            yield line, cells
            line = reader.line_num + offset + 1
    except csv.Error as error:
        raise AgencyError(f"line {line} cannot be read ({error}). Look for a quote that is not closed.") from error


def _frame(rows: list[tuple[int, list[str]]], header: list[str]) -> pd.DataFrame:
    return pd.DataFrame([cells for _, cells in rows], [line for line, _ in rows], header, dtype="str")
