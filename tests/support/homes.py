"""Filling, changing and comparing homes."""

import hashlib
import os
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.universe import Answers, Candidates, Review
from agency_assets.decision.assets import ANALYSIS
from agency_assets.execution.assets import CHAIN
from agency_assets.execution.planning.sessions import record_plans, store_sessions
from agency_assets.features.assets import SNAPSHOT
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.pipeline.batches import check_stage, new_batch
from agency_assets.replay.into_home import replay_into
from resources.storage import views
from resources.storage.policy_files import write_section

DATA = Path(os.environ.get("AGENCY_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")
day = date.fromisoformat


def replay(home, first, last):
    return replay_into(home, nyse().between(first, last), lambda: None, may_replace=True)


def sql(home, query):
    with views.connect(home.lake.root) as connection:
        return connection.execute(query).fetchall()


def load(home, name, content, **options):
    """Imports text, bytes or a frame as a file of that name."""
    path = home.root.parent / name
    if isinstance(content, pd.DataFrame):
        content.to_parquet(path) if name.endswith(".parquet") else content.to_csv(path, index=False)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    [report] = import_files(home, [path], ImportOptions(**options), datetime.now(UTC), lambda _: None).files
    return report


def set_policy(home, section, **changes):
    current = getattr(home.policy(), section)
    write_section(home.policy_folder / f"{section}.yaml", type(current).model_validate(dict(current) | changes))


def review(**changes):
    fields = {"themes": ["ai"], "reason": "test", "theme_is_core": "yes", "answers": Answers.clean()}
    return Review(**fields | {"reviewed_on": day("2024-01-02")} | changes)


def set_reviews(home, **reviews):
    write_section(home.policy_folder / "candidates.yaml", Candidates(reviews=reviews))


def bars(ticker, closes, last="2024-03-01", volume=1_000_000):
    """Bars that end on `last`, each opening at its close with a range of 1 % either way."""
    closes = np.asarray(closes, float)
    days = nyse().between(date.min, day(last))[-len(closes) :]
    prices = {"open": closes, "high": closes * 1.01, "low": closes * 0.99, "close": closes}
    return pd.DataFrame({"ticker": ticker, "date": days, **prices, "volume": volume})


def analysed(home, session, until=SNAPSHOT):
    """The rows of one analysis stage, by ticker."""
    batch = new_batch(home, [day(session)], home.conditions())
    for stage in ANALYSIS[: ANALYSIS.index(until) + 1]:
        rows = batch.build(stage)
        if stage is not until:
            batch.judge(stage)
    return {row["ticker"]: row for row in rows.to_pylist()}


def chain_rows(home, until=date.max):
    wanted = (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES, tables.VERDICTS)
    rows = {table.name: home.lake.everything(table) for table in wanted}
    rows["check_verdicts"] = rows["check_verdicts"].sort_by([(name, "ascending") for name in tables.VERDICTS.key])
    return {name: part.filter(pa.compute.field("session") <= until) for name, part in rows.items()}


def differing_tables(one, other):
    return [name for name in one if not one[name].equals(other[name])]


def rewrite(home, table, change):
    """With a new checksum, as a bug in Agency would."""
    for path in home.lake.files(table):
        home.lake.put({f"{table.name}/{path.name}": change(home.lake.read_files(table, [path]))})


def unmake(home, paths):
    """As if those files had never been written."""
    home.lake.checksums.move_in(dict.fromkeys(map(home.lake.name_of, paths)))


def copy_raw_tables(source, target):
    for table in tables.RAW_TABLES:
        files = source.lake.files(table)
        target.lake.put({f"{table.name}/{path.name}": source.lake.read_files(table, [path]) for path in files})


def edit_stored_row(home, table, session, change, where=lambda _: True):
    """Changes the first matching row of a session behind the pipeline's back."""
    rows = home.lake.read(table, [session]).to_pylist()
    change(next(row for row in rows if where(row)))
    home.lake.writer.write(table, [session], pa.Table.from_pylist(rows, table.schema))


def fingerprint(home):
    ignored = ("ledger.sqlite", ".lock", ".sync-lock", ".audit.lock", ".ledger-checked", "stash.jsonl")
    files = [path for path in home.root.rglob("*") if path.is_file() and not path.name.startswith(ignored)]
    files = [path for path in files if not path.match("spare/policy/*")]  # They follow the user's edits.
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}, home.ledger.head()


def plan_without_dagster(home, session):
    """The steps of plan_session, without the seconds that Dagster adds."""
    for stage in CHAIN:
        list(store_sessions(home, [session], stage))
        assert all(verdict.passed for verdict in check_stage(home, [session], stage))
    record_plans(home, [session])
