"""The chart kit and the validation page, on an invented report."""

import math
import random
import re
from datetime import date, timedelta

import pytest

from agency_assets.core.contracts import validation as v
from agency_assets.reporting.pages import _environment, charts
from agency_assets.reporting.pages.axes import date_axis, value_axis
from agency_assets.reporting.pages.charts import Candle, Marker, Series
from agency_assets.reporting.pages.validation import gate_rows, validation_page

END = date(2024, 12, 31)
MARKUP = '"><script>alert(1)</script>'


def row(model, *values):
    return model(**dict(zip(model.model_fields, values, strict=False)))


def invented_report(text="Invented"):
    rng = random.Random(7)
    sessions = [day for n in range(3200, -1, -1) if (day := END - timedelta(n)).weekday() < 5]
    moves = [rng.gauss(0.0005, 0.01) for _ in sessions]
    days = [
        row(v.Day, day, move / 3 + rng.gauss(0, 0.002), move * 1.2, move * 0.4, move + rng.gauss(0, 0.003))
        for day, move in zip(sessions, moves, strict=True)
    ]
    windows = [(date(y - 2, 1, 2), date(y - 1, 12, 1), date(y, 1, 2), date(y, 12, 30)) for y in range(2018, 2025)]
    periods = [row(v.Period, text, 120, -0.04, -0.06, None, -0.08)]
    return v.BacktestReport(
        session=END, subject=text, policy_hash=text, strategy_hash=text, first_session=sessions[0], sessions=len(days),
        caveats=[text], missing_bars_pct=0.004, look_ahead_faults=[text], lockbox_hash=text, pbo=0.41, dsr=0.12,
        whites_rc_pvalue=0.0002, edge_vs_d=-0.021, approximation_correlation=0.93, approximation_yearly_gap=0.006,
        brier=0.26, base_rate_brier=0.249, ece=0.08, brier_interval=[0.25, 0.27], ece_interval=[0.06, 0.1], days=days,
        systems=[row(v.Performance, n, text, 9, 0.4, 0.04, 0.6, -0.1, 0.4, -0.02, 0.4, None) for n in ("C", text)],
        folds=[row(v.Fold, *window, text, *(rng.gauss(m, 0.03) for m in (0.06, 0, -0.02))) for window in windows],
        slippage_sensitivity=[row(v.SlippageLevel, s, 0.06 - 20 * s, 0.07 - 5 * s, -0.01 - 15 * s)
                              for s in (0, 0.001, 0.002, 0.003, 0.005)],
        regime_breakdown=periods, crisis_windows=periods, exit_quality=[row(v.ExitQuality, text, 9, 0.4, 0.01, None)],
        pbo_logits=[row(v.Bin, n, n + 1, 900 // (1 + n * n)) for n in range(-5, 5)],
        calibration=[row(v.Bin, n / 10, n / 10 + 0.1, 90 * n, n / 10 + 0.05, 0.4 + n / 50) for n in range(4, 8)],
    )  # fmt: skip


def invented_verdict(text="Invented", gates=None):
    gates = gates or [
        row(v.VerdictGate, "paper_trades", "time", "pass", 41, ">=", 30, text),
        row(v.VerdictGate, text, "significance", "not_evaluated", None, "<", 0.05, text),
        row(v.VerdictGate, "edge_vs_d", "evidence", "fail", -0.021, ">", 0, text),
    ]
    return row(
        v.GoNoGo, END, "NO_GO", "evidence_against", text, gates, [text], END, 41, END, -12.5, 3, -80, 2, 45, [text]
    )


def points(chart, style):
    paths = " ".join(re.findall(f'<path class="{style}" d="([^"]*)"', chart))
    return [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", paths)]


def test_only_a_report_of_the_first_release_says_that_its_sweep_was_approximated():
    exact = invented_report().model_copy(update={"approximation_yearly_gap": None})
    pages = [validation_page(report, invented_verdict()) for report in (invented_report(), exact)]
    assert ["the sweep were approximated" in page for page in pages] == [True, False]


def test_page_leads_with_the_verdict_then_caveats_then_failed_gates():
    page = validation_page(invented_report(), invented_verdict())
    parts = [
        "NO GO",
        "against an edge",
        "switches nothing on",
        "Survivorship",
        "1 of 3 passed",
        ">Fail",
        ">Pass",
        "<svg",
    ]
    assert sorted(parts, key=page.index) == parts
    assert page.count('role="img"') == 6
    assert re.search(r"Loss avoided.*\$80.00", page)
    assert re.search(r"Profit forgone.*\$45.00", page)


def test_markup_stays_text_and_nothing_is_loaded():
    page = validation_page(invented_report(MARKUP), invented_verdict(MARKUP))
    assert "<script" not in charts.bar_chart(MARKUP, [MARKUP], [Series(MARKUP, [1])], x_label=MARKUP)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="([^"]*)"', page) == ["data:,"]
    assert not re.search(r"url\(|@import|https?:", page)
    marked = charts.candle_chart(MARKUP, [Candle(END, 1, 2, 1, 2)], [Series(MARKUP, [1])], [Marker(MARKUP, END, 1)])
    assert "<script" not in marked
    assert marked.count("&lt;script&gt;") == 5


def test_report_without_data_is_a_short_page():
    report = v.BacktestReport(session=END, subject="The rule council", policy_hash="p", strategy_hash="s")
    page = validation_page(report, invented_verdict())
    assert "too little data" in page
    assert "<svg" not in page
    assert re.findall("<h2>(.*)</h2>", page) == ["Gates: 1 of 3 passed", "Paper record", "Model review"]


@pytest.mark.parametrize(
    ("name", "value", "limit", "shown"),
    [
        ("paper_trades", 1200, 30, ("1,200", "30")),
        ("edge_vs_d", 0.021, 0, ("2.1\xa0%", "0.0\xa0%")),
        ("missing_bars", 0, 0.02, ("0.0\xa0%", "2.0\xa0%")),
        ("neutral_in_bear", 0.1, 0.05, ("10.0\xa0%", "5.0\xa0%")),
        ("paper_edge_significant", 0.05004, 0.05, ("0.05004", "0.05000")),
        ("pbo", None, 0.5, ("\N{EN DASH}", "0.500")),
    ],
)
def test_gate_figures_suit_their_kind(name, value, limit, shown):
    gate = row(v.VerdictGate, name, "evidence", "fail", value, "<", limit, "")
    assert gate_rows(invented_verdict(gates=[gate]))[0][1:] == shown


def test_lines_place_known_points_and_break_at_missing_ones():
    chart = charts.line_chart("t", [0, 1, 2, 3, 4], [Series("s", [0, 10, math.nan, 5, 10])])
    assert 'd="M0.00,100.00 25.00,0.00M75.00,50.00 100.00,0.00"' in chart
    chart = charts.line_chart("t", [0, 1, 2], [Series("s", [1, 10, 100])], log=True)
    assert points(chart, "line accent") == [(0, 100), (50, 50), (100, 0)]


def test_thinning_keeps_the_extremes():
    values = [5.0] * 10_001
    values[1234], values[7777] = 10, 0
    drawn = points(charts.line_chart("t", range(10_001), [Series("s", values)]), "line accent")
    assert len(drawn) < 700
    assert {(0, 50), (12.34, 0), (77.77, 100), (100, 50)} <= set(drawn)


def readings(chart):
    found = re.findall(r'flex-grow:([\d.]+);--at:([\d.]+)%" data-values="([^"]*)"', chart)
    return [(float(width), float(at), text.replace("\xa0", " ")) for width, at, text in found]


def test_each_point_is_read_in_the_strip_around_it_and_a_gain_has_a_plus_sign():
    days, series = [END - timedelta(n) for n in (4, 3, 0)], [Series("A", [0, 0.1, -0.2]), Series("B", [None, 1, None])]
    assert readings(charts.line_chart("t", days, series, unit="percent")) == [
        (12.5, 0, "2024-12-27\nA: 0.00 %"),
        (50, 25, "2024-12-28\nA: +10.00 %\nB: +100.00 %"),
        (37.5, 100, "2024-12-31\nA: \N{MINUS SIGN}20.00 %"),
    ]
    [(*_, text)] = readings(charts.candle_chart("t", [Candle(END, 2, 4, 1, 3)], [Series("Stop", [1.5])]))
    assert text == "2024-12-31\nOpen $2.00, close $3.00\nLow $1.00, high $4.00\nStop: $1.50"


def test_a_long_chart_has_few_readings_but_those_of_its_extremes():
    values = [5.0] * 10_001
    values[1234], values[7777] = 10, 0
    found = readings(charts.line_chart("t", range(10_001), [Series("s", values)], unit="dollars"))
    assert len(found) < 270
    assert sum(width for width, *_ in found) == pytest.approx(100)
    assert {(12.34, "$10.00"), (77.77, "$0.00"), (100, "$5.00")} <= {(at, text.split()[-1]) for _, at, text in found}


def test_empty_and_one_point_series():
    assert "No data" in charts.line_chart("t", [END], [Series("s", [None])])
    assert "No data" in charts.candle_chart("t", [])
    assert points(charts.line_chart("t", [END], [Series("s", [10])]), "dot accent") == [(50, 50)]


def test_axes_cover_their_values_with_distinct_round_labels():
    rng = random.Random(1)
    for _ in range(500):
        values = [10 ** rng.uniform(-3, 4) for _ in range(2)]
        axis = value_axis(values, rng.choice(["number", "percent", "dollars"]), log=rng.random() < 0.5)
        assert all(-1e-6 <= axis.at(value) <= 100 + 1e-6 for value in values)
        assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 9
    assert [label for _, label in date_axis(date(2021, 6, 1), END).ticks] == ["2022", "2023", "2024"]
    year = date_axis(date(2023, 6, 2), date(2024, 4, 30))
    assert [label for _, label in year.ticks] == ["Jul '23", "Sep", "Nov", "Jan '24", "Mar"]
    assert value_axis([-0.05, 7.5], "percent").low == -0.05


def test_bars_histogram_and_calibration_place_known_points():
    assert {y for _, y in points(charts.bar_chart("t", "ab", [Series("s", [1, -1])]), "bar accent")} == {0, 50, 100}
    chart = charts.histogram("t", [row(v.Bin, -1, 1, 4)], threshold=0, below="b", above="a", x_label="")
    assert set(points(chart, "bar parted bad")) == {(0, 0), (0, 100), (50, 0), (50, 100)}
    assert points(charts.calibration_plot("t", [row(v.Bin, 0.6, 0.8, 9, 0.7, 0.4)]), "dot accent") == [(70, 60)]


def test_candles_carry_steps_and_markers():
    candles = [Candle(date(2024, 1, 5), 12, 20, 10, 18), Candle(date(2024, 1, 8), 18, 19, 13, 14)]
    markers = [Marker("Exit", date(2024, 1, 8), 14), Marker("Later", END, 14)]
    chart = charts.candle_chart("t", candles, [Series("Stop", [11, 14], "bad")], markers)
    assert points(chart, "candle hollow good")[:2] == [(25, 100), (25, 0)]
    assert points(chart, "line bad") == [(0, 90), (50, 90), (50, 60), (100, 60)]
    assert points(chart, "dot ink") == [(75, 60)]


def test_months_compound():
    table = charts.monthly_table("t", [date(2024, 1, 2), date(2024, 1, 3), END], [0.1, 0.1, 0.5])
    assert re.findall(r">([+\d.]+)<", table) == ["2024", "+81.5", "+21.0", "+50.0"]


def test_every_template_compiles():
    environment = _environment()
    assert len([environment.get_template(name) for name in environment.list_templates(["html"])]) > 10
