"""What a file's name and title rows say about it."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

from agency_assets.ingest.table_reader import plain_name

_SYMBOL = r"(?:[A-Z]{1,5}|[a-z]{1,5})(?:[.-][A-Ca-c])?"
_LETTER = "A-Za-z\u00c0-\u024f\u0300-\u036f"
_TRADINGVIEW = re.compile(rf"[A-Z]+(?:_DLY)?_({_SYMBOL}), \d*[A-Z]?(?:_\w+)?")
_NOISE = frozenset(
    [
        "adj",
        "all",
        "amex",
        "ark",
        "asof",
        "bars",
        "clean",
        "copy",
        "csv",
        "d",
        "daily",
        "data",
        "day",
        "en",
        "etf",
        "export",
        "facts",
        "file",
        "final",
        "full",
        "fund",
        "history",
        "holdings",
        "index",
        "inc",
        "json",
        "list",
        "multi",
        "new",
        "news",
        "null",
        "nyse",
        "ohlc",
        "ohlcv",
        "price",
        "quote",
        "raw",
        "rows",
        "sample",
        "sec",
        "spdr",
        "split",
        "stock",
        "stooq",
        "table",
        "test",
        "txt",
        "us",
        "vix",
        "xlsx",
        "yahoo",
        "cik",
    ]
)
_LABELS = re.compile(
    r"(?i)historical|download|prices|quotes|dividends?|splits|earnings|fundamentals|headlines|company|submissions|"
    r"complete|adjusted|weekly|monthly|nasdaq|investing|yfinance|finance|tiingo|polygon|alpaca|barchart|ishares|"
    r"vanguard|invesco|vaneck|macro|trends|sheet|as|of|from|to"
)
"""With the noise, the words that may stand beside a ticker in prose. Any other may be part of a company's name."""
_VENDORS_PHRASE = re.compile(
    r"(?i)(?:stock|share|etf) price history|(?-i:Price History|Historical Data$)|holdings details|historische daten|"
    r"données historiques|datos históricos(?: del?\b)?|dados históricos|dati storici|dane historyczne(?: dla)?|"
    r"historische (?:gegevens|data)|historiska data|geçmiş verileri|data historis|dữ liệu lịch sử|прошлые данные|"
    r"历史数据|歷史數據|過去データ|과거 데이터"
)
"""Investing.com and Vanguard put these beside a name, which only sometimes is the ticker."""
_FUND_IN_TITLE = re.compile(r"(?!.*UCITS).*\b(?:ETF|Fund|Shares|Trust) \((?!USD|EUR|GBP|CAD|ETF)([A-Z]{2,5})\)")
_ISSUERS_OF_CLASSES = {
    "BRK": "berkshire",
    "BF": "brownforman",
    "CRD": "crawford",
    "CWEN": "clearway",
    "GEF": "greif",
    "HEI": "heico",
    "LEN": "lennar",
    "MOG": "moog",
    "UHAL": "uhaul",
}
_WRITTEN_DATE = re.compile(
    r"\d{4}[-/年년] ?\d\d?[-/月월] ?\d\d?|\d{1,2}[./-]\d{1,2}[./-]\d{2,4}"
    r"|\d{1,2}[ ./-]{1,2}[^\W\d_]{3,10}[ ./-]{0,2}\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
)


def words_in(file_name: str) -> set[str]:
    return set(re.split(r"[^a-z]+", PurePath(file_name).stem.lower()))


def symbol_in(file_name: str) -> str | None:
    """A ticker or fund, if exactly one word of the name can be one. Capitals beat lower case."""
    stem = re.sub(r"(?i)\.us$| ?\(\d+\)$", "", unicodedata.normalize("NFC", PurePath(file_name).stem))
    if re.fullmatch(_SYMBOL, stem) and (stem.isupper() or stem not in _NOISE):
        return stem.upper()
    if exported := _TRADINGVIEW.fullmatch(stem):
        return exported[1].upper()
    rest, phrases = _VENDORS_PHRASE.subn("", stem.replace("_", " "))
    if phrases:
        rest = re.sub(r"\b(?:19|20)\d\d[\d-]*", "", rest).strip(" -")
        return rest if re.fullmatch(_SYMBOL, rest) and rest[0].isupper() else None
    # The unit of 5yr is no ticker.
    stem = re.sub(rf"(?<!\d)\d{{1,3}}(?i:d|w|wk|m|mo|min|h|y|yr|yrs|years?|days?)(?![{_LETTER}])", "", stem)
    words: list[str] = re.findall(rf"(?<![{_LETTER}]){_SYMBOL}(?![{_LETTER}]|\d(?!\d))", stem)
    symbols = {word for word in words if word.lower() not in _NOISE}
    leading = {word for word in words[:1] if word.isupper() and word != "ETF" and stem.startswith(word)}
    symbols = {word for word in symbols if word.isupper()} or symbols or leading
    if len(symbols) != 1 or _is_part_of_a_name(symbol := symbols.pop(), stem):
        return None
    return symbol.upper()


def _is_part_of_a_name(symbol: str, stem: str) -> bool:
    """As the A of "Visa A" is. Lower-case words that a program has joined, as in my_export_NVDA, are no prose."""
    rest = re.sub(rf"(?<![{_LETTER}]){re.escape(symbol)}(?![{_LETTER}])", " ", stem)
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", rest))
    others = [word for word in words if word.lower() not in _NOISE and not _LABELS.fullmatch(word)]
    return any(" " in stem or not (word.islower() or word.isupper()) for word in others)


def with_class_apart(ticker: str, company: str) -> str:
    """iShares writes BRK-B as BRKB. The name must agree, since HEIA is also Heineken."""
    issuer = _ISSUERS_OF_CLASSES.get(ticker[:-1])
    is_class = issuer and ticker[-1] in "AB" and plain_name(company).startswith(issuer)
    return f"{ticker[:-1]}-{ticker[-1]}" if is_class else ticker


def date_in_name(file_name: str) -> str | None:
    found = re.search(r"(?<!\d)((?:19|20)\d\d)[-_]?(0\d|1[0-2])[-_]?([0-3]\d)(?!\d)", file_name)
    return "-".join(found.groups()) if found else None


def symbol_in_title(title: Sequence[Sequence[str]]) -> str | None:
    labelled = [row[1] for row in title if len(row) > 1 and plain_name(row[0]) in ("ticker", "tickersymbol", "symbol")]
    labelled += [fund[1] for row in title if (fund := _FUND_IN_TITLE.fullmatch(" ".join(row).strip()))]
    return next((symbol.strip() for symbol in labelled if symbol.strip()), None)


def as_of_lines(last_rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The lines that say only "as of" and a date. Small print dates other things than the list."""
    lines = (" ".join(row).strip() for row in last_rows)
    return [[line] for line in lines if re.fullmatch(r"(?i)\W*(holdings )?as of.{6,22}", line)]


def date_in_title(title: Sequence[Sequence[str]]) -> str | None:
    """The date after "as of", or else the only date there is."""
    lines = [" ".join(row) for row in title]
    after_as_of = [parts[1] for line in lines if len(parts := re.split(r"(?i)as of", line, maxsplit=1)) > 1]
    found: list[str] = _WRITTEN_DATE.findall(" | ".join(after_as_of or lines))
    return found[0] if found and (after_as_of or len(found) == 1) else None
