"""Macro events, headlines and the VIX, as each session could know them."""

from typing import Any

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, lists, masked, values, whole
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.market.market import Cells, Market, pick

MAX_EVIDENCE_DOCUMENTS = 8
MAX_VIX_AGE = np.timedelta64(7, "D")


def source_of(rows: pa.Table, index: Array) -> pa.Array:
    """A manifest entry for the rows at these indices."""
    taken = masked(index, index >= 0)
    source = whole(rows["source"]).dictionary_encode().take(taken)
    return pa.StructArray.from_arrays([source, whole(rows["available_at"]).take(taken)], ["source", "available_at"])


def newer_source(one: pa.Array, other: pa.Array) -> pa.Array:
    """Row by row, the manifest entry that became available later."""
    first, second = (entries.field("available_at").cast(pa.int64()).fill_null(0).to_numpy() for entries in (one, other))
    return pa.concat_arrays([one, other]).take(np.arange(len(one)) + len(one) * (second > first))


def macro_features(market: Market, cells: Cells, policy: DataPolicy) -> dict[str, Any]:
    events, moments = market.known(tables.MACRO_EVENTS), market.as_ofs[:, None]
    ahead = values(events, "starts_at") - moments
    is_near = (
        (values(events, "available_at") <= moments)
        & (ahead >= np.timedelta64(0, "h"))
        & (ahead <= np.timedelta64(policy.macro_event_hours, "h"))
    )
    per_session = lists(is_near.sum(axis=1), whole(events["event"]).take(np.nonzero(is_near)[1]))
    return {"macro_events_next_48h": per_session.take(cells.session)}


def news_features(market: Market, cells: Cells, policy: DataPolicy) -> dict[str, Any]:
    news = market.known_for_tickers(tables.NEWS).sort_by([("ticker", "ascending"), ("available_at", "ascending")])
    known_from = market.first_session_knowing(news)
    old_from = np.searchsorted(market.as_ofs, values(news, "available_at") + np.timedelta64(policy.news_days, "D"))

    def passed_by(first_session: Array) -> Array:
        counts = np.zeros((len(market.sessions) + 1, len(market.tickers)), np.int64)
        np.add.at(counts, (first_session, market.ticker_index(news)), 1)
        return cells.of(np.cumsum(counts, axis=0))

    count = passed_by(known_from) - passed_by(old_from)
    newest = np.where(count > 0, cells.of(market.newest_known(news)), -1)
    listed = np.minimum(count, MAX_EVIDENCE_DOCUMENTS)
    steps_back = np.arange(listed.sum()) - np.repeat(np.cumsum(listed) - listed, listed)
    return {
        "document_count": count,
        "evidence_doc_ids": lists(listed, whole(news["doc_id"]).take(np.repeat(newest, listed) - steps_back)),
        "news_source": source_of(news, newest),
    }


def vix_features(market: Market, cells: Cells) -> dict[str, Any]:
    closes = market.known(tables.VIX).sort_by("available_at")
    newest = np.searchsorted(values(closes, "available_at"), market.as_ofs, "right") - 1
    is_recent = market.days - pick(values(closes, "date"), newest) <= MAX_VIX_AGE
    index = np.where(is_recent, newest, -1)[cells.session]
    return {"vix_level": pick(values(closes, "close"), index), "vix_source": source_of(closes, index)}
