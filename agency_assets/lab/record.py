"""Every trial and look of a home, the newest first."""

from agency_assets.core import tables
from resources.storage.lake import ParquetLake
from resources.storage.queries import Row


def trials_on_record(lake: ParquetLake) -> list[Row]:
    """With the account's last value in place of its days. A sweep keeps none."""
    rows = lake.everything(tables.TRIALS)
    navs = (days[len(days) - 1]["nav_usd"].as_py() if len(days) else None for days in rows["days"])
    found = [row | {"nav_usd": nav} for row, nav in zip(rows.drop_columns("days").to_pylist(), navs, strict=True)]
    return sorted(found, key=lambda row: (row["tried_at"], row["run_id"]), reverse=True)


def looks_on_record(lake: ParquetLake) -> list[Row]:
    newest_first = [("looked_at", "descending"), ("expression", "ascending")]
    return list(lake.everything(tables.LOOKS).sort_by(newest_first).to_pylist())
