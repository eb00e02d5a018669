"""Finds the items of a 10-K or 10-Q with edgartools, which is only handed text and so fetches nothing."""

import logging
import os
from functools import cache
from tempfile import TemporaryDirectory


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It lasts as long as the process. Left alone, edgartools would keep a cache in the user's home folder."""
    return TemporaryDirectory(prefix="agency-edgar-")


def report_items(markup: str, form: str) -> dict[tuple[str, str], str]:
    """The text of each wanted item by its part and number, as in ("I", "1A"). The part is empty if it is unknown."""
    os.environ["EDGAR_CACHE_DIR"] = os.environ["EDGAR_LOCAL_DATA_DIR"] = _scratch().name
    logging.getLogger("edgar").setLevel(logging.CRITICAL)
    from edgar.documents import ParserConfig, parse_html

    try:
        sections = parse_html(markup, ParserConfig(form=form, extract_xbrl=False, enable_parallel=False)).sections
        return {
            ((one.part or "").upper(), item): one.text()
            for one in sections.values()
            if (item := (one.item or "").upper()) in ("1", "1A", "2", "7")
        }
    except Exception as error:  # Filings are written by thousands of hands, and no parser lists what it may raise.
        raise ValueError(f"its HTML cannot be parsed ({type(error).__name__})") from error
