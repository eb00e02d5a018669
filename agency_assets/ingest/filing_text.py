"""The prose of a filing, by section: from EDGAR's replies, and from files as users save them."""

import html
import re
from collections.abc import Mapping
from datetime import datetime

import pandas as pd

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.sec_results import is_release
from resources.providers.filing_parser import report_items

ARCHIVE = "https://www.sec.gov/Archives/edgar/data"
REPORTS, CURRENT_REPORTS = ("10-K", "10-Q"), ("8-K", "6-K")
_ITEMS = {
    "10-K": {"1": "business", "1A": "risks", "7": "mdna"},
    "10-Q": {"1A": "risks", "2": "mdna"},
}
_DOCUMENT = re.compile(r"<DOCUMENT>\s*<TYPE>(\S+)(.{0,1000}?)<TEXT>(.*?)(?:</TEXT>|\Z)", re.DOTALL)
_HIDDEN = re.compile(r"(?is)<(script|style|title|ix:header)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*\Z")
_BLOCK = re.compile(r"(?i)</?(?:p|div|li|tr|h\d|table)\b[^<>]*>|(?:<br\b[^<>]*>\s*){2,}")
_ROW = re.compile(r"(?is)<tr\b(?:(?!<tr\b).)*?</tr>")
_ITEM_HEADING = re.compile(r"(?im)^item\s+(\d\.\d\d)\b")
_NO_NEWS_ITEMS = ("2.02", "5.07", "9.01")
"""The pointer to a release, the count of a meeting's votes, and the list of exhibits."""
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19]")
_OPENING_BYTES = 2_000_000
_COVER = re.compile(r"(?is)securities\s+and\s+exchange\s+commission.{0,300}?\bform\s+(10-K|10-Q|8-K|6-K)\b")
_EXHIBIT = re.compile(r"(?i)\A.{0,300}?\bex(?:hibit\s+|-)99\b", re.DOTALL)


def plain_text(markup: str) -> str:
    """Paragraphs, with an empty line between them. A table's row is one, since releases set their bullets in tables."""
    if re.search(r"(?i)<(?:p|div|br|td)\b", markup):
        markup = " ".join(_HIDDEN.sub(" ", markup).split())
        markup = _ROW.sub(lambda row: f"\n\n{_BLOCK.sub(' ', row[0])}\n\n" if len(row[0]) < 8000 else row[0], markup)
        markup = re.sub(r"(?i)<(?:br|td|th)\b[^<>]*>", " ", _BLOCK.sub("\n\n", markup))
    return html.unescape(re.sub(r"<[/!?A-Za-z][^<>]*>", "", markup))


def _is_cut_off(markup: str) -> bool:
    lowered = markup.lower()
    return lowered.rfind("<html") > max(lowered.rfind("</html"), lowered.rfind("</body"))


def _whole_paragraphs(markup: str) -> str:
    """Only the start of a long filing is fetched, and a cut can turn $120 million into $12."""
    if not _is_cut_off(markup):
        return markup
    return markup[: max((block.start() for block in _BLOCK.finditer(markup)), default=0)]


def _prose(text: str) -> str:
    """Without tables of figures and page numbers. A sentence that a page break has cut is joined again."""
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))
    kept = [one for one in paragraphs if 2 * sum(map(str.isalpha, one)) > len(one) and one != "Table of Contents"]
    return re.sub(r"(?<=[a-z,])\n\n(?=[a-z]+\b)", " ", "\n\n".join(kept))


def report_sections(markup: str, form: str) -> dict[str, str]:
    items = report_items(_whole_paragraphs(markup), form).items()
    # In a 10-Q's second part, item 2 is about sales of shares.
    return {
        _ITEMS[form][item]: prose
        for (part, item), text in items
        if item in _ITEMS[form] and (part, item) != ("II", "2") and (prose := _prose(text))
    }


def current_sections(submission: str, has_results: bool | None) -> dict[str, tuple[str, str]]:
    """An 8-K's or 6-K's sections, each with its file's name. With None, the text must show that it has results."""
    documents = [
        (kind, named[1] if (named := re.search(r"<FILENAME>(\S+)", head)) else "", _whole_paragraphs(text))
        for kind, head, text in _DOCUMENT.findall(submission)
    ]
    if not documents:
        raise ValueError("it holds no document")
    exhibits = [
        (_prose(plain_text(text)), name)
        for kind, name, text in documents
        if kind.startswith("EX-99") and not name.lower().endswith((".pdf", ".jpg"))
    ]
    kind, name, text = documents[0]
    body = _prose(plain_text(text)) if kind.startswith(CURRENT_REPORTS) else ""
    first = next((one for one in exhibits if is_release(one[0])), None) or next(iter(exhibits), None)
    if has_results or (has_results is None and is_release(first[0] if first else body)):
        sections = {"release": first or (body, name), "event": (_news_items(body), name)}
    else:
        told = "\n\n".join(filter(None, [_news_items(body), first and first[0]]))
        sections = {"event": (told, "" if first else name)}
    return {section: found for section, found in sections.items() if found[0]}


def _news_items(body: str) -> str:
    _, *parts = _ITEM_HEADING.split(re.split(r"(?im)^signatures?$", body)[0])
    items = zip(parts[::2], parts[1::2], strict=True)
    return "\n\n".join(f"Item {number}{text.rstrip()}" for number, text in items if number not in _NO_NEWS_ITEMS)


def address(cik: int, accession: str, name: str) -> str:
    """Of the file, or without its name of the filing's index."""
    return f"{ARCHIVE}/{cik}/{accession.replace('-', '')}/{name or f'{accession}-index.htm'}"


def decoded(content: bytes) -> str:
    """A reply that was cut short may end within a character."""
    text = content.decode(errors="replace")
    return content.decode("cp1252", errors="replace") if "\ufffd" in text[:-1] else text


def saved_form(content: bytes) -> str | None:
    """The form, if the file is a filing or an exhibit."""
    if not re.match(rb"(?:\xef\xbb\xbf)?\s*(?:<|-----BEGIN PRIVACY)", content):
        return None
    opening = decoded(content[:_OPENING_BYTES])
    if form := _header(opening, "CONFORMED SUBMISSION TYPE"):
        return form
    words = plain_text(opening).strip()[:5000]
    return cover[1].upper() if (cover := _COVER.search(words)) else "8-K" if _EXHIBIT.search(words) else None


def _header(text: str, name: str) -> str | None:
    return found[1] if (found := re.search(rf"{name}[:>][ \t]*(\S+)", text[:10_000])) else None


class UnplacedFilingError(AgencyError):
    """A filing that does not say whose it is or when it was filed, or is of a form that is not read."""


def saved_filing(
    content: bytes, form: str, ticker: str | None, filed: object, tickers_by_cik: Mapping[int, str]
) -> pd.DataFrame:
    """A date in the file's name is not used: EDGAR puts the period's end there, weeks before anyone could read it."""
    text = decoded(content)
    if form not in (*REPORTS, *CURRENT_REPORTS):
        raise UnplacedFilingError(f"it is a form {form[:20]}, and only 10-K, 10-Q, 8-K and 6-K are read.")
    if not (filed := _header(text, "FILED AS OF DATE") or filed):
        raise UnplacedFilingError("it is a filing, but does not say when it was filed. Pass that day with --as-of.")
    cik, accession = _header(text, "CENTRAL INDEX KEY") or "", _header(text, "ACCESSION NUMBER")
    symbol = re.search(r"name=\"dei:TradingSymbol\"[^>]*>(?:<[^>]*>|\s)*([A-Z.-]+)\s*<", text)
    if not (ticker := ticker or (cik.isdecimal() and tickers_by_cik.get(int(cik))) or (symbol[1] if symbol else None)):
        raise UnplacedFilingError("it is a filing, but does not name its ticker. Pass --ticker.")
    try:
        stamp = _header(text, "ACCEPTANCE-DATETIME")
        accepted = stamp and datetime.strptime(stamp, "%Y%m%d%H%M%S").replace(tzinfo=NEW_YORK).isoformat()
        sections = _saved_sections(text, form)
    except ValueError as error:
        raise AgencyError(f"the filing cannot be read: {error}. Download it again.") from error
    if not sections:
        raise UnplacedFilingError("it is a filing, but no release, item or section with text was found in it.")
    about = {"ticker": ticker, "form": form, "filed": str(filed), "accepted": accepted, "accession": accession}
    return pd.DataFrame(
        about
        | {"section": section, "text": prose}
        | {"url": address(int(cik), accession, name) if accession and cik.isdecimal() else None}
        for section, (prose, name) in sections.items()
    )


def _saved_sections(text: str, form: str) -> dict[str, tuple[str, str]]:
    if _is_cut_off(text) or _BINARY.search(text):
        raise ValueError("it is cut off or damaged")
    main = _DOCUMENT.search(text)
    if form in REPORTS:
        return {section: (prose, "") for section, prose in report_sections(main[3] if main else text, form).items()}
    if not main:
        kind = form if _COVER.search(plain_text(text)) else "EX-99"
        text = f"<DOCUMENT><TYPE>{kind}\n<TEXT>{text}"
    has_results = re.search(r"ITEM INFORMATION:\s*Results of Operations", text[:10_000])
    return current_sections(text, True if has_results else None)
