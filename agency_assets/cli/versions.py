"""`agency versions`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import say, show_table
from agency_assets.reporting.versions import sessions_by_dependency_hash, versions_behind
from resources.runtime.build_info import current_build, installed_versions
from resources.storage.home import Home


def list_hashes(home: Home) -> None:
    now, recorded = current_build().dependency_hash, sessions_by_dependency_hash(home.ledger)
    spans = [{"dependency_hash": one, "first": days[0], "last": days[-1]} for one, days in recorded.items()]
    facts.record(installed_hash=now, recorded=spans)
    say(f"The {len(installed_versions())} packages that are installed now have the hash {now}.")
    if not spans:
        say("No plan has been recorded yet.")
        return
    show_table(["Dependency hash", "First plan", "Last plan"], [list(span.values()) for span in spans])
    say("For the versions behind one: agency versions HASH")


def show_versions(home: Home, beginning: str) -> None:
    (whole, then), now = versions_behind(home.ledger, beginning), installed_versions()
    facts.record(dependency_hash=whole, versions=then, installed=now)
    rows = [
        [name, then.get(name, "absent"), "" if then.get(name) == now.get(name) else now.get(name, "absent")]
        for name in sorted(then | now)
    ]
    show_table(["Package", f"In {whole}", "Now, if different"], rows)
