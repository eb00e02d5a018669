"""What the voters see: each shortlisted ticker's snapshot, its funds' changes and its headlines' tone."""

from collections.abc import Sequence
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, positions_in, values, whole
from agency_assets.core.schema import to_arrow
from agency_assets.llm.repeats import MOST_HEADLINES_READ, Gist, first_tellings

ADDED_FIELDS = ("fund_weight_change", "headline_tone")
_STORIES = 8
_COMPARED_WITH = np.timedelta64(28, "D")
_GOOD_NEWS = (
    r"\b(beats?|tops|raises|raised|upgrade[sd]?|surge[sd]?|soar(s|ed)?|jump(s|ed)?|rall(y|ies|ied)|record high|"
    r"wins|approval|approved|outperform(s|ed)?|buyback|bullish|strong)\b"
)
_BAD_NEWS = (
    r"\b(miss(es|ed)?|cuts|lowers|downgrade[sd]?|plunge[sd]?|tumble[sd]?|slump(s|ed)?|sinks|lawsuit|sued|probe|"
    r"recall(s|ed)?|warns|layoffs|fraud|underperform(s|ed)?|bearish|weak)\b"
)


def with_funds_and_news(snapshots: pa.Table, holdings: pa.Table, news: pa.Table, list_valid_days: int) -> pa.Table:
    added = fund_weight_change(snapshots, holdings, list_valid_days), headline_tone(snapshots, news)
    for name, column in zip(ADDED_FIELDS, added, strict=True):
        snapshots = snapshots.append_column(name, to_arrow(column.round(6), pa.float64()))
    return snapshots


def fund_weight_change(snapshots: pa.Table, holdings: pa.Table, list_valid_days: int) -> Array:
    """From -1, sold out, to 1, newly bought: the funds' summed weight against their lists of four weeks before."""
    holdings = holdings.filter(holdings["is_complete"])
    tickers: Sequence[str] = pc.unique(snapshots["ticker"]).to_pylist()
    ticker, moments = positions_in(snapshots["ticker"], tickers), values(snapshots, "as_of")
    now, before = np.zeros((2, len(snapshots)))
    for fund in sorted(pc.unique(holdings["fund"]).to_pylist()):
        own = holdings.filter(is_among(holdings["fund"], fund))
        lists = own.group_by("as_of").aggregate([("available_at", "max")])
        lists = lists.sort_by([("available_at_max", "ascending"), ("as_of", "ascending")])
        dated, published = values(lists, "as_of"), values(lists, "available_at_max")
        # The spare last column takes the tickers that are not on the shortlist.
        weights = np.zeros((len(lists), len(tickers) + 1))
        places = pc.index_in(own["as_of"], whole(lists["as_of"])).to_numpy(), positions_in(own["ticker"], tickers)
        weights[places] = values(own, "weight_pct")
        newest = np.searchsorted(published, moments, "right") - 1
        earlier = np.array([_list_to_compare(dated, number) for number in range(len(lists))])[newest]
        counts = (newest >= 0) & (earlier >= 0) & (moments - published[newest] < np.timedelta64(list_valid_days, "D"))
        now += weights[newest, ticker] * counts
        before += weights[earlier, ticker] * counts
    larger = np.maximum(now, before)
    return np.asarray((now - before) / np.where(larger > 0, larger, np.nan))


def _list_to_compare(dated: Array, number: int) -> int:
    """Of the older lists known by then, the one nearest to four weeks older; -1 if there is none."""
    older = np.flatnonzero(dated[:number] < dated[number])
    return int(older[np.abs(dated[number] - dated[older] - _COMPARED_WITH).argmin()]) if len(older) else -1


def headline_tone(snapshots: pa.Table, news: pa.Table) -> Array:
    """The mean of +1, 0 or -1 for each of the newest stories, by a short word list. A repeated story counts once."""
    tone, counts = np.full(len(snapshots), np.nan), values(snapshots, "document_count")
    news = news.filter(is_among(news["ticker"], *pc.unique(snapshots["ticker"]).to_pylist()))
    news = news.sort_by([("ticker", "ascending"), ("available_at", "ascending")])
    tickers, known_at = np.array(news["ticker"].to_pylist(), str), values(news, "available_at")
    texts, moments = pc.utf8_lower(news["headline"]), values(snapshots, "as_of")
    good, bad = (pc.count_substring_regex(texts, words).to_numpy() for words in (_GOOD_NEWS, _BAD_NEWS))
    gist_at = cache(lambda place: Gist.of(texts[place].as_py()))
    for row in np.flatnonzero(counts):
        ticker = snapshots["ticker"][row].as_py()
        start, stop = np.searchsorted(tickers, ticker), np.searchsorted(tickers, ticker, "right")
        known = range(start, start + np.searchsorted(known_at[start:stop], moments[row], "right"))
        recent = known[::-1][: min(counts[row], MOST_HEADLINES_READ)]
        if stories := [recent[place] for place in islice(first_tellings(map(gist_at, recent)), _STORIES)]:
            tone[row] = np.sign(good[stories] - bad[stories]).mean()
    return tone
