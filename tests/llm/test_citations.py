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
