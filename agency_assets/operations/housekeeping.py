"""What `agency up` does by itself: it mends and backs up a paper home, and prunes Dagster's old runs."""

import threading
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path

from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.core.ids import digest
from resources.runtime import clock, outcomes
from resources.runtime.logs import log
from resources.runtime.old_runs import RUNS_KEPT_FOR, prune_runs
from resources.storage import archive
from resources.storage.damage import advice_on, summary_of
from resources.storage.files import BACKUP_PREFIX
from resources.storage.home import Home

_SECONDS_BETWEEN_ROUNDS, _REST_AFTER_A_FAILURE = 60, timedelta(hours=1)
_ANY_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


def mend(home: Home) -> None:
    if home.mode != "paper":
        return
    from agency_assets.operations.repair import repair_home  # It loads the whole chain.

    if lost := [repair for repair in repair_home(home.root, is_attended=False) if not repair.is_mended]:
        raise AgencyError(f"{summary_of(lost)} {advice_on(lost)}")


def _shows_damage(home: Home) -> bool:
    """Quick enough for every round. A damaged mirror halts the home as soon as it is written to."""
    checksums = home.lake.checksums
    return home.mode == "paper" and bool(
        checksums.damaged_lists() or checksums.damage(is_quick=True) or (home.is_halted() and home.audit_break())
    )


def back_up(home: Home) -> None:
    """Today's, unless it is there already."""
    operations = home.operations()
    if home.mode != "paper" or not operations.backups_kept:
        return
    folder = home.root / Path(operations.backup_folder).expanduser()
    # Homes may share the folder, and a restored one has the id of its original.
    prefix = f"{BACKUP_PREFIX}nightly-{digest(f'{home.settings.id} {home.root}')[:8]}-"
    if (target := folder / f"{prefix}{clock.today()}.zip").exists():
        return
    folder.mkdir(exist_ok=True)  # Without parents, which may be a drive that is not mounted.
    try:
        records = archive.write_archive(home.root, target)
    except CheckFailedError:
        home.kill_switch.trip("the audit trail is broken. Run agency repair")
        raise
    log(home.root, "backed_up", file=str(target), audit_records=records)
    earlier = sorted(set(folder.glob(f"{prefix}{_ANY_DAY}.zip")) - {target}, reverse=True)
    for path in earlier[operations.backups_kept - 1 :]:
        path.unlink()


def prune(home: Home) -> None:
    if count := prune_runs(home.dagster_folder, clock.now() - RUNS_KEPT_FOR):
        log(home.root, "runs_pruned", count=count)


_CHORES: dict[str, tuple[Callable[[Home], None], str]] = {
    "repair": (mend, "Damage could not be mended"),
    "backup": (back_up, "The nightly backup failed"),
    "pruning": (prune, "Dagster's old runs could not be deleted"),
}


class Housekeeper:
    """Each chore is done once a day, from midnight in New York or as soon as it runs. Damage is mended at once."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._done_on = dict.fromkeys(_CHORES, date.min)
        self._failed_at: dict[str, datetime] = {}

    def do_what_is_due(self) -> None:
        for name, (chore, failure) in _CHORES.items():
            now, today = clock.now(), clock.today()
            is_resting = name in self._failed_at and abs(now - self._failed_at[name]) < _REST_AFTER_A_FAILURE
            try:
                if is_resting or (self._done_on[name] == today and not (chore is mend and _shows_damage(self._home))):
                    continue
                self._done_on[name] = date.min
                chore(self._home)
                self._done_on[name] = today
                outcomes.record(self._home.root, name)
            except Exception as error:
                self._failed_at[name] = now
                log(self._home.root, "housekeeping_failed", "error", problem=(text := f"{failure}: {error}"))
                outcomes.record(self._home.root, name, text)


def start_housekeeping(home: Home, stopping: threading.Event) -> None:
    def keep_house() -> None:
        housekeeper = Housekeeper(home)
        while not stopping.wait(_SECONDS_BETWEEN_ROUNDS):  # Waiting first lets Dagster start, and overdue exits run.
            housekeeper.do_what_is_due()

    threading.Thread(target=keep_house, name="housekeeping", daemon=True).start()
