"""Works out what a file is, from its content first and its name second, and parses it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from agency_assets.core.errors import AgencyError
from agency_assets.ingest import (
    crsp,
    filing_text,
    frames,
    kinds,
    layouts,
    memberships,
    naming,
    sec_submissions,
    signals,
)
from agency_assets.ingest.kinds import KINDS, Kind
from agency_assets.ingest.languages import HOLDING_TERMS
from agency_assets.ingest.layouts import Layout
from agency_assets.ingest.options import DateOrder, ImportOptions
from agency_assets.ingest.parse import ParsedTable, heading_for, parse_records, parse_sheet
from agency_assets.ingest.sec_facts import company_facts
from agency_assets.ingest.table_reader import COMPLETE, RawTable, as_texts, offer_to_map, plain_name, read_table

_NEARLY_COMPLETE = 12
_FOOTER_ROWS = 10
_OF_ONE_TICKER = (kinds.BARS, kinds.SPLITS, kinds.DIVIDENDS, kinds.EARNINGS, kinds.FUNDAMENTALS, kinds.NEWS)
_FROM_CONTEXT = ("ticker", "fund", "as_of")


class UnknownFileError(AgencyError):
    """Nothing says that this file was meant to be imported."""


@dataclass(frozen=True)
class InputFile:
    name: str
    content: bytes


def parse_file(
    file: InputFile, options: ImportOptions, now: datetime, tickers_by_cik: Mapping[int, str]
) -> list[ParsedTable]:
    if re.match(rb"(\xef\xbb\xbf)?\s*[{\[]", file.content) and not re.match(rb"\S*\[[A-Za-z]", file.content):
        return _parse_sec(file, options, now, tickers_by_cik)
    if options.kind in (None, kinds.FILING_TEXTS.name) and (form := filing_text.saved_form(file.content)):
        try:
            sections = filing_text.saved_filing(file.content, form, options.ticker, options.as_of, tickers_by_cik)
        except filing_text.UnplacedFilingError as error:
            raise UnknownFileError(str(error)) from error
        return [replace(parse_records(sections, kinds.FILING_TEXTS, now), layout=Layout("SEC", ""))]
    try:
        return [_parse_table(file, options, now)]
    except UnicodeError as error:
        raise AgencyError("one of its columns is not UTF-8 text. Export it again.") from error


def _parse_table(file: InputFile, options: ImportOptions, now: datetime) -> ParsedTable:
    stated = KINDS[options.kind] if options.kind else None
    named = stated or _kind_named_by(file.name)
    candidates = [stated] if stated else list(KINDS.values())
    sheet = read_table(file.content, lambda headings: _score(headings, candidates, named, options.columns))
    layout, sheet = layouts.recognise(sheet, file.name, options.columns)
    kind = stated or _kind_of(sheet, named)
    if not options.ticker and "ticker" in _lacking(kind, sheet) and kind in _OF_ONE_TICKER:
        sheet = frames.with_ticker_column(sheet)
    if kind is kinds.HOLDINGS:
        sheet = _with_english_terms(sheet)
    if kind is kinds.SPLITS:
        sheet = _with_whole_ratios(sheet)
    sheet, midpoints = layouts.without_crsp_signs(sheet) if layout is layouts.CRSP else (sheet, 0)
    context = _context(kind, sheet, file.name, options)
    read_as = crsp.BARS if kind is kinds.BARS and crsp.has_distributions(sheet) else kind
    origins = _origins(read_as, sheet, context, options)
    if kind is kinds.MEMBERSHIPS:
        if not named and memberships.has_other_actions(sheet):
            raise UnknownFileError(f"its columns do not say what it holds. Pass --kind with one of {', '.join(KINDS)}.")
        sheet = memberships.plain_sheet(sheet, file.name, options.index)
    notes = list[str]()
    if kind is kinds.SIGNALS:
        sheet, notes = signals.long_sheet(sheet, file.name, "value" in options.columns)
    parsed = parse_sheet(sheet, read_as, options, now, context, _usual_order(layout, sheet, file.name), file.name)
    parsed.kind, parsed.layout, parsed.headings, parsed.origins = kind, layout, sheet.headings, origins
    parsed.rejected.notes += notes
    if midpoints:
        parsed.rejected.notes.append(
            f"negative prices are taken as midpoints of bid and ask ({midpoints:,} of its rows)"
        )
    if "ticker" in context and not options.ticker:
        parsed.rejected.notes.append(
            "the ticker is taken from the file's name or title; if that is wrong, pass --ticker"
        )
    return parsed


def _lacking(kind: Kind, sheet: RawTable) -> list[str]:
    return [column.name for column in kind.columns if not heading_for(column, list(sheet.cells.columns))]


def _with_whole_ratios(sheet: RawTable) -> RawTable:
    """The new shares alone are no ratio, even if --column names them."""
    header, written = list(sheet.cells.columns), list(map(plain_name, sheet.headings))
    name = heading_for(next(column for column in kinds.SPLITS.columns if column.name == "ratio"), header)
    if name is None or (old := kinds.OLD_SHARES.get(written[place := header.index(name)])) is None:
        return sheet
    if old not in written:
        raise AgencyError(
            f"{sheet.headings[place]!r} gives the new shares, but no column the old ones. Add a ratio column."
        )
    cells = sheet.cells.copy()
    cells.isetitem(place, cells.iloc[:, place].astype("str") + ":" + cells.iloc[:, written.index(old)].astype("str"))
    return replace(sheet, cells=cells)


def _with_english_terms(sheet: RawTable) -> RawTable:
    cells = sheet.cells.copy()
    for place, name in enumerate(cells.columns):
        if name in ("assetclass", "location"):
            terms = cells.iloc[:, place].astype("str")
            cells.isetitem(place, terms.map(lambda term: HOLDING_TERMS.get(plain_name(term), term), na_action="ignore"))
    return replace(sheet, cells=cells)


def _origins(kind: Kind, sheet: RawTable, context: Mapping[str, str], options: ImportOptions) -> dict[str, str]:
    written = dict(zip(sheet.cells.columns, sheet.headings, strict=True))
    origins = {}
    for column in kind.columns:
        if name := heading_for(column, list(written)):
            origins[column.name] = (
                repr(written[name].strip()) if written[name].strip() else "a column without a heading"
            )
        elif column.name in context:
            origins[column.name] = "your option" if getattr(options, column.name) else "the file's name or title"
    return origins


def _kind_named_by(file_name: str) -> Kind | None:
    words = naming.words_in(file_name)
    named = [
        kind for kind in KINDS.values() if set(kind.name.split("_")) <= words or words & set(kind.file_names.split())
    ]
    return named[0] if len(named) == 1 else None


def _fit(kind: Kind, header: Sequence[str], is_named: bool) -> int:
    """How well a header fits: COMPLETE or more when every column that only a table can give is there."""
    found = {column.name for column in kind.columns if heading_for(column, header)}
    if kind is kinds.SIGNALS:  # A wide file's headings are the user's own.
        return COMPLETE * signals.is_header(header, is_named) + len(found)
    needed = {column.name for column in kind.columns if column.is_required and column.name not in _FROM_CONTEXT}
    if kind is kinds.HOLDINGS or kind is kinds.COMPANIES:
        needed.add("ticker")
    is_complete = needed <= found and len(found) >= 2 and (is_named or kind.is_told_by(header))
    return COMPLETE * is_complete + len(found & needed) * 2 + len(found)


def _score(headings: Sequence[str], candidates: Sequence[Kind], named: Kind | None, columns: Mapping[str, str]) -> int:
    header = layouts.as_mapped(headings, columns)
    header = layouts.layout_of(header).renamed(header)
    fit = max(_fit(kind, header, kind is named) for kind in candidates)
    return max(fit, COMPLETE * frames.may_head_a_frame(headings))


def _kind_of(sheet: RawTable, named: Kind | None) -> Kind:
    header = list(sheet.cells.columns)
    best = max(KINDS.values(), key=lambda kind: _fit(kind, header, kind is named))
    is_other = _fit(best, header, False) >= COMPLETE and (best is not kinds.SIGNALS or signals.is_long(header))
    if named and (_fit(named, header, True) >= COMPLETE or not is_other):
        return named
    # A table that nearly fits is of that kind, and is told which columns it lacks.
    if _fit(best, header, False) >= _NEARLY_COMPLETE:
        return best
    raise UnknownFileError(
        f"its columns do not say what it holds. Pass --kind with one of {', '.join(KINDS)}. "
        + offer_to_map(sheet, ["NAME"])
    )


def _context(kind: Kind, sheet: RawTable, file_name: str, options: ImportOptions) -> dict[str, str]:
    """Values for required columns that the table lacks."""
    if kind is kinds.MEMBERSHIPS:
        return {}
    if kind is kinds.SIGNALS:  # Such a file is named after its signal, and alpha.csv is no ticker's.
        return {"ticker": options.ticker} if options.ticker and "ticker" in _lacking(kind, sheet) else {}
    symbol = naming.symbol_in_title(sheet.title) or naming.symbol_in(file_name)
    footer = as_texts(sheet.cells.tail(_FOOTER_ROWS)) if kind is kinds.HOLDINGS else []
    written = naming.date_in_title([*sheet.title, *naming.as_of_lines(footer)])
    as_of = options.as_of or written or naming.date_in_name(file_name)
    known = (
        {"fund": options.fund or symbol, "as_of": as_of}
        if kind is kinds.HOLDINGS
        else {"ticker": options.ticker or symbol}
    )
    lacking = _lacking(kind, sheet)
    return {name: str(value) for name, value in known.items() if value and name in lacking}


def _usual_order(layout: Layout, sheet: RawTable, file_name: str) -> DateOrder | None:
    """A vendor's order holds while its file is as it wrote it; a spreadsheet may have turned the dates."""
    if dated := naming.date_in_name(file_name):
        _, month, day = map(int, dated.split("-"))
        text = " ".join(map(str, [*sheet.title, *sheet.cells.iloc[:1].to_numpy().ravel()]))
        for order, (first, second) in ((DateOrder.MONTH_FIRST, (month, day)), (DateOrder.DAY_FIRST, (day, month))):
            if re.search(rf"\b0?{first}[/.-]0?{second}[/.-]\d\d", text):
                return order
    return layout.date_order if sheet.separator != ";" else None


def _parse_sec(
    file: InputFile, options: ImportOptions, now: datetime, tickers_by_cik: Mapping[int, str]
) -> list[ParsedTable]:
    try:
        document = json.loads(file.content)
    except (ValueError, RecursionError) as error:
        raise AgencyError("it is not complete JSON. Download it again.") from error
    if not isinstance(document, dict) or "cik" not in document or not {"facts", "filings"} & set(document):
        raise UnknownFileError("it is JSON, but neither SEC company facts nor SEC submissions.")
    try:
        listed = next(iter(document.get("tickers") or []), None)
        ticker = options.ticker or listed or tickers_by_cik.get(int(document["cik"])) or naming.symbol_in(file.name)
        if ticker is None:
            raise AgencyError("it does not name its ticker. Pass --ticker.")
        if "facts" in document:
            frames = [(kinds.FUNDAMENTALS, company_facts(document, ticker))]
        else:
            filings = sec_submissions.filings([document["filings"]["recent"]], ticker)
            company, earnings = sec_submissions.company(document, ticker), sec_submissions.earnings(filings)
            frames = [(kinds.COMPANIES, company), (kinds.FILINGS, filings), (kinds.EARNINGS, earnings)]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise AgencyError(f"it is not laid out as the SEC publishes it ({error!r}). Download it again.") from error
    return [replace(parse_records(frame, kind, now), layout=Layout("SEC", "")) for kind, frame in frames]
