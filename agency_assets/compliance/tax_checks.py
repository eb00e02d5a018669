"""The asset check on the tax lines. It redoes the sums instead of calling the code that it checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.faults import Fault
from agency_assets.core.records import Posting

_TOLERANCE_EUR = 0.0051


def tax_faults(lines: Sequence[TaxLine], due: Iterable[Posting]) -> Iterator[Fault]:
    listed = {line.activity_id for line in lines}
    for posting in due:
        if posting.activity_id not in listed:
            yield Fault(posting.session, f"{posting.ticker}: the {posting.kind} of {posting.traded_on} has no line")
    unsold_eur = defaultdict[str, float](float)
    for line in lines:
        eur, cost = line.amount_eur, line.cost_eur
        if line.usd_per_eur and (eur is None or abs(line.amount_usd / line.usd_per_eur - eur) > _TOLERANCE_EUR):
            yield Fault(line.session, f"{line.ticker}: the euros are not the dollars at the line's rate")
        if eur is not None and cost is not None and abs(eur - cost - (line.gain_eur or 0)) > _TOLERANCE_EUR:
            yield Fault(line.session, f"{line.ticker}: the gain is not the proceeds less the cost")
        # A purchase without a rate makes the sum NaN, which no comparison finds fault with.
        unsold_eur[line.ticker] -= (float("nan") if eur is None else eur) if line.kind == "buy" else cost or 0
        if not line.shares_after and abs(unsold_eur.pop(line.ticker)) > _TOLERANCE_EUR:
            yield Fault(line.session, f"{line.ticker}: the cost of the sales is not what the shares were bought for")
