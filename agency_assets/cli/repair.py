"""`agency repair`."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from agency_assets.cli import facts
from agency_assets.cli.terminal import progress, say
from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.operations.repair import repair_home
from resources.storage.damage import DAMAGED_FOLDER, advice_on
from resources.storage.layout import locate

_MENDED_SHOWN = 20


def run_repair(path: Path | None, backups: Sequence[Path], accept_loss: bool) -> None:
    root, backups = locate(path), [backup.expanduser() for backup in backups]
    if strange := [backup for backup in backups if not zipfile.is_zipfile(backup)]:
        raise AgencyError(f"{strange[0]} is missing, or is no backup. Name an archive that agency backup wrote.")
    with progress("Checking and mending"):
        repairs = repair_home(root, backups, accept_loss)
    mended, lost = ([one for one in repairs if one.is_mended == wanted] for wanted in (True, False))
    facts.record(mended=[one._asdict() for one in mended], not_mended=[one._asdict() for one in lost])
    if not repairs:
        say("No damage was found in the settings, the ledger, the imports or the lake.")
    for repair in mended[:_MENDED_SHOWN]:
        say(repair.sentence)
    if len(mended) > _MENDED_SHOWN:
        say(f"{len(mended) - _MENDED_SHOWN:,} more files were mended. The log in logs/ names them all.")
    if mended and (root / DAMAGED_FOLDER).exists():
        say(f"Damaged files are kept in {root / DAMAGED_FOLDER}. Delete that folder when you no longer need them.")
    for repair in lost:
        say(repair.sentence, "red")
    if lost:
        raise CheckFailedError(f"{len(lost):,} file{'s' * (len(lost) > 1)} could not be mended. {advice_on(lost)}")
