"""The wheel works away from the checkout, and a home away from where it was made."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import duckdb
import pytest
from hatchling.builders.wheel import WheelBuilder

from agency_assets.core import tables
from tests.support.homes import day, replay

CHECKOUT = Path(__file__).parents[2]
_USE_THE_WHEEL = """
import importlib, pkgutil, sys
import agency_assets
assert agency_assets.__file__.startswith(sys.argv[1]), agency_assets.__file__
for module in pkgutil.walk_packages(agency_assets.__path__, "agency_assets."):
    importlib.import_module(module.name)
from agency_assets.cli.main import app
for line in ("replay --from 2024-03-04 --to 2024-03-08", "tax 2024"):
    app(line.split(), standalone_mode=False)
from agency_assets.definitions import defs
print("jobs:", len(defs().get_repository_def().get_all_jobs()))
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_one_package_with_all_its_files(unpacked):
    assert [path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"] == ["agency_assets"]
    files = [path for path in (CHECKOUT / "agency_assets").rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in files if not (unpacked / path.relative_to(CHECKOUT)).exists()] == []


@pytest.mark.usefixtures("untraded_home")
def test_the_wheel_works_beside_a_users_own_resources_and_sensors(unpacked, tmp_path):
    (work := tmp_path / "work" / "sensors").mkdir(parents=True)
    for own in (work / "__init__.py", work.with_name("resources.py")):
        own.write_text("raise SystemExit('The module of the user was imported.')")
    environment = os.environ | {"PYTHONPATH": f"{work.parent}{os.pathsep}{unpacked}"}
    command = [sys.executable, "-c", _USE_THE_WHEEL, str(unpacked)]
    done = subprocess.run(command, cwd=work.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(part in done.stdout for part in ("(5 sessions)", "tax-2024.html", "jobs: "))


def test_an_analyst_in_any_folder_finds_a_comment_on_every_view_and_column(traded_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("home/agency.duckdb", read_only=True) as analyst:
        views = analyst.sql("select view_name, comment from duckdb_views() where not internal").fetchall()
        columns = analyst.sql("select column_name, comment from duckdb_columns() where not internal").fetchall()
        assert len(analyst.sql("from trades").df()) == len(traded_home.lake.everything(tables.TRADES)) > 0
    assert len(views) == len(tables.ALL_VIEWS)
    assert len(columns) == sum(len(table.schema) for table in tables.ALL_VIEWS)
    assert [name for name, comment in (*views, *columns) if not (comment or "").strip()] == []


def test_a_moved_home_carries_on(agency, untraded_home, tmp_path):
    replay(untraded_home, day("2024-03-04"), day("2024-03-05"))
    untraded_home.ledger.close()
    moved = shutil.move(untraded_home.root, tmp_path / "it's [moved]")
    for line in ("replay --from 2024-03-06 --to 2024-03-07", "verify", "status"):
        assert agency(*line.split(), "--home", moved).code == 0
    with duckdb.connect(moved / "agency.duckdb", read_only=True) as analyst:
        assert analyst.sql("select count(*) from position_health").fetchall() == [(4,)]
    assert not untraded_home.root.exists()
