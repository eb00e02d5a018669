"""The one table reader: CSV, XLSX, HTML or Parquet in, named columns out, wherever the header stands."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import lxml.html
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from agency_assets.core.errors import AgencyError

MAX_FILE_BYTES = 1_000_000_000
MAX_ROWS = 50_000_000
COMPLETE = 100
"""A header that scores this much has every column of some kind, and ends the search."""
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
"""What reading one from memory can raise."""
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_CODE_PAGES = ("cp932", "gb18030", "cp950", "cp949", "cp1250", "cp1251", "cp1254")
"""What spreadsheets save in outside western Europe and America."""
_HEADINGS_LISTED = 40
_TOP_CHARACTERS = 100_000
_ROWS_PER_CHUNK = 200_000
_CELLS_ALWAYS_READ, _CELLS_PER_VALUE = 500_000, 20
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>\s*<(?!/)""")

HeaderScore = Callable[[Sequence[str]], int]
Line = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame
    """Indexed by line number, or by row number in Parquet."""
    separator: str | None = None
    title: tuple[Sequence[str], ...] = ()
    """The rows above the header."""
    headings: tuple[str, ...] = ()
    """As the file spells them. The columns of `cells` have their plain names."""
    level_names: tuple[str, ...] = ()
    """What a pandas frame calls the levels of its columns, as plain names."""

    def with_table(self, cells: pd.DataFrame, headings: Sequence[str]) -> "RawTable":
        return replace(self, cells=cells.set_axis(list(map(plain_name, headings)), axis=1), headings=tuple(headings))

    def with_names(self, names: Sequence[str]) -> "RawTable":
        return replace(self, cells=self.cells.set_axis(list(names), axis=1))

    def renamed(self, place: int, name: str) -> "RawTable":
        return self.with_names([name if at == place else old for at, old in enumerate(self.cells.columns)])


@lru_cache(maxsize=1024)
def plain_name(heading: str) -> str:
    """Without case, accents, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", heading).casefold().replace("\u0131", "i"))


def as_texts(cells: pd.DataFrame) -> list[list[str]]:
    """For a look at a few cells. Parquet's may be of any type, and its bytes need not be text."""
    grid = cells.to_numpy(object)
    return [[*map(str, row)] for row in np.where(pd.isna(grid), "", grid)]


def offer_to_map(sheet: RawTable, names: Sequence[str]) -> str:
    found = [repr(heading.strip()[:40]) for heading in sheet.headings if heading.strip()]
    listed = ", ".join(found[:_HEADINGS_LISTED]) + ", ..." * (len(found) > _HEADINGS_LISTED)
    options = " ".join(f"--column {name}=HEADING" for name in names)
    return f"Its headings are {listed or 'empty'}. To name a column by its heading, pass {options}."


def require_readable_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise AgencyError(f"it is larger than {MAX_FILE_BYTES // 10**6:,} MB. Split it into several files.")


def as_text(content: bytes) -> str:
    if not content:  # The library would log that it cannot be decoded.
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise AgencyError("it is not a text file. Save it as CSV, XLSX or Parquet.")
    return text


def unzipped(content: bytes) -> bytes:
    """The first file in it."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as files:
            require_readable_size((first := files.infolist()[0]).file_size)
            return files.read(first)
    except (*_DAMAGED_ZIP, IndexError) as error:
        raise AgencyError("it is not a complete zip file.") from error


def read_table(content: bytes, score: HeaderScore) -> RawTable:
    if content.startswith(b"PAR1"):
        return _read_parquet(content)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _best_grid(_worksheets(content), score)
    text = _in_its_code_page(content, score) or as_text(content)
    if not text.strip():
        raise AgencyError("it is empty.")
    if re.match(r"\s*<(!doctype|html|table|\?xml|!--|head|body|div)", text, re.IGNORECASE):
        return _best_grid(_html_tables(text), score)
    return _read_csv(text, score)


def _in_its_code_page(content: bytes, score: HeaderScore) -> str | None:
    """Nothing marks these encodings, so one is taken only if it turns a line into a header that is known."""
    with suppress(UnicodeError):
        (top := content[:_TOP_CHARACTERS].rpartition(b"\n")[0]).decode()
        return None
    if b"\0" in top:
        return None
    for code_page in ("cp1252", *_CODE_PAGES):
        with suppress(UnicodeError, AgencyError):
            if score(_csv_header(top.decode(code_page), score)[0]) >= COMPLETE:
                return content.decode(code_page)
    return None


def _read_parquet(content: bytes) -> RawTable:
    try:
        with pq.ParquetFile(pa.BufferReader(content)) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise AgencyError(f"it has more than {MAX_ROWS:,} rows. Split it into several files.")
            table = file.read()
            levels = re.findall(rb'"name": "(Price|Ticker)"', _column_levels(table.schema.metadata or {}))
            table = table.replace_schema_metadata()
            table.validate(full=True)
            cells = table.to_pandas(date_as_object=False)
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        raise AgencyError("it is not a complete Parquet file. Export or download it again.") from error
    sheet = RawTable(cells, level_names=tuple(plain_name(name.decode()) for name in levels))
    return sheet.with_table(cells.set_axis(cells.index + 1), list(cells.columns))


def _column_levels(metadata: dict[bytes, bytes]) -> bytes:
    return metadata.get(b"pandas", b"").partition(b'"column_indexes"')[2].partition(b'"columns"')[0]


def _worksheets(content: bytes) -> list[list[Sequence[str]]]:
    def text(cell: object) -> str:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)

    try:
        if content.startswith(b"PK"):
            _check_parts(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            sheets = [_rows_of(book.get_sheet_by_name(name)) for name in book.sheet_names]
    except (CalamineError, *_DAMAGED_ZIP) as error:
        raise AgencyError("it is not a complete workbook. Save or download it again.") from error
    return [[[text(cell) for cell in row] for row in rows] for rows in sheets]


def _check_parts(book: zipfile.ZipFile) -> None:
    """Calamine allocates the whole rectangle around a sheet's cells as it opens the sheet, so this looks first."""
    require_readable_size(sum(part.file_size for part in book.infolist()))
    if "xl/workbook.bin" in book.namelist():
        raise AgencyError("it is a binary workbook. Save it as XLSX or CSV.")
    for part in book.infolist():
        count, last_row, columns = 0, 0, set[bytes]()
        for cell in _FILLED_CELL.finditer(book.read(part)):
            count, last_row = count + 1, max(last_row, int(cell[2]))
            columns.add(cell[1])
        _refuse_stray_cells(last_row, max(map(_column_number, columns), default=0), count)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


def _refuse_stray_cells(rows: int, columns: int, filled: int) -> None:
    if rows * columns > max(_CELLS_ALWAYS_READ, filled * _CELLS_PER_VALUE):
        raise AgencyError(
            f"a sheet reaches to row {rows:,} and column {_column_letters(columns)}, but only {filled:,} of its cells "
            "are filled. Delete the stray cells outside its table (Ctrl+End goes there), and save it again."
        )


def _rows_of(sheet: CalamineSheet) -> Sequence[Sequence[object]]:
    """The same limit for the formats whose cells cannot be counted beforehand."""
    if sheet.end and sheet.height * sheet.width > _CELLS_ALWAYS_READ:
        filled = sum(len(row) - row.count("") for row in sheet.iter_rows())
        _refuse_stray_cells(sheet.end[0] + 1, sheet.end[1] + 1, filled)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    # pandas merges the cells in which an index repeats itself.
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and top <= first < top + len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _html_tables(text: str) -> list[list[Sequence[str]]]:
    """Each table, under a title row with the page's "as of" line if it has one."""
    page = lxml.html.document_fromstring(f"<div>{re.sub(r'<[?]xml.*?>', '', text)}</div>")
    title = re.findall(r"(?i)holdings[^.]{0,40}?as of.{0,30}", " ".join(" ".join(page.itertext()).split()))[:1]
    tables = [
        [title, *(_html_cells(row) for row in table.iter("tr"))] for table in page.xpath("//table[not(.//table)]")
    ]
    if not tables:
        raise AgencyError("it is a web page without a table. Download the file itself.")
    return [list(table) for table in tables]


def _html_cells(row: lxml.html.HtmlElement) -> list[str]:
    """A cell that spans columns is followed by empty ones, so that the others stay under their headings."""
    found = []
    for cell in row.xpath("td|th"):
        span = int(text) if re.fullmatch(r"[0-9]{1,2}", text := cell.get("colspan", "")) else 1
        found += [" ".join(cell.text_content().split()), *[""] * (span - 1)]
    return found


def _best_header(candidates: Iterable[Sequence[str]], score: HeaderScore) -> tuple[int, int, list[str]]:
    """The score, the place and the cells of the likeliest header. Of two that score alike, it has more words."""
    best, most_words = (-1, 0, list[str]()), 0
    for place, cells in enumerate(candidates):
        points, words = score(cells), sum(plain_name(cell).isalpha() for cell in cells)
        if (points, words) > (best[0], most_words):
            best, most_words = (points, place, list(cells)), words
        if points >= COMPLETE:
            break
    return best


def _best_grid(grids: list[list[Sequence[str]]], score: HeaderScore) -> RawTable:
    found = [(_best_header(grid[:_LINES_BEFORE_HEADER], score), grid) for grid in grids if grid]
    if not found:
        raise AgencyError("it is empty.")
    if sum(points >= COMPLETE for (points, _, _), _ in found) > 1:
        raise AgencyError("it holds several tables. Save each as a file of its own.")
    (_, place, header), grid = max(found, key=lambda one: one[0][0])
    lines = [(number, _fitted(row, len(header))) for number, row in enumerate(grid[place + 1 :], place + 2)]
    return RawTable(_frame(lines, header), None, tuple(grid[:place]), tuple(header))


def _csv_header(text: str, score: HeaderScore) -> tuple[list[str], str, tuple[Sequence[str], ...]]:
    """The header, its separator, and the rows above it."""
    top = list(islice(io.StringIO(text[:_TOP_CHARACTERS], newline=None), _LINES_BEFORE_HEADER))
    guesses = (next(csv.reader([line], delimiter=separator), []) for line in top for separator in _SEPARATORS)
    try:
        _, place, header = _best_header(guesses, score)
    except csv.Error as error:
        raise AgencyError("its first lines are not a table. Save it as CSV, XLSX or Parquet.") from error
    above, separator = place // len(_SEPARATORS), _SEPARATORS[place % len(_SEPARATORS)]
    return header, separator, tuple(next(csv.reader([line], delimiter=separator), []) for line in top[:above])


def _read_csv(text: str, score: HeaderScore) -> RawTable:
    header, separator, title = _csv_header(text, score)
    # Without a header that fits, the body cannot be judged; the caller says which columns are missing.
    cells = _csv_body(text, separator, header, len(title) + 1) if score(header) >= COMPLETE else _frame([], header)
    return RawTable(cells, separator, title, tuple(header))


def _csv_body(text: str, separator: str, header: list[str], offset: int) -> pd.DataFrame:
    if '"' not in text:
        with suppress(pa.ArrowInvalid):
            return _rectangular_body(text, separator, header, offset)
    lines = _csv_lines(islice(io.StringIO(text, newline=None), offset, None), separator, len(header), offset)
    chunks = [_frame(chunk, header) for chunk in iter(lambda: list(islice(lines, _ROWS_PER_CHUNK)), [])]
    return pd.concat(chunks or [_frame([], header)])


def _rectangular_body(text: str, separator: str, header: list[str], offset: int) -> pd.DataFrame:
    """Arrow is ten times as fast as the csv module, but takes only rows of the header's width."""
    names = [str(place) for place in range(len(header))]
    table = arrow_csv.read_csv(
        pa.BufferReader(text.encode()),
        arrow_csv.ReadOptions(skip_rows=offset, column_names=names, use_threads=False),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return _text_frame(table.columns, range(offset + 1, offset + 1 + len(table)), header)


def _csv_lines(body: Iterator[str], separator: str, width: int, offset: int) -> Iterator[Line]:
    reader, line = csv.reader(body, delimiter=separator, skipinitialspace=True), offset + 1
    try:
        for cells in reader:
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise AgencyError(
                        f"line {line} has {len(cells)} cells, but the header has {width}. "
                        f"Put quotes around values that contain {separator!r}."
                    )
                # A legal footer is one long cell; a lost quote swallows rows after other cells.
                if any("\n" in cell for cell in cells[1:]):
                    raise AgencyError(f"line {line} opens a quote that is not closed. Correct that line.")
                cells = _fitted(cells, width)
            yield line, cells
            line = reader.line_num + offset + 1
    except csv.Error as error:
        raise AgencyError(f"line {line} cannot be read ({error}). Look for a quote that is not closed.") from error


def _fitted(cells: Sequence[str], width: int) -> list[str]:
    return [*cells, *[""] * width][:width]


def _frame(lines: Sequence[Line], header: list[str]) -> pd.DataFrame:
    columns = list(zip(*(cells for _, cells in lines), strict=True)) or [()] * len(header)
    return _text_frame(
        [pa.array(column, pa.large_string()) for column in columns], [number for number, _ in lines], header
    )


def _text_frame(columns: Sequence[pa.Array], lines: Sequence[int], header: list[str]) -> pd.DataFrame:
    arrays = {place: pd.array(column, "str") for place, column in enumerate(columns)}
    return pd.DataFrame(arrays, lines).set_axis(list(map(plain_name, header)), axis=1)
