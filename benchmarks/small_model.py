"""One model of your own in every seat: the screen and a debate on five tickers, and one research report.

    python -m benchmarks.small_model http://localhost:8080/v1 NAME --arguments arguments.txt

Targets: 95 % of replies valid, 95 % of citations resolved, five debates that reach their ballots, and a report.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

from agency_assets.core.contracts.council import SEATS, DebateResult, ScreenResult
from agency_assets.core.contracts.research import ResearchReport
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import RESEARCH_ROLES, ModelPin, ModelPolicy
from agency_assets.features.assets import SNAPSHOT
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.llm.assets import council_of, library_of, screen_by
from agency_assets.llm.debate import debate, rate_sentiment
from agency_assets.pipeline.batches import new_batch
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.research.reports import run_research
from agency_assets.universe.assets import UNIVERSE
from benchmarks.council import TICKERS
from benchmarks.measure import data_folder
from resources.storage.home import Home
from tests.support.homes import review, set_reviews, sql

SESSION = date(2024, 6, 26)


class Claim(NamedTuple):
    step: str
    speaker: str
    text: str
    is_resolved: bool
    is_supported: bool


def prepared_home(root: Path, pin: ModelPin, tickers: list[str], concurrent_calls: int) -> Home:
    """The critic's pin differs in name and family, since one of the strategist's is not asked."""
    critic = pin.model_copy(update={"name": f"custom_{pin.name}", "family": "critic"})
    models = ModelPolicy(
        council="llm",
        models={"own": pin, "critic": critic},
        seats=dict.fromkeys(("screen", "sentiment", *SEATS), "own"),
        research_seats={role: "critic" if role == "critic" else "own" for role in RESEARCH_ROLES},
        timeout_seconds=900,
        concurrent_calls=concurrent_calls,
    )
    home = Home.create(root, "replay", Policy(models=models))
    files = [path for path in data_folder().iterdir() if path.suffix in (".csv", ".parquet")]
    import_files(home, files, ImportOptions(), datetime.now(UTC), lambda _: None)
    set_reviews(home, **dict.fromkeys(tickers, review()))
    return home


def council(home: Home, session: date) -> tuple[list[ScreenResult], list[dict[str, Any]], list[DebateResult]]:
    """Every screened ticker is debated, whatever the screen said."""
    batch = new_batch(home, [session], home.conditions())
    for stage in (UNIVERSE, SNAPSHOT, PORTFOLIO):
        batch.build(stage)
        batch.judge(stage)
    seated, snapshots, library = council_of(batch), batch.finder(SNAPSHOT), library_of(batch)
    screened = screen_by(seated, batch)
    place = screened.schema.get_field_index("shortlist_rank")
    listed = screened.set_column(place, "shortlist_rank", pa.array(range(1, len(screened) + 1)))
    moods = rate_sentiment(listed, snapshots, library, seated)
    ballots = debate(listed, snapshots, moods, library, seated)
    return (
        [ScreenResult(**row) for row in screened.to_pylist()],
        moods.to_pylist(),
        [DebateResult(**row) for row in ballots.to_pylist()],
    )


def claims(screened: list[ScreenResult], ballots: list[DebateResult], report: ResearchReport) -> Iterator[Claim]:
    """Those of valid replies."""
    for row in screened:
        for vote in row.persona_votes:
            counts, is_unshown = (
                not vote.reasoning.startswith("NO_VOTE"),
                vote.reasoning.startswith("NO_VOTE: it cites"),
            )
            if counts or is_unshown or vote.reasoning.startswith("NO_VOTE: what it cites"):
                speaker = f"{row.ticker} {vote.persona}, {vote.signal} {vote.confidence}"
                yield Claim("screen", speaker, vote.reasoning, not is_unshown, counts)
    for ballot in ballots:
        for one in ballot.arguments:
            speaker = f"{ballot.ticker} {ballot.seat}, round {one.round}"
            text = f"{one.claim} ({one.source} {one.quote or one.data_point})"
            yield Claim("debate", speaker, text, one.is_resolved, one.is_supported)
    for said in (*report.research, *report.analysis, *report.reasoning, *report.concerns, *report.risk_notes):
        if said.author != "rules":
            yield Claim("research", report.ticker, f"{said.claim} ({said.source} {said.quote or ''})", True, True)
    for catch in report.catches:
        if catch.withheld is not None:
            text = f"{catch.withheld} ({catch.reason})"
            yield Claim(
                "research", f"{report.ticker} {catch.agent}", text, "no stored source" not in catch.reason, False
            )


def share(flags: list[bool]) -> float | None:
    return round(sum(flags) / len(flags), 3) if flags else None


def readable(said: list[Claim], ballots: list[DebateResult], moods: list[dict[str, Any]]) -> Iterator[str]:
    for one in said:
        verdict = "ok" if one.is_supported else "UNSUPPORTED" if one.is_resolved else "UNRESOLVED"
        yield f"{one.step} | {one.speaker} | {verdict} | {one.text}"
    for ballot in ballots:
        alarms = [name for name in ("extreme_risk", "ethics_flag") if getattr(ballot, name)]
        outcome = ballot.failure or f"{ballot.opening_signal}, then {ballot.final_signal} {ballot.confidence_raw}"
        yield f"ballot | {ballot.ticker} {ballot.seat} | {' '.join([outcome, *alarms])}"
    for mood in moods:
        yield f"sentiment | {mood['ticker']} | {mood['failure'] or mood['sentiment_label']} {mood['sentiment_score']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--arguments", type=Path, default=Path("arguments.txt"), help="where to write what was said")
    parser.add_argument("--session", type=date.fromisoformat, default=SESSION)
    parser.add_argument("--tickers", nargs="+", default=list(TICKERS))
    parser.add_argument("--concurrent-calls", type=int, default=1)
    parser.add_argument("--temperature", type=float, help="by default the server's own")
    parser.add_argument("--keep", type=Path, help="a new folder for the home, with its calls and the report's page")
    options = parser.parse_args()
    pin = ModelPin(
        name=f"openai/{options.model}",
        family="own",
        base_url=options.base_url,
        temperature="unset" if options.temperature is None else options.temperature,
        usd_per_million_input=0,
        usd_per_million_output=0,
    )
    with TemporaryDirectory() as folder:
        home = prepared_home(options.keep or Path(folder) / "home", pin, options.tickers, options.concurrent_calls)
        started = time.perf_counter()
        screened, moods, ballots = council(home, options.session)
        [report] = run_research(home, options.tickers[:1], options.session)
        seconds, calls = time.perf_counter() - started, sql(home, "select purpose, status, problem from llm_calls")
    said = list(claims(screened, ballots, report))
    options.arguments.write_text("\n".join(readable(said, ballots, moods)) + "\n")
    figures = {
        "calls": len(calls),
        "valid_replies": share([status == "ok" for _, status, _ in calls]),
        "citations": Counter(one.step for one in said),
        "resolved_citations": share([one.is_resolved for one in said]),
        "supported_claims": share([one.is_supported for one in said]),
        "debates_with_all_ballots": len({one.ticker for one in ballots if not one.provider_degraded}),
        "sentiments_usable": share([mood["failure"] is None for mood in moods]),
        "report": {
            "status": report.status,
            "stance": report.stance,
            "problems": {one.agent: one.problems for one in report.sections if one.problems},
        },
        "problems": Counter(f"{purpose}: {problem}" for purpose, _, problem in calls if problem),
        "seconds": round(seconds, 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
