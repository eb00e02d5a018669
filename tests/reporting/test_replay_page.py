import json

import numpy as np
import pandas as pd
import pytest

from agency_assets.core.performance import beta, rolling_sharpe


def test_beta_is_the_slope_on_the_days_that_both_have():
    market = np.random.default_rng(0).normal(0, 0.01, 60)
    own = 0.001 + 0.4 * market
    market[:10] = np.nan
    assert beta(own, market) == pytest.approx(0.4)
    assert beta(own[:25], market[:25]) is beta(own, np.zeros(60)) is None


def test_the_rolling_sharpe_ratio_is_that_of_pandas_and_unknown_in_cash():
    returns = np.append(np.random.default_rng(0).normal(0, 0.01, 40), np.zeros(10))
    window = pd.Series(returns).rolling(10)
    found = rolling_sharpe(returns, 10)
    np.testing.assert_allclose(found[:-1], (window.mean() / window.std() * 252**0.5)[:-1])
    assert np.isnan(found[-1])


def test_a_replay_writes_its_page_and_names_it(untraded_home, agency):
    found = json.loads(agency("replay", "--from", "2025-03-03", "--to", "2025-04-30", "--json").out)
    page = (untraded_home.root / found["page"]).read_text("utf-8")
    assert f"<dd>{found['beta']:.2f}</dd>" in page
    assert "Monthly returns" in page
