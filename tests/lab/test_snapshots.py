import os

import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.ingest.demo_market import LAST_SESSION
from agency_assets.lab.snapshots import Snapshots
from resources.storage.column_cache import ColumnCache
from tests.support.homes import rewrite, set_policy

SESSIONS = nyse().between(nyse().shift(LAST_SESSION, -4), LAST_SESSION)
COLUMNS = ["tradability_status", "rsi_14", "last_price", "stop_distance"]


def rows(snapshots):
    return snapshots.rows(SESSIONS, COLUMNS).to_pylist()


def test_computed_rows_equal_a_replays_and_a_replays_are_not_computed_again(traded_home, demo_data, monkeypatch):
    monkeypatch.setattr(ColumnCache, "write", lambda *_: None)
    stored = traded_home.lake.read(tables.SNAPSHOT, SESSIONS).to_pylist()
    assert Snapshots(demo_data).rows(SESSIONS).to_pylist() == stored
    monkeypatch.setattr("agency_assets.validation.backtest.has_stored_features", lambda *_: True)
    monkeypatch.setattr("agency_assets.pipeline.batch.Batch.assume", None)
    assert Snapshots(traded_home).rows(SESSIONS).to_pylist() == stored


def test_stored_and_computed_years_join(traded_home, monkeypatch):
    monkeypatch.setattr("agency_assets.validation.backtest.has_stored_features", lambda _, own, __: SESSIONS[0] in own)
    sessions = [nyse().shift(LAST_SESSION, -260), LAST_SESSION]
    assert (
        Snapshots(traded_home).rows(sessions).to_pylist()
        == traded_home.lake.read(tables.SNAPSHOT, sessions).to_pylist()
    )


def test_a_later_process_computes_nothing_whatever_its_strategy(untraded_home, monkeypatch):
    first = rows(Snapshots(untraded_home))
    set_policy(untraded_home, "strategy", rank_by="rsi_14")
    monkeypatch.setattr("agency_assets.lab.snapshots.batch_under", None)
    assert rows(Snapshots(untraded_home)) == first


def test_other_data_or_settings_are_noticed(untraded_home):
    first = rows(snapshots := Snapshots(untraded_home))
    set_policy(untraded_home, "exits", initial_stop_atr_mult=3)
    assert (wider := rows(snapshots)) != first
    rewrite(
        untraded_home,
        tables.BARS,
        lambda bars: bars.set_column(bars.column_names.index("close"), "close", bars["open"]),
    )
    assert rows(snapshots) != wider


def test_no_damage_to_a_cached_file_gives_other_rows(tmp_path):
    cache, table = ColumnCache(tmp_path), pa.table({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    cache.write("key", table)
    whole = (path := tmp_path / "cache" / "key.zip").read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 3]) + whole[at + 1 :] for at in range(len(whole))]
    outcomes = set()
    for content in (*flipped, whole[:100], b""):
        path.write_bytes(content)
        outcomes.add((found := cache.read("key", ["a", "b"])) and pa.table(found).equals(table))
    assert outcomes == {None, True}


@pytest.mark.parametrize("is_used", [True, False])
def test_a_full_cache_drops_what_was_used_longest_ago(tmp_path, is_used):
    cache, table = ColumnCache(tmp_path, most_bytes=20_000), pa.table({"a": [1.0] * 1000})
    for moment, key in enumerate("ab"):
        cache.write(key, table)
        os.utime(tmp_path / "cache" / f"{key}.zip", (moment, moment))
    if is_used:
        cache.read("a", ["a"])
    cache.write("c", table)
    assert {path.stem for path in (tmp_path / "cache").iterdir()} == {"a" if is_used else "b", "c"}
