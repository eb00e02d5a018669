"""Slips in the settings files, and commands that edit those files."""

from typing import get_args

import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.ranges import range_of, slips
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.core.policy.universe import Candidates, Exclusion
from agency_assets.core.schema import Model
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.stored_plans import conditions_for_exits
from docs.reference import FILES
from resources.storage.home import Home
from resources.storage.policy_files import write_section
from tests.support.homes import review


def fields(model):
    for name, field in model.model_fields.items():
        kinds = [field.annotation]
        for kind in kinds:
            kinds += get_args(kind)
            if isinstance(kind, type) and issubclass(kind, Model):
                yield from fields(kind)
        if int in kinds or float in kinds:
            yield name, field


def test_each_number_has_a_range_that_holds_its_default():
    unbounded = [name for model in FILES.values() for name, field in fields(model) if not range_of(field)]
    assert unbounded == ["telegram_chat_id", "telegram_user_id"]
    assert [slip for model in FILES.values() for slip in slips(model, dict(model()))] == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("exits", "take_profit_pct: 8", "'8'. It should be a fraction from 0.005 to 0.9. Did you mean 0.08?"),
        ("exits", "take_profit_pct: 8 %", "Did you mean 0.08?"),
        ("risk", "risk_per_trade_pct: 1", "Did you mean 0.01?"),
        ("risk", "max_theme_pct: 30", "Did you mean 0.3?"),
        ("exits", "stressed_vix: 0.25", "It should be from 10 to 100."),
        ("validation", "sweep_stop_atr: [2, 300]", "sweep_stop_atr.1 is '300'"),
        ("models", "models: {a: {name: a, family: a, temperature: 70}}", "models.a.temperature is '70'"),
        ("risk", "# max_position_pct: 0.05\n", "only comments"),
        ("risk", "---\n# max_position_pct: 0.05\n", "only comments"),
        ("candidates", "reviews: {NVDA: {}, nvda: {}}", "NVDA and nvda are the same ticker"),
        ("candidates", "exclusions: {BRK.B: {reason: a}, BRK-B: {reason: b}}", "are the same ticker"),
    ],
)
def test_a_slip_is_refused_with_its_file(empty_home, file, text, message):
    (empty_home.policy_folder / f"{file}.yaml").write_text(text)
    with pytest.raises(AgencyError, match=f"{file}.yaml") as refusal:
        empty_home.policy()
    assert message in str(refusal.value)


@pytest.mark.usefixtures("empty_home")
def test_a_typed_value_has_the_same_range(agency):
    assert "Did you mean 0.08?" in agency("compare", "take_profit_pct=8").err


def test_a_kept_policy_loads_whatever_the_ranges_say():
    kept = Policy(exits=ExitPolicy(take_profit_pct=8))
    assert Policy.model_validate_json(kept.model_dump_json()) == kept


def test_exits_go_on_while_a_value_is_out_of_range(planned):
    home = planned.home
    planned_under = Conditions.of(home.policy(), "paper").policy_hash
    (home.policy_folder / "exits.yaml").write_text("take_profit_pct: 8")
    path = home.root / "providers.yaml"
    path.write_text(path.read_text().replace("alpaca: 100000.0", "alpaca: 1e9"))
    with pytest.raises(AgencyError, match="requests_per_minute"):
        home.provider_settings()
    assert conditions_for_exits(home).policy_hash == planned_under
    perform(home, "manage_exits")


CANDIDATES = """\
# My list
exclusions:  # none is final
    # Ask Ann first
    old: {reason: "no, 阿里巴巴é #1", since: 2024-01-02}  # since the merger
    # About ON
    ON: {reason: why}

# Reviewed in spring
reviews:
    TRUE:
        themes: [ai]  # or tech?
        # From the annual report
        reason: cars
        reviewed_on: 2024-01-02
# The end
"""


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_an_edit_leaves_comments_and_other_entries_where_they_are(empty_home, ending, encoding):
    path = empty_home.policy_folder / "candidates.yaml"
    path.write_text(CANDIDATES, encoding, newline=ending)
    before = empty_home.policy().candidates
    wanted = Candidates(
        exclusions={"ON": before.exclusions["ON"], "NEW": Exclusion(reason="a: b")},
        reviews={"TRUE": before.reviews["TRUE"].model_copy(update={"themes": ["tech"], "theme_is_core": "yes"})},
    )
    write_section(path, wanted)
    assert empty_home.policy().candidates == wanted
    assert path.read_text() == (
        CANDIDATES.replace('old: {reason: "no, 阿里巴巴é #1", since: 2024-01-02}  ', "")
        .replace("why}\n", "why}\n    NEW: {reason: 'a: b', since: '0001-01-01'}\n")
        .replace("[ai]  #", "[tech] #")
        .replace("# The end", "        theme_is_core: 'yes'\n# The end")
    )


@pytest.mark.parametrize(
    "text",
    [
        "{}  # one\n# two",
        "# one\nreviews: {}  # two\n",
        "reviews: {  # one\n  # two\n}\n",
        "exclusions:\n  A:  # one\n    reason: |\n      # text\n# two\n",
    ],
)
def test_comments_survive_in_any_layout(empty_home, text):
    (path := empty_home.policy_folder / "candidates.yaml").write_text(text)
    write_section(path, wanted := Candidates(reviews={"AAA": review(reason="two\n\nlines # é")}))
    assert empty_home.policy().candidates == wanted
    assert [path.read_text().count(comment) for comment in ("# one", "# two", "# text")] == [1, 1, 0]


def test_commands_and_an_upgrade_keep_comments(agency, empty_home):
    paths = [empty_home.root / name for name in ("policy/candidates.yaml", "research.yaml", "home.yaml")]
    for path in paths:
        text = path.read_text().replace("format_version: 2", "format_version: 1")
        path.write_text(f"# Mine\n{text.replace('rules_version: ', '# rules_version: ')}")
    before = [path.read_text() for path in paths]
    assert agency("universe", "exclude", "AAA", "--reason", "no").code == 0
    assert agency("watchlist", "set", "chips", "NVDA").code == 0
    assert Home(empty_home.root).settings == empty_home.settings
    for path, old in zip(paths, before, strict=True):
        assert path.read_text() != old
        assert {line for line in old.splitlines() if line.startswith("#")} <= set(path.read_text().splitlines())
