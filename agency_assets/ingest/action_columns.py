"""The splits and dividends that a file of bars gives in columns of its own.

They are derived anew with the bars and never stored apart, so they leave with their file.
"""

from datetime import datetime

import pandas as pd

from agency_assets.ingest import kinds
from agency_assets.ingest.options import Basis
from agency_assets.ingest.source import Source

_KEY = ["ticker", "date"]


def splits_in(bars: Source) -> Source | None:
    if "split_ratio" not in bars.rows:
        return None
    rows = bars.rows[(bars.rows["split_ratio"] > 0) & (bars.rows["split_ratio"] != 1)]
    kind = rows.get("split_kind", pd.Series(dtype="str")).astype("str")
    return _source(bars, kinds.SPLITS, rows[_KEY].assign(ratio=rows["split_ratio"], kind=kind))


def dividends_in(bars: Source, traded: pd.DataFrame) -> Source | None:
    if "dividend" not in traded:
        return None
    rows = traded[traded["dividend"] > 0]
    return _source(bars, kinds.DIVIDENDS, rows[_KEY].assign(amount=rows["dividend"]))


def _source(bars: Source, kind: kinds.Kind, rows: pd.DataFrame) -> Source | None:
    if not len(rows):
        return None
    source = Source(bars.name, kind, rows, Basis.AS_TRADED)
    source.rows = kind.clean(rows, source.rejected, datetime.max)  # Neither kind reads the time.
    bars.actions.append(source)
    return source


def report_actions(bars: Source) -> None:
    for actions in bars.actions:
        name, rejected = actions.kind.name, actions.rejected
        bars.rejected.notes.append(f"its column of {name} is imported too")
        bars.rejected.flagged += rejected.flagged
        bars.rejected.flagged += [
            issue._replace(reason=f"left out of the {name}: {issue.reason}") for issue in rejected.set_aside
        ]
