"""A factor study in alphalens-reloaded, as its documentation shows it: IC, returns by quantile, and turnover.

It runs in an environment of its own. benchmarks/lab.py times `study`, and compares what `given` writes with ours.
"""

import sys

import alphalens as al
import pandas as pd

HORIZONS = (1, 5, 20)


def main(factor_file: str, prices_file: str) -> None:
    factor = pd.read_parquet(factor_file).set_index(["date", "asset"])["factor"]
    data = al.utils.get_clean_factor_and_forward_returns(
        factor, pd.read_parquet(prices_file), quantiles=5, periods=HORIZONS, filter_zscore=None
    )
    print(al.performance.factor_information_coefficient(data).mean(), file=sys.stderr)
    print(al.performance.mean_return_by_quantile(data)[0], file=sys.stderr)
    for horizon in HORIZONS:
        print(al.performance.quantile_turnover(data["factor_quantile"], 5, horizon).mean(), file=sys.stderr)


def on_given_returns(cells_file: str, output: str) -> None:
    """Alphalens takes a return between two rows of one price, so it cannot make one from an open to a close."""
    data = pd.read_parquet(cells_file).set_index(["date", "asset"])
    ics = {
        str(horizon): al.performance.factor_information_coefficient(data[["factor", f"{horizon}D"]].dropna())[
            f"{horizon}D"
        ]
        for horizon in HORIZONS
    }
    pd.DataFrame(ics).to_parquet(output)


if __name__ == "__main__":
    {"study": main, "given": on_given_returns}[sys.argv[1]](*sys.argv[2:])
