import json
import sqlite3

import pytest

from agency_assets.core import tables
from tests.support.homes import day, edit_stored_row, fingerprint, rewrite, unmake


def test_the_demo_runs_says_that_it_is_synthetic_and_gives_way_to_a_real_home(agency):
    demo = agency("demo")
    assert demo.code == 0
    for expected in (
        "SYNTHETIC",
        "Max drawdown",
        "DEMO-INDEX",
        "already held",
        "spread",
        "automatic operator",
        "agency up",
    ):
        assert expected in demo.out
    assert "only synthetic data" in agency("import", ".").err
    assert "in place of the demo" in agency("init", "--mode", "replay").out
    assert agency("sql", "select count(*) as n from trades", "--format", "csv").out == "n\n0\n"
    assert "already a replay home" in agency("demo").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --session 2024-03-29", "a market holiday, not an NYSE session. Use 2024-03-28 or 2024-04-01"),
        ("run --session 2024-03-09", "a Saturday"),
        ("run --session 2019-03-04", "Use a session from 2022-11-01 to 2026-01-02"),
        ("run --session 9999-01-01", "out of range"),
        ("run --session 2024-02-30", "YYYY-MM-DD"),
        ("replay --from 2024-03-05 --to 2024-03-04", "Swap them"),
        ("replay --from 2024-07-04 --to 2024-07-04", "a market holiday"),
        ("replay --from 2024-03-04 --to 2030-01-04", "Prices run from 2022-11-01 to 2025-12-31"),
        ("why DEMO-01 --session 2024-12-25", "a market holiday"),
        ("why DEMO-01 --session 2023-12-20", "agency run --session 2023-12-20"),
        ("universe add AAA --theme oil --reason x", "Use one of ai,"),
        ("universe add A;B --theme ai --reason x", "is not a ticker"),
        ("sql selec", "syntax error"),
        ("sql checkpoint", "read-only"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_nothing(agency, traded_home, arguments, message):
    before, outcome = fingerprint(traded_home), agency(*arguments.split())
    assert outcome.code in (1, 2)
    assert message in outcome.err
    assert fingerprint(traded_home) == before


@pytest.mark.parametrize("arguments", ["status", "run", "verify", "why A", "sql x", "universe list", "import ."])
def test_without_a_home_each_command_says_how_to_make_one(agency, tmp_path, arguments):
    assert "agency init" in agency(*arguments.split()).err
    assert not (tmp_path / "home").exists()


@pytest.mark.usefixtures("empty_home")
@pytest.mark.parametrize("arguments", ["status", "run", "universe list", "replay --from 2024-01-02 --to 2024-01-03"])
def test_an_empty_home_points_to_import(agency, arguments):
    outcome = agency(*arguments.split())
    assert "agency import" in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_position_pct: 0.1",
            "max_position_pct: 10",
            "max_position_pct is '10'. It should be a fraction from 0.005 to 0.5. Did you mean 0.1?",
        ),
        ("max_position_pct: 0.1", "max_position_pct: nan", "max_position_pct is 'nan'"),
        ("max_position_pct: 0.1", "max_position_pct: 0.5", "must not exceed emergency_position_pct"),
        ("max_position_pct: 0.1", "max_positon_pct: 0.1", "Did you mean max_position_pct?"),
        ("max_position_pct: 0.1", "max_position_pct: [0.1", "risk.yaml, line"),
        ("max_position_pct: 0.1", "max_theme_pct: 0.1", "max_theme_pct is set twice"),
        ("max_position_pct: 0.1", "max_position_pct: " + "[" * 999, "levels of nesting"),
    ],
)
def test_a_bad_policy_value_names_its_file_and_setting(agency, untraded_home, old, new, message):
    path = untraded_home.policy_folder / "risk.yaml"
    path.write_text(path.read_text().replace(old, new))
    before, outcome = fingerprint(untraded_home), agency("replay", "--from", "2024-01-02", "--to", "2024-01-03")
    assert (outcome.code, fingerprint(untraded_home)) == (1, before)
    assert "risk.yaml" in outcome.err
    assert message in outcome.err


def test_status_shows_the_account_its_holdings_and_the_plan(agency, demo_history):
    out = agency("status", "--home", demo_history.root).out
    for expected in ("synthetic", "Account at the close of 2025-12-31", "Exit health: green", "Plan for 2025-12-31"):
        assert expected in out


@pytest.mark.parametrize(
    ("ticker", "session", "phrases"),
    [
        (
            "demo-split",
            "2024-03-11",
            ["valuation", "bear: opened", "CIO        buy", "split +228", "Exit       the holding limit"],
        ),
        ("DEMO-SPLIT", "2024-03-12", ["Held       76 shares since 2024-03-11"]),
        ("DEMO-SPLIT", "2024-03-08", ["dropped before any vote: no cash is free"]),
        ("DEMO-OIL", "2024-03-11", ["EXCLUDED: SIC code 2911"]),
        ("DEMO-08", "2024-03-11", ["not screened: it ranked"]),
        ("NOPE", "2024-03-11", ["was not a candidate"]),
    ],
)
def test_why_tells_the_story_up_to_where_it_ended(agency, demo_history, ticker, session, phrases):
    out = agency("--home", demo_history.root, "why", ticker, "--session", session).out
    assert [phrase for phrase in phrases if phrase not in out] == []


@pytest.mark.usefixtures("empty_home")
def test_sql_keeps_text_as_text_in_each_format(agency):
    query = "select '=1+1' as t, -1.5::decimal(4, 1) as n, date '2024-03-04' as d, ['[b]x'] as l, 'nan'::double as x"
    assert json.loads(agency("sql", query, "--format", "json").out) == [
        {"t": "=1+1", "n": -1.5, "d": "2024-03-04", "l": ["[b]x"], "x": None}
    ]
    assert agency("sql", query, "--format", "csv").out.splitlines()[1].startswith("'=1+1,-1.5,2024-03-04,")
    assert "[b]x" in agency("sql", query).out


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("update audit set body = replace(body, '100000', '900000') where kind = 'Posting'", "record 2 was changed"),
        ("delete from audit where seq = 9", "record 9 is missing from the ledger"),
        ("delete from audit where seq > 100", "record 101 is missing from the ledger"),
    ],
)
def test_verify_finds_a_changed_removed_or_cut_off_record(agency, traded_home, statement, message):
    with sqlite3.connect(traded_home.root / "ledger.sqlite") as ledger:
        ledger.execute(statement)
    outcome = agency("verify")
    assert outcome.code == 4
    assert message in outcome.err


def test_verify_finds_a_changed_mirror(agency, traded_home):
    path = traded_home.ledger.mirror.path
    path.write_text(path.read_text().replace('"buy"', '"skip"', 1))
    assert "differs in audit.jsonl" in agency("verify").err


def test_verify_finds_a_changed_table_and_changed_raw_data(agency, traded_home):
    edit_stored_row(traded_home, tables.HEALTH, day("2024-03-11"), lambda row: row.update(nav_usd=1e6))
    assert "2024-03-11: the stored position_health differs" in agency("verify").out
    rewrite(traded_home, tables.VIX, lambda rows: rows.slice(0, 0))
    assert "feature_snapshot no longer comes out as the ledger recorded it" in agency("verify").out


def test_damage_is_named_and_nothing_is_traded_over_it(agency, traded_home):
    traded_home.lake.files(tables.HEALTH)[-1].write_text("junk")
    assert "2025-12.parquet" in agency("status").err
    unmake(traded_home, traded_home.lake.files(tables.BARS)[-3:-2])
    assert (
        "no prices from 2025-10-01 to 2025-10-31"
        in agency("replay", "--from", "2025-09-02", "--to", "2025-12-01", "--yes").err
    )
    with traded_home.ledger.mirror.path.open("a") as mirror:
        mirror.write("junk\n")
    before = traded_home.ledger.head()
    assert "audit.jsonl does not agree" in agency("replay", "--from", "2024-01-02", "--to", "2024-01-03", "--yes").err
    assert traded_home.ledger.head() == before
