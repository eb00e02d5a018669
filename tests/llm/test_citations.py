"""The sign, unit and bound of a figure in a sentence."""

import pytest

from agency_assets.llm.citations import is_supported

REPORT = "Revenue rose 12% to $22.1 billion; net income -$310.5 million. In millions: cash 7,280."


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (0.12, "The margin is 12 %.", "The margin is -12%."),
        (-0.12, "The margin is \N{MINUS SIGN}12.0\N{NO-BREAK SPACE}%.", "The margin is 12%."),
        (-0.12, "Revenue fell by 12%.", "Revenue rose 12%."),
        (0.12, "Revenue grew 12 percent.", "Revenue shrank 12%."),
        (-0.12, "It had a drawdown of 12%.", "It returned +12%."),
        (2.65, "Revenue grew 265%.", "Revenue grew 2.65%."),
        (2.05e12, "It is worth $2.05 trillion.", "It is worth $2.05 billion."),
        (2.05e12, "It is worth $2,050bn.", "It is worth over 900 trillion."),
        (75.0, "The RSI is 75; below 30 is oversold.", "The RSI is 0."),
        (75.0, "The RSI is above 70.", "The RSI is below 30."),
        (0.5, "The correlation is .5.", "The correlation is .9."),
    ],
)
def test_the_right_value_does_not_carry_a_wrong_sentence(number, right, wrong):
    found = [is_supported(claim, "x", number, None, {"x": number}, {}) for claim in (right, wrong)]
    assert found == [True, False]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Revenue is $22.1bn.", "Revenue is $22.1 million."),
        ("Sales are 12% higher.", "Revenue fell 12%."),
        ("Revenue is growing while costs fell.", "Revenues have declined."),
        ("It lost $310.5 million.", "It gained $310.5 million."),
        ("It has $7,280 million.", "It has $7,820 million."),
    ],
)
def test_a_documents_figure_keeps_its_sign_and_unit(right, wrong):
    found = [is_supported(claim, "doc", None, REPORT, {}, {"doc": REPORT}) for claim in (right, wrong)]
    assert found == [True, False]


@pytest.mark.parametrize(
    "headline", ["Owners lose 1.5 hours", "It breaks the 1,000 barrier", "Staff get $1,000 monthly"]
)
def test_a_headline_bears_itself_out(headline):
    assert is_supported(headline, "doc", None, headline, {}, {"doc": headline})


@pytest.mark.parametrize(
    ("source", "right", "wrong", "claim"),
    [
        ("return_20d", 0.1, -0.1, "The stock has risen sharply over the last month."),
        ("return_60d", 0.1, -0.1, "It shows positive momentum."),
        ("return_5d", -0.1, 0.1, "The price is falling, so buyers should wait."),
        ("price_vs_sma_200", 0.1, -0.1, "The price is trading well above its 200-day moving average."),
        ("price_vs_sma_50", -0.1, 0.1, "It is 10 % below its mean."),
        ("sma_200", 90, 110, "The price has held above its longer averages."),
        ("benchmark_vs_sma_200", -0.1, 0.1, "The market is below its long-term average."),
        ("macd_hist", 1, -1, "The MACD is above its signal line."),
        ("revenue_growth_yoy", 0.2, -0.2, "Revenue is growing."),
        ("revenue_growth_yoy", 0.2, -0.2, "The company has strong revenue growth."),
        ("net_margin", -0.2, 0.2, "The company loses money."),
        ("rsi_14", 68, 45, "The RSI indicates overbought conditions."),
        ("rsi_14", 33, 55, "The stock is deeply oversold."),
        ("trend_state", "UPTREND", "DOWNTREND", "The stock is in a strong uptrend."),
        ("some_new_field", 1, -1, "some_new_field is positive."),
    ],
)
def test_a_claimed_direction_must_be_that_of_the_cited_value(source, right, wrong, claim):
    assert [holds(claim, source, value) for value in (right, wrong)] == [True, False]


def holds(claim, source, value):
    number, label = (None, value) if isinstance(value, str) else (value, None)
    return is_supported(claim, source, number, label, {"last_price": 100, "rsi_14": 55.0, source: value}, {})


@pytest.mark.parametrize(
    ("source", "value", "claim"),
    [
        ("rsi_14", 50, "The stock is not overbought."),
        ("rsi_14", 50, "There is room before it is overbought."),
        ("rsi_14", 50, "RSI is below overbought levels, a positive sign."),
        ("rsi_14", 50, "The RSI is 50; above 70 is overbought, and below 30 is oversold."),
        ("return_60d", 0.2, "The stock has fallen this week, but its quarter was strong."),
        ("return_60d", 0.2, "The stock is down from its high."),
        ("return_20d", 0.2, "After such a run the price could fall."),
        ("return_20d", 0.2, "A sharp run raises the risk of negative returns."),
        ("return_5d", -0.02, "The dip is positive for an entry."),
        ("return_5d", -0.02, "It is up to buyers to defend the level."),
        ("price_vs_sma_200", 0.1, "The price is below its 50-day average but above its 200-day average."),
        ("revenue_growth_yoy", 0.05, "Revenue growth is declining."),
        ("net_margin", 0.2, "Margins are falling behind those of peers."),
        ("price_vs_sma_50", 0.1, "It is above its mean with an RSI of 55."),
        ("adv_usd_20d", 1e9, "It is liquid, and the RSI is below 70."),
        ("trend_state", "RANGE", "The stock is in an uptrend of late."),
    ],
)
def test_harmless_wording_holds_no_ticker(source, value, claim):
    assert holds(claim, source, value)
