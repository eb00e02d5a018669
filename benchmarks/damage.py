"""Deletes, truncates, alters and rolls back each kind of file in a replay home and in a paper home with a position.

Target: at least 200 cases, without a silently wrong result, a lost row or an order. The method is in docs/figures.md.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.damage.cases import Result, cases, run_case
from tests.support.damage.homes import saved_home

LEAST_CASES = 200


def results_in(mode: str) -> list[Result]:
    results = []
    with TemporaryDirectory() as folder, saved_home(mode, Path(folder)) as saved:
        for case in cases(saved):
            results.append(result := run_case(saved, case))
            if result.wrong or result.rows_lost or result.orders or result.not_mended:
                print(mode, *case, result, file=sys.stderr)
    return results


def main() -> None:
    start = time.perf_counter()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        results = [result for found in pool.map(results_in, ("replay", "paper")) for result in found]
    faults = {
        "silent_wrong_results": sum(len(result.wrong) for result in results),
        "rows_lost": sum(result.rows_lost for result in results),
        "orders_caused": sum(result.orders for result in results),
    }
    details = {
        "cases_with_a_refusal": sum(result.refusals > 0 for result in results),
        "cases_not_mended": sum(bool(result.not_mended) for result in results),
        "seconds": round(time.perf_counter() - start),
    }
    print(json.dumps({"cases": len(results)} | faults | details))
    sys.exit(len(results) < LEAST_CASES or any(faults.values()))


if __name__ == "__main__":
    main()
