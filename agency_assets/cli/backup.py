"""`agency backup` and `agency restore`."""

from contextlib import closing
from pathlib import Path

from agency_assets.cli.terminal import progress, say
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Control, Opening
from resources.runtime import clock
from resources.storage import archive
from resources.storage.files import BACKUP_PREFIX
from resources.storage.home import Home
from resources.storage.kill_switch import KillSwitch
from resources.storage.layout import locate, read_settings


def back_up(home: Home, file: Path | None) -> None:
    target = (file or Path()).expanduser().resolve()
    if target.is_dir():
        target /= f"{BACKUP_PREFIX}{clock.now():%Y%m%dT%H%M%SZ}.zip"
    if target.exists():
        raise AgencyError(f"{target} exists, and a backup overwrites nothing. Name another file.")
    with progress("Backing up"):
        records = archive.write_archive(home.root, target)
    say(f"Wrote {target}: {target.stat().st_size / 1e6:,.1f} MB, {records:,} audit records. It holds no keys.")


def restore(file: Path, path: Path | None) -> None:
    root = locate(path)
    with progress("Restoring"), archive.unpacked(file.expanduser(), root) as folder:
        # Before the folder becomes a home, so that it is never one that could trade.
        if read_settings(folder).mode == "paper":
            _halt(folder, file.name)
    home = Home(root)
    say(f"Restored the {home.mode} home to {root}. Its checksums and its audit chain are whole.")
    if home.mode == "paper":
        say(f"The broker has moved on since the backup, so this home is {home.kill_switch.level().meaning}.", "yellow")
        say("Stop the old home first: both would manage one account. On a new machine, agency setup stores the keys.")
        if home.ledger.last(Opening):
            say("The agency's own trades since the backup are then adopted from the broker, with their stops.")
        say("Then, in this home, run agency up, compare agency status with the broker, and run agency resume.")


def _halt(folder: Path, backup_name: str) -> None:
    KillSwitch(folder).trip("this home was restored from a backup")
    now = clock.now()
    with closing(Home(folder).ledger) as ledger:
        control = Control(session=nyse().last_opened(now), action="restore", by="operator", at=now, detail=backup_name)
        ledger.append(control, now)
