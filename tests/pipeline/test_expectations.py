import subprocess
import sys

import pyarrow as pa

from agency_assets.features.expectations import tradable_suite, unmet_by_column, unmet_by_library

SUITE = tradable_suite(5.0, 0.5)
SOUND = {"last_price": 20.0, "atr_14": 1.0, "rsi_14": 50.0, "volume_today": 1e6, "return_1d": 0.01} | {
    "target_reference": 23.0,
    "suggested_stop_reference": 18.0,
    "is_stale": False,
}
NUMBERS = (None, float("nan"), float("inf"), -1.0, -0.5, 0.0, 0.5, 4.99, 5.0, 18.0, 23.0)


def test_great_expectations_and_the_columns_find_the_same_planted_faults():
    planted = [{name: number} for name in SOUND if name != "is_stale" for number in NUMBERS]
    planted += [{"is_stale": True}, {"is_stale": None}, {"target_reference": None, "suggested_stop_reference": None}]
    rows = pa.Table.from_pylist([SOUND, *(SOUND | fault for fault in planted)])
    unmet = unmet_by_column(rows, SUITE)
    assert unmet == unmet_by_library(rows, SUITE)
    assert [label for label, _ in unmet] == [one.label for one in SUITE]
    assert unmet_by_column(rows[:1], SUITE) == unmet_by_library(rows[:1], SUITE) == []


def test_the_replay_command_imports_neither_dagster_nor_great_expectations():
    code = "import sys, agency_assets.cli.replay; print({'dagster', 'great_expectations'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
