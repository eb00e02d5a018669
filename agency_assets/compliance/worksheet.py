"""A year's tax worksheet, for the command line and the desk."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from io import StringIO
from typing import Any

from agency_assets.compliance import tax
from agency_assets.compliance.tax_report import TaxHistory
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.spreadsheet import write_csv

NOTHING_OWED = "Nothing is owed on simulated or paper fills, and these are such fills. This is no tax advice."


@dataclass(frozen=True)
class Worksheet:
    year: int
    lines: list[TaxLine]
    totals: tax.Totals | None
    """Unknown while a line lacks its rate or its cost."""
    provisional: list[str]
    remarks: list[str]
    years: Sequence[int] = ()
    """All that have a worksheet."""
    tax_rate: Decimal = tax.TAX_RATE

    @property
    def summary(self) -> list[tuple[object, str, Decimal | None]]:
        """First the fields of form E1kv."""
        sums = self.totals
        return [
            (994, "Realised gains", sums.gains if sums else None),
            (892, "Realised losses", -sums.losses if sums else None),
            (863, "Dividends", sums.dividends if sums else None),
            (998, "Creditable withholding", sums.creditable if sums else None),
            ("", "Taxable after netting", sums.taxable if sums else None),
            ("", "Tax, had the fills been real", sums.tax if sums else None),
        ]

    @property
    def page_values(self) -> dict[str, Any]:
        return vars(self) | {"summary": self.summary}

    def csv(self) -> str:
        """One table. The totals have a column of their own, so that summing any other counts nothing twice."""
        total: dict[str, object] = {"year": self.year, "kind": "total"}
        remarks = [*(f"Provisional. {reason}" for reason in self.provisional), *self.remarks]
        rows: list[dict[str, object]] = [
            *(line.model_dump() for line in self.lines),
            *(
                total | {"note": label, "e1kv_field": field, "total_eur": "unknown" if eur is None else eur}
                for field, label, eur in self.summary
            ),
            *({"year": self.year, "kind": "remark", "note": remark} for remark in remarks),
        ]
        columns, text = (
            [*(name for name in TaxLine.model_fields if name != "entry_session"), "e1kv_field", "total_eur"],
            StringIO(),
        )
        write_csv(text, [columns, *(map(row.get, columns) for row in rows)])
        return text.getvalue()


def _funds_apart(lines: Sequence[TaxLine]) -> str:
    amounts = "Their amounts in euros are unknown."
    if sums := tax.known_totals(lines):
        amounts = (
            f"Counted like shares, they had gains of EUR {sums.gains:,.2f}, losses of EUR {sums.losses:,.2f} and "
            f"distributions of EUR {sums.dividends:,.2f}."
        )
    return (
        f"Funds are set apart, and are in none of the totals: {', '.join(sorted({line.ticker for line in lines}))}. "
        f"{amounts} Austria taxes funds by other rules, which also reach income that "
        "a fund does not pay out, and which depend on whether it reports to the OeKB. That tax is not computed here."
    )


def worksheet(history: TaxHistory, mode: Mode, year: int | None = None) -> Worksheet:
    """Of that year, which the history must cover, or else of its last."""
    days = [posting.traded_on for posting in history.postings] + ([history.last_close] if history.last_close else [])
    if not days:
        raise AgencyError("This home has no account history yet. Run agency replay, or in a paper home agency up.")
    years = range(min(days).year, max(days).year + 1)
    if (year := years[-1] if year is None else year) not in years:
        raise AgencyError(f"The account's history runs from {min(days)} to {max(days)}. Name a year within that.")
    lines = [line for line in history.lines if line.year == year]
    remarks = [NOTHING_OWED, *["The demo's prices and euro rates are invented."] * (mode == "demo")]
    if others := sum(posting.traded_on.year == year for posting in tax.taxed(history.postings, own=False)):
        remarks.append(
            f"Left out: fills and payments for shares in the account that are not the agency's ({others}). "
            "A tax return would need them too, so take them from the broker's statement."
        )
    if of_funds := [line for line in lines if line.is_fund]:
        remarks.append(_funds_apart(of_funds))
    provisional = [*tax.why_provisional(year, lines, history.last_close)]
    if (totals := tax.known_totals([line for line in lines if not line.is_fund])) is None:
        provisional.append("Until every line is complete, the totals are unknown.")
    return Worksheet(year, lines, totals, provisional, remarks, years)
