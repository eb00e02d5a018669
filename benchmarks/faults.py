"""The real order and exit code, ledger and Alpaca client under seeded faults, and again with bugs planted in them.

Target: 1,000 seeds without a violation, and every planted bug found. `--seed N` prints the trace of one seed.
"""

import argparse
import json
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.support.fault_simulation import FAULT_KINDS, simulate
from tests.support.planted_bugs import BUGS, first_seed_that_finds

TRADES = ("entries_filled", "exits_filled", "stops_raised")
_SEEDS_PER_BUG = 200


def _without_trace(seed: int) -> tuple[list[str], Counter[str]]:
    violations, counts, _ = simulate(seed)
    return violations, counts


def measure(seeds: int) -> bool:
    start, counts, violations = time.perf_counter(), Counter[str](), 0
    with ProcessPoolExecutor() as pool:
        finding = pool.map(partial(first_seed_that_finds, seeds=range(_SEEDS_PER_BUG)), BUGS)
        for seed, (found, happened) in enumerate(pool.map(_without_trace, range(seeds), chunksize=10)):
            counts, violations = counts + happened, violations + len(found)
            for violation in found:
                print(f"seed {seed}: {violation}", file=sys.stderr)
        found_by = dict(zip(BUGS, finding, strict=True))
    caught = sum(seed is not None for seed in found_by.values())
    figures = {"seeds": seeds, "violations": violations, "planted_bugs_caught": caught, "planted_bugs": len(BUGS)}
    figures |= {name: counts[name] for name in TRADES} | {"seconds": round(time.perf_counter() - start)}
    print(json.dumps(figures | {"faults": {kind: counts[kind] for kind in FAULT_KINDS}, "found_by_seed": found_by}))
    return not violations and caught == len(BUGS) and all(counts[name] for name in TRADES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    if options.seed is None:
        sys.exit(not measure(options.seeds))
    outcome = simulate(options.seed)
    print(*outcome.trace, *outcome.violations, sep="\n")
    sys.exit(bool(outcome.violations))


if __name__ == "__main__":
    main()
