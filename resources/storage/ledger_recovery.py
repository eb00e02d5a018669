"""Opens the ledger only if it is whole, and rebuilds it or its mirrors from each other."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.core.operations import Level
from agency_assets.core.records import Notice
from resources.runtime import clock
from resources.storage import database, locks
from resources.storage.audit import MIRROR_FILE, STASH_MIRROR_FILE, Mirror, Row, link_in, stamp
from resources.storage.damage import DAMAGED_FOLDER, Repair, set_aside
from resources.storage.files import replacing
from resources.storage.kill_switch import KillSwitch
from resources.storage.layout import LEDGER_FILE, read_settings
from resources.storage.ledger import SqliteLedger
from resources.storage.ledger_check import Comparison, compare, is_whole, mirrors_in

CHECKED_FILE = ".ledger-checked"
"""The sizes and times of the files when they were last found whole. Until one changes, opening checks no more."""
_CLOCK_TICK_NS = 20_000_000
_OLDER = "older than its mirror"
_KEPT = f"The old file is kept in the folder {DAMAGED_FOLDER}."


def open_ledger(root: Path, on_mirror_failure: Callable[[str], None] | None = None) -> SqliteLedger:
    return SqliteLedger(
        root / LEDGER_FILE, Mirror(root / MIRROR_FILE), on_mirror_failure, partial(_require_whole, root)
    )


def _require_whole(root: Path) -> None:
    """Rebuilds the ledger if that loses nothing. A damaged mirror is left to `mend_ledger`, as it stops no exit."""
    began = time.time_ns()
    stamps = [stamp(root / name) for name in (LEDGER_FILE, f"{LEDGER_FILE}-wal", MIRROR_FILE, STASH_MIRROR_FILE)]
    with suppress(OSError):
        if (root / CHECKED_FILE).read_bytes() == repr(stamps).encode():
            return
    if is_whole(root):
        # A second change within one tick of the file system's clock would leave the same stamp.
        if all(one[-1] < began - _CLOCK_TICK_NS for one in stamps if one):
            with suppress(OSError):
                (root / CHECKED_FILE).write_bytes(repr(stamps).encode())
        return
    with locks.MIRRORING.held(root):
        found = compare(root)
        if found.is_forked or found.loss:
            raise CheckFailedError(_refuse(root, found).sentence)
        if found.ledger_damage:
            for repair in _rebuild(root, found, tells=True):
                announce(repair, None)


def mend_ledger(root: Path, accept_loss: bool = False) -> list[Repair]:
    """Checks every row and line. With `accept_loss` it goes on with what is left, and freezes a paper home."""
    with locks.MIRRORING.held(root):
        found = compare(root)
        if found.is_forked or (found.loss and not accept_loss):
            return [_refuse(root, found)]
        if found.loss:
            _stop_trading(root, Level.FROZEN, f"the ledger has lost {found.loss}")
        return _rebuild(root, found, tells=False)


def announce(repair: Repair, ledger: SqliteLedger | None) -> None:
    """On standard error, or with a paper home's ledger as an alert."""
    text, now = repair.sentence, clock.now()
    if ledger:
        key = f"rebuilt/{repair.file}/{now.isoformat()}"
        ledger.append(Notice(session=clock.today(), key=key, is_alert=True, text=text), now)
    else:
        logging.getLogger(__name__).warning(text)


def _is_paper(root: Path) -> bool:
    with suppress(AgencyError):
        return read_settings(root).mode == "paper"
    return True


def _stop_trading(root: Path, level: Level, cause: str) -> None:
    if _is_paper(root):
        KillSwitch(root).trip(cause, level)


def _refuse(root: Path, found: Comparison) -> Repair:
    _stop_trading(root, Level.HALTED, "the ledger cannot be trusted. Run agency repair")
    if not found.is_forked:
        advice = (
            f"Its mirrors cannot give back {found.loss}. Put the right files back, or use agency restore if you "
            "have a backup. Otherwise agency repair --accept-loss goes on with what is left."
        )
        return Repair(LEDGER_FILE, found.ledger_damage or _OLDER, False, advice)
    mirrored = max((link.seq for line in found.audit.mirror.lines() if (link := link_in(line))), default=0)
    advice = (
        f"The ledger ({found.ledger_length:,} records) and its mirror ({mirrored:,} records) hold two different "
        f"histories, so neither is used or changed. To go on with the mirror's, move {LEDGER_FILE} to a safe place "
        f"outside {root}. To go on with the ledger's, move {MIRROR_FILE} and {STASH_MIRROR_FILE} there. If you "
        "copied an old file into the home, move only that one. Then run agency repair."
    )
    return Repair(LEDGER_FILE, "at odds with its mirror", False, advice)


def _rebuild(root: Path, found: Comparison, *, tells: bool) -> list[Repair]:
    """The mirrors come first, so that a kill in between leaves all that is known in them."""
    repairs = (
        []
        if found.is_replaced
        else [*_mend(root, found.stash.mirror, found.stash.rows), *_mend(root, found.audit.mirror, found.audit.rows)]
    )
    if found.ledger_damage or found.loss:
        repairs.append(_rebuild_ledger(root, found, tells))
    if found.ledger_damage or found.loss or found.is_replaced:
        with closing(SqliteLedger(root / LEDGER_FILE, mirrors_in(root)[0])) as ledger:
            ledger.update_mirror()
    return repairs


def _mend(root: Path, mirror: Mirror, rows: Sequence[Row]) -> list[Repair]:
    lines, exists = list(mirror.lines()), mirror.path.exists()
    wanted = (row.line() for row in rows)
    if all(next(wanted, b"").startswith(line) for line in lines):
        is_torn = bool(lines) and not lines[-1].endswith(b"\n")
        mirror.drop(mirror.end()[1])
        if missing := rows[len(lines) - is_torn :]:
            mirror.extend(missing)
            outcome = f"Lines {missing[0].seq:,} to {missing[-1].seq:,} were written from the ledger."
            return [Repair(mirror.path.name, "truncated" if exists else "missing", True, outcome)]
        mirror.extend(())
        return []
    with replacing(mirror.path) as scratch:
        Mirror(scratch).extend(rows)
        set_aside(root, mirror.path)
    return [Repair(mirror.path.name, "altered", True, f"It was written again. {_KEPT}")]


def _rebuild_ledger(root: Path, found: Comparison, tells: bool) -> Repair:
    is_paper, path = _is_paper(root), root / LEDGER_FILE
    outcome = f"It was rebuilt from {MIRROR_FILE} and {STASH_MIRROR_FILE}, with {len(found.audit.rows):,} records."
    outcome += f" {_KEPT}" * path.exists()
    if found.loss:
        outcome += f" It has lost {found.loss}. Now " + (
            "compare agency status with the broker, and run agency resume: the home is frozen until then."
            if is_paper
            else "run agency replay again from the first session."
        )
    repair = Repair(LEDGER_FILE, found.ledger_damage or _OLDER, True, outcome)
    with database.rebuilding(root, path) as scratch, closing(SqliteLedger(scratch, found.audit.mirror)) as ledger:
        ledger.create(found.audit.rows, found.stash.rows)
        with ledger.transaction(mirror=False):
            for key, value in () if found.stash.rows else found.unlogged_stash.items():
                ledger.remember(key, value)
            if is_paper and tells:
                announce(repair, ledger)
    return repair
