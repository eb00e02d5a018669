"""Puts each filing's share count on the split basis of its own filing day."""

from datetime import date

import numpy as np
import pandas as pd

from agency_assets.ingest.price_adjustment import SplitIndex

_TOLERANCE = np.log(1.5)
"""Buybacks and new issues move a count by less than this; a split that nobody recorded, by more."""
_ABSURD = np.log(10)


def shares_as_filed(
    filings: pd.DataFrame, splits: pd.DataFrame, companies: pd.DataFrame, restated_through: date
) -> pd.Series:
    """Vendors may or may not restate counts for later splits.

    For each ticker and period type, the reading that fits today's known count better wins. Where
    neither fits, the count is left out, and market cap is not evaluated.
    """
    today = companies.set_index("ticker")
    known = filings["ticker"].map((today["market_cap"] / today["last_sale"]).where(today["last_sale"] > 0))
    known = known.astype(float).where(lambda count: count > 0)
    index = SplitIndex(splits)
    factor = index.later_factor(filings, "filed", through=restated_through)
    # The known count may be older or newer than any split after that.
    since = index.later_factor(filings, "filed", through=date(2200, 1, 1)) / factor

    def misfit_of(shares: pd.Series) -> pd.Series:
        return np.minimum(np.log(shares / known).abs(), np.log(shares * since / known).abs())

    misfit = pd.DataFrame({"restated": misfit_of(filings["shares"]), "as_filed": misfit_of(filings["shares"] * factor)})
    series = [filings["ticker"], filings["period"]]
    average = misfit.groupby(series).transform("mean")
    is_restated = average["restated"] < average["as_filed"]
    chosen = misfit["restated"].where(is_restated, misfit["as_filed"])
    rejected = misfit["as_filed"].where(is_restated, misfit["restated"])

    newest = chosen.loc[filings["filed"].sort_values(kind="stable").index].groupby(series).transform("last")
    is_outlier = (chosen > _ABSURD) | ((chosen > _TOLERANCE) & (rejected < chosen))
    is_settled = (newest.reindex(filings.index) <= _TOLERANCE) & ~is_outlier
    return (filings["shares"] / np.where(is_restated, factor, 1)).round().where(is_settled)
