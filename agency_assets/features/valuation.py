"""What a price assumes of the future, and how it compares with the rest of its theme."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, positions_in, sort_key, whole
from agency_assets.market.market import Cells

_YEARS, _DISCOUNT_RATE, _LASTING_GROWTH = 10, 0.10, 0.025
_LEAST_GROWTH, _MOST_GROWTH = -0.5, 1.0
_MIN_PEERS = 5


def valuation_features(members: pa.Table, cells: Cells, multiples: dict[str, Array]) -> dict[str, Array]:
    themes = _Themes(members, cells)
    return {
        "implied_growth": implied_growth(multiples["valuation_fcf_multiple"]),
        "sales_multiple_vs_peers": themes.against_median(multiples["valuation_sales_multiple"]),
        "earnings_multiple_vs_peers": themes.against_median(multiples["valuation_earnings_multiple"]),
    }


def implied_growth(fcf_multiple: Array) -> Array:
    """A reverse DCF. The fair multiple rises with growth alone, so one curve, read backwards, serves every row."""
    growth = np.linspace(_LEAST_GROWTH, _MOST_GROWTH, 1501)
    present_values = np.cumprod(np.tile((1 + growth) / (1 + _DISCOUNT_RATE), (_YEARS, 1)), axis=0)
    terminal = present_values[-1] * (1 + _LASTING_GROWTH) / (_DISCOUNT_RATE - _LASTING_GROWTH)
    return np.asarray(np.interp(fcf_multiple, present_values.sum(axis=0) + terminal, growth, np.nan, np.nan))


class _Themes:
    """A group is one theme in one session. A ticker counts in all of its themes, and is compared with its first."""

    def __init__(self, members: pa.Table, cells: Cells) -> None:
        themes = whole(members["themes"])
        names = pc.unique(themes.flatten()).to_pylist()
        row = pc.list_parent_indices(themes).to_numpy()
        group = cells.session[row] * len(names) + positions_in(themes.flatten(), names)
        is_first, is_peer = np.diff(row, prepend=-1) > 0, is_among(members["status"], "APPROVED")[row]
        self._own_group = np.full(len(members), -1)
        self._own_group[row[is_first]] = group[is_first]
        self._peer_row, self._peer_group = row[is_peer], group[is_peer]

    def against_median(self, multiple: Array) -> Array:
        is_known = np.isfinite(multiple[self._peer_row])
        group, figure = self._peer_group[is_known], multiple[self._peer_row[is_known]]
        order = figure.argsort()
        order = order[sort_key(group[order]).argsort(kind="stable")]
        groups = np.arange(-1, self._own_group.max(initial=-1) + 1)
        start, stop = (np.searchsorted(group[order], groups, side) for side in ("left", "right"))
        middle = np.where(stop - start >= _MIN_PEERS, [(start + stop - 1) // 2, (start + stop) // 2], -1)
        medians = np.append(figure[order], np.nan)[middle].mean(axis=0)
        return np.asarray(multiple / medians.take(self._own_group + 1) - 1)
