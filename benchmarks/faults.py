"""The real ticks, ledger and Alpaca client under seeded faults and real kills, and again with bugs planted in them.

Target: 1,000 seeds without a violation, a false sale or a false calm; 100 runs with a real kill; and every planted bug
found. `--seed N` prints the trace of one seed.
"""

import argparse
import json
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.support.fault_simulation import FAULT_KINDS, Simulation, simulate
from tests.support.planted_bugs import BUGS, first_seed_that_finds
from tests.support.real_kills import RealKills

TRADES = ("entries_filled", "exits_filled", "stops_raised")
_SEEDS_PER_BUG, _SEEDS_PER_REAL_KILL = 300, 10
_FIGURE_OF_RULE = {"false_sale": "false_sales", "false_healthy": "false_healthy"}


def _counts_of(kind: type[Simulation], seed: int) -> Counter[str]:
    violations, counts, trace = simulate(seed, kind)
    if violations and kind is RealKills:  # It cannot be replayed.
        print(*trace, sep="\n", file=sys.stderr)
    for violation in violations:
        print(f"{kind.__name__}, seed {seed}: {violation}", file=sys.stderr)
        counts[_FIGURE_OF_RULE.get(violation.partition(":")[0], "violations")] += 1
    return counts + Counter(real_kills=int(counts["kills"] > 0))


def measure(seeds: int) -> bool:
    start, wanted_kills = time.perf_counter(), seeds // _SEEDS_PER_REAL_KILL
    with ProcessPoolExecutor() as pool:
        finding = pool.map(partial(first_seed_that_finds, seeds=range(_SEEDS_PER_BUG)), BUGS)
        # Now and then a run ends without a kill that has met a working process.
        killed = pool.map(partial(_counts_of, RealKills), range(seeds, seeds + wanted_kills * 5 // 4))
        counts = sum(pool.map(partial(_counts_of, Simulation), range(seeds), chunksize=10), Counter[str]())
        real, found_by = sum(killed, Counter[str]()), dict(zip(BUGS, finding, strict=True))
    findings = {name: counts[name] + real[name] for name in ("violations", *_FIGURE_OF_RULE.values())}
    caught = sum(seed is not None for seed in found_by.values())
    figures = {"seeds": seeds, **findings, "real_kills": real["real_kills"]}
    figures |= {"planted_bugs_caught": caught, "planted_bugs": len(BUGS)}
    figures |= {name: counts[name] for name in (*TRADES, "moments_without_exits")}
    details = {
        "seconds": round(time.perf_counter() - start),
        "sales": {name.removeprefix("sold/"): counts[name] for name in sorted(counts) if name.startswith("sold/")},
        "faults": {kind: counts[kind] for kind in FAULT_KINDS},
        "found_by_seed": found_by,
    }
    print(json.dumps(figures | details))
    has_traded = all(counts[name] for name in TRADES)
    return not any(findings.values()) and real["real_kills"] >= wanted_kills and caught == len(BUGS) and has_traded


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
