"""`agency shadow`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, progress, say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.decision.shadow_cio.war_room import shadow_report
from resources.storage.home import Home


def show_shadow(home: Home, rebuilt_sessions: int) -> None:
    with progress("Rebuilding the newest opinions"):
        report = shadow_report(home, rebuilt_sessions)
    profile, sessions = report.profile, report.sessions
    if not sessions:
        raise AgencyError(
            f"Version {profile.agent_version} of the shadow CIO has no opinion yet. Use agency replay, or agency run."
        )
    facts.record(**report._asdict(), is_ready_for_review=report.is_ready_for_review)
    facts.record(
        sessions=len(sessions),
        pairs=[{"real": real, "shadow": own, "rows": rows} for (real, own), rows in report.pairs.items()],
        measures=[one._asdict() | {"status": one.status} for one in report.measures],
    )
    say(f"{profile.agent_name}, version {profile.agent_version}{' (synthetic)' * (home.mode == 'demo')}", "bold")
    say(f"{sum(report.pairs.values()):,} rows from {sessions[0]} to {sessions[-1]}. None of them touched an order.")
    say("Turnout: " + ", ".join(f"{voter} {percent(share)}" for voter, share in report.turnout.items()))

    heading(f"Agreement with the real CIO on whether to buy: {percent(report.agreement)}")
    say(f"Without rejections and stops, which the real CIO leaves to sizing: {percent(report.agreement_on_merits)}")
    real, shadow = (sorted({pair[side] for pair in report.pairs}) for side in (0, 1))
    show_table(
        ["Real CIO", *shadow], [[one, *(f"{report.pairs.get((one, own), 0):,}" for own in shadow)] for one in real]
    )

    heading("Performance")
    show_table(
        ["Measure", "Value", "Target", "By chance", "Cases", "Status"],
        [
            [one.name, percent(one.value), percent(one.target), percent(one.by_chance), f"{one.cases:,}", one.status]
            for one in report.measures
        ],
    )
    say(
        f"Hit rate {percent(report.hit_rate)} at a mean confidence of {percent(report.avg_confidence)}; "
        f"last evaluated {report.last_evaluated or 'never'}."
    )

    heading(f"Readiness to leave shadow: {'ready for your review' if report.is_ready_for_review else 'not ready'}")
    show_table(
        ["Condition", "Met", "Found"],
        [[one.name, "yes" if one.is_met else "no", one.detail] for one in report.readiness],
    )
    say("The final approval is a person's. No command or setting takes the CIO out of shadow.")
