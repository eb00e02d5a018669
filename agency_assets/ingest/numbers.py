"""Numbers as people and spreadsheets write them."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.options import DecimalMark

_DECORATION = "[$€£%'\u2019\\s\u00a0\u202f]|^USD|USD$|^\\+"
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_PLAIN = r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(E[-+]?[0-9]+)?"


def _only_as_decimal(mark: str, other: str) -> str:
    """Matches a number in which `mark` cannot be grouping thousands."""
    return rf"[{mark}](\d{{1,2}}|\d{{4,}})($|\D$|E)|(^\D*0?|\d{{4}})[{mark}]\d|[{other}]\d{{3}}[{mark}{other}]"


def decimal_mark(columns: Sequence[pd.Series], separator: str | None) -> DecimalMark:
    """One mark for the whole file, from the cells that can be read only one way."""
    if separator != ";" and not any(pc.any(pc.match_substring(pa.array(column), ",")).as_py() for column in columns):
        return DecimalMark.POINT
    texts = pd.concat([*columns, pd.Series([], dtype="str")]).dropna()
    points, commas = (texts.str.count(_only_as_decimal(*marks)).gt(0).sum() for marks in (".,", ",."))
    if points or commas:
        return DecimalMark.POINT if points >= commas else DecimalMark.COMMA
    doubtful = texts[texts.str.contains(r"\d[.,]\d")]
    if doubtful.empty:
        return DecimalMark.POINT
    raise AgencyError(
        f"line {doubtful.index[0]}: {doubtful.iloc[0]!r} could have a decimal or a thousands separator. "
        "Say which mark is the decimal one: --decimal point or --decimal comma."
    )


def parse_numbers(texts: pd.Series, mark: DecimalMark) -> pd.Series:
    """NaN where a cell is empty or no number."""
    if mark is DecimalMark.POINT:
        with suppress(pa.ArrowInvalid):
            return pd.Series(pa.array(texts).cast(pa.float64()).to_numpy(zero_copy_only=False), texts.index)
    return _parse_decorated(texts, mark)


def _parse_decorated(texts: pd.Series, mark: DecimalMark) -> pd.Series:
    texts = texts.str.upper().str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
    texts = texts.str.replace(r"^<0[.,]0+1$", "0", regex=True)  # Vanguard's smallest weights.
    texts = texts.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    # A spreadsheet leaves text cells such as 155.66M as they were, so a cell that can be read only one way is.
    has_comma, has_point = (texts.str.count(_only_as_decimal(*marks)) > 0 for marks in (",.", ".,"))
    swapped = texts.str.replace(".", "_").str.replace(",", ".").str.replace("_", ",")
    texts = texts.mask((has_comma | ~has_point) if mark is DecimalMark.COMMA else (has_comma & ~has_point), swapped)
    is_grouped = texts.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?[KMBT]?")
    texts = texts.where(~is_grouped, texts.str.replace(",", ""))
    scale = texts.str[-1].map(_SCALES).astype(float).fillna(1.0)
    digits = texts.str.replace("[KMBT]$", "", regex=True)
    return digits.where(digits.str.fullmatch(_PLAIN)).astype("float64[pyarrow]").astype(float) * scale


def parse_ratios(texts: pd.Series, mark: DecimalMark) -> pd.Series:
    """A split as 4, 4:1, 4/1 or 4-for-1."""
    codes, spellings = texts.factorize(use_na_sentinel=False)
    parts = pd.Series(spellings).str.lower().str.extract(r"^(.+?)(?:\s*(?::|/|-?\s*for\s*-?)\s*(.+))?$").astype("str")
    ratios = parse_numbers(parts[0], mark) / parse_numbers(parts[1].fillna("1"), mark)
    return ratios.take(codes).set_axis(texts.index)
