"""A company's revenue by its own labels, and an estimate of a theme's share. The estimate only ever proposes."""

import re
from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

CORE_SHARE = 0.2
"""The playbook's rule of thumb, which the review's first question asks about."""
_MOST_PARTS, _LONGEST_LABEL, _ROUNDING = 40, 80, 1.02
_THEME_WORDS = {
    "ai": r"AI\b|artificial intelligence|machine learning|data ?cent(?:er|re)|accelerat|high.performance computing",
    "tech": r"software|cloud|semiconductor|chip|comput|networking|data ?cent(?:er|re)|wafer|lithograph|memory",
    "cleantech": r"solar|wind\b|renewable|photovoltaic|batter(?:y|ies)|energy storage|fuel cell|hydrogen|inverter|"
    r"charging|geothermal|electric vehicle",
    "space": r"space(?:craft)?\b|satellite|launch|orbit|lunar",
    "peace_cyber": r"cyber|(?:network|cloud|information|endpoint|identity) security|firewall",
    "robotics": r"robot|automation|machine vision|autonomous",
    "biotech": r"biotech|biopharma|biologic|therap|genom|gene\b|sequencing|vaccine|oncolog",
}


class Part(NamedTuple):
    dimension: str
    label: str
    revenue_usd: float
    share: float


class Estimate(NamedTuple):
    share: float
    labels: list[str]

    def __str__(self) -> str:
        return f"an estimated {self.share * 100:.0f} % of revenue, from {', '.join(self.labels)}"


class Segments(NamedTuple):
    period_end: date
    parts: list[Part]
    is_revenue_filed: bool
    """Otherwise the shares are of the parts' sum."""

    @property
    def title(self) -> str:
        base = "revenue" if self.is_revenue_filed else "the parts' sum"
        return f"Segments of the year to {self.period_end}, as shares of {base}"

    def estimate(self, labels: Collection[str]) -> Estimate | None:
        """Each dimension divides the same revenue, so the one that shows most counts, and none is added to another."""
        found = []
        for dimension in sorted({part.dimension for part in self.parts}):
            own = [part for part in self.parts if part.dimension == dimension]
            named = [part for part in own if part.label in labels]
            # Parts that exceed the whole include subtotals, so that two of them may be the same money.
            if counted := named[:1] if sum(part.share for part in own) > _ROUNDING else named:
                found.append(Estimate(min(sum(part.share for part in counted), 1), [part.label for part in counted]))
        return max(found, default=None)

    def estimate_in_words(self, themes: Sequence[str]) -> str:
        """By keywords. A theme that has none is known by its own name."""
        words = "|".join(_THEME_WORDS.get(theme) or re.escape(theme.replace("_", " ")) for theme in themes)
        found = self.estimate([part.label for part in self.parts if re.search(rf"(?i)\b(?:{words})", part.label)])
        if found is None:
            return f"No label names a theme ({', '.join(themes)}), so its share cannot be estimated."
        side = "reaches" if found.share >= CORE_SHARE else "is under"
        return (
            f"By the labels' words, the share of {', '.join(themes)} is {found}. "
            f"That {side} {CORE_SHARE * 100:.0f} %, but only your answer counts."
        )


def newest_segments(segments: pa.Table, reports: pa.Table, ticker: str) -> Segments | None:
    """The newest year's products and business segments, the largest first. Regions say nothing about a theme."""
    rows = segments.filter(pc.field("ticker") == ticker).sort_by("filed").to_pylist()
    if not (rows := [row for row in rows if row["revenue"] > 0 and "geograph" not in row["dimension"].lower()]):
        return None
    end = max(row["period_end"] for row in rows)
    amounts = {(row["dimension"], row["label"]): row["revenue"] for row in rows if row["period_end"] == end}
    is_that_year = (pc.field("ticker") == ticker) & (pc.field("period") == "year") & (pc.field("period_end") == end)
    years = reports.filter(is_that_year & (pc.field("revenue") > 0))
    filed = years.sort_by("filed")["revenue"].to_pylist()
    sums = {dimension: sum(usd for (own, _), usd in amounts.items() if own == dimension) for dimension, _ in amounts}
    parts = [
        Part(dimension, " ".join(label.split())[:_LONGEST_LABEL], usd, usd / (filed[-1] if filed else sums[dimension]))
        for (dimension, label), usd in sorted(amounts.items(), key=lambda item: -item[1])[:_MOST_PARTS]
    ]
    return Segments(end, sorted(parts, key=lambda part: part.dimension), bool(filed))
