"""A home: the folder with one agency's policy, lake, ledger and Dagster instance."""

import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from uuid import uuid4

from agency_assets.core import tables
from agency_assets.core.contracts import research, war_room
from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.core.expression import ExpressionError, signals_in
from agency_assets.core.gates import Mode
from agency_assets.core.ids import digest
from agency_assets.core.kept_conditions import recorded_conditions
from agency_assets.core.operations import Level, Operations
from agency_assets.core.policy.bundle import RULES_VERSION, Conditions, Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.policy.trading import LONGEST_PAPER_HOLD
from agency_assets.core.records import Notice
from agency_assets.core.watchlists import ResearchSettings
from resources.models.call_log import CallLog
from resources.models.call_log_recovery import open_call_log
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.runtime.logs import log
from resources.runtime.secrets import Secrets
from resources.storage import locks, policy_files, staging
from resources.storage.audit import MIRROR_FILE, STASH_MIRROR_FILE, Mirror
from resources.storage.checksums import LIST_FILES, SPARE_FOLDER, Checksums
from resources.storage.damage import DAMAGED_FOLDER, Repair, summary_of
from resources.storage.files import BACKUP_PREFIX, write_text
from resources.storage.kill_switch import KILL_SWITCH_FILE, KillSwitch
from resources.storage.lake import MonthWriter, ParquetLake
from resources.storage.layout import (
    DAGSTER_FILE,
    EARLIER_FORMATS,
    LEDGER_FILE,
    OPERATIONS_FILE,
    PROVIDERS_FILE,
    RESEARCH_FILE,
    SETTINGS_FILE,
    SHADOW_FILE,
    TEMPLATES,
    Settings,
    read_settings,
)
from resources.storage.ledger import REPLACED_FOLDER, SqliteLedger
from resources.storage.ledger_check import audit_break
from resources.storage.ledger_recovery import CHECKED_FILE, announce, open_ledger
from resources.storage.spare_settings import keep_spare_settings
from resources.storage.upgrades import add_new_columns, upgraded
from resources.tools.settings import TOOLS_FILE, write_examples

_VIEWS_OF = ".views-of"
_UNFINISHED = ".unfinished-home"
"""Becomes home.yaml in one step, so a folder is never both a home and one that may be cleared."""
_OWN_ENTRIES = (
    *("policy", PROVIDERS_FILE, OPERATIONS_FILE, KILL_SWITCH_FILE, "replies", "lake", "imports", "dagster"),
    *("agency.duckdb", "logs", "reports", "sweeps", "cache", "health", staging.FOLDER, _VIEWS_OF),
    *(MIRROR_FILE, STASH_MIRROR_FILE, REPLACED_FOLDER, CHECKED_FILE),
    *(TOOLS_FILE, RESEARCH_FILE, SHADOW_FILE, EARLIER_FORMATS, *LIST_FILES, SPARE_FOLDER, DAMAGED_FOLDER),
    *(f"{name}.sqlite{suffix}" for name in ("ledger", "llm") for suffix in ("", "-wal", "-shm")),
)


class Home:
    def __init__(self, root: Path, *, recover: bool = True, read_only: bool = False) -> None:
        """A helper that works inside a change must not recover from it."""
        self.root, self.settings = root, upgraded(root)
        self.mode = self.settings.mode
        self.lake = ParquetLake(root / "lake")
        self.policy_folder, self.dagster_folder = root / "policy", root / "dagster"
        self.database, self.reports_folder = root / "agency.duckdb", root / "reports"
        self.kill_switch, self.secrets = KillSwitch(root), Secrets(self.settings.id)
        if read_only:
            return
        self.kill_switch.keep_spare()
        keep_spare_settings(root)
        if recover and (root / staging.FOLDER).exists():
            # If the lock is taken, the change is not left over but under way.
            with suppress(BusyError), locks.WRITING.held(root, wait_seconds=0) as is_outermost:
                if is_outermost:
                    staging.settle(root, self.ledger)
        self._point_views_here()

    @classmethod
    def create(cls, root: Path, mode: Mode, policy: Policy) -> "Home":
        """Only a demo home is ever replaced, since it can be made again, or one that was never finished."""
        settings, unfinished = root / SETTINGS_FILE, root / _UNFINISHED
        if settings.exists():
            if (existing := read_settings(root).mode) != "demo":
                raise AgencyError(
                    f"{root} is already a {existing} home. Name another folder with --home, or with AGENCY_HOME."
                )
            settings.replace(unfinished)
        elif root.is_file() or (not unfinished.exists() and any((root / name).exists() for name in _OWN_ENTRIES)):
            raise AgencyError(f"{root} holds other files. Pass --home with a new or empty folder.")
        root.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        for entry in (root / name for name in _OWN_ENTRIES):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)
        policy_files.write_policy(root / "policy", policy)
        policy_files.write_section(root / RESEARCH_FILE, ResearchSettings())
        policy_files.write_section(root / SHADOW_FILE, CioProfile())
        if mode != "demo":
            policy_files.write_section(root / PROVIDERS_FILE, ProviderSettings())
            write_examples(root)
        if mode == "paper":
            policy_files.write_section(root / OPERATIONS_FILE, Operations())
        Checksums(root).begin({})
        write_text(root / DAGSTER_FILE, (TEMPLATES / "dagster.yaml").read_text("utf-8"))
        ledger = SqliteLedger(root / LEDGER_FILE, Mirror(root / MIRROR_FILE))
        ledger.create()
        ledger.update_mirror()
        ledger.close()
        write_text(
            unfinished, policy_files.render(Settings(id=uuid4().hex[:12], mode=mode, rules_version=RULES_VERSION))
        )
        unfinished.replace(settings)
        try:
            return cls(root)
        except BaseException:
            settings.replace(unfinished)
            raise

    def _point_views_here(self) -> None:
        """Views hold absolute paths and name every column, so a home that was moved or upgraded needs new ones."""
        columns = digest(json.dumps({table.name: table.columns for table in tables.ALL_VIEWS}))
        marker, wanted = self.root / _VIEWS_OF, f"{self.root} {columns}"
        if not (self.database.exists() and marker.exists() and marker.read_text("utf-8") == wanted):
            from resources.storage.views import write_database

            add_new_columns(self.root, self.lake)
            is_whole = write_database(self.database, self.lake.root)
            write_text(marker, wanted if is_whole else "to be written again, once the damaged file is mended")

    @cached_property
    def ledger(self) -> SqliteLedger:
        """In a paper home a failed mirror halts entries instead of raising, so that it blocks no exit."""
        return open_ledger(self.root, self.kill_switch.trip if self.mode == "paper" else None)

    def close(self) -> None:
        """Closes the databases that it has opened."""
        for name in ("ledger", "call_log", "shadow_call_log", "research_call_log"):
            if opened := vars(self).pop(name, None):
                opened.close()

    def locked(self) -> AbstractContextManager[object]:
        return locks.WRITING.held(self.root)

    @contextmanager
    def change(self) -> Iterator[staging.Staging]:
        with self.locked():
            # A mirror that cannot be extended must stop the change before it commits, not after.
            self.ledger.update_mirror()
            with staging.staged_change(self.root, self.ledger) as change:
                yield change

    def staged_writer(self, change: staging.Staging, *, replaces_history: bool) -> MonthWriter:
        base = None if replaces_history else self.lake
        return MonthWriter(base, partial(change.put_tables, self.lake.root))

    def erase_history(self, change: staging.Staging) -> None:
        self.ledger.erase_history()
        history = (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES, tables.VERDICTS)
        stale = [path for table in history for path in self.lake.files(table)]
        change.remove(stale)

    def backups(self) -> list[Path]:
        """Those in the home and in its nightly folder, the newest first."""
        folders = {self.root}
        with suppress(AgencyError):
            folders.add(self.root / Path(self.operations().backup_folder).expanduser())
        found = (path for folder in folders for path in folder.glob(f"{BACKUP_PREFIX}*.zip"))
        return sorted(found, key=lambda path: path.stat().st_mtime, reverse=True)

    def note_repairs(self, repairs: Sequence[Repair]) -> None:
        """Logs what was mended. A paper home also tells its operator."""
        if not (mended := [repair for repair in repairs if repair.is_mended]):
            return
        for repair in mended:
            log(self.root, "repaired", file=repair.file, damage=repair.damage, outcome=repair.outcome)
        if self.mode == "paper":
            text = f"Damage was found and mended. {summary_of(mended)} If it happens again, check the disk."
            now = clock.now()
            self.ledger.append(
                Notice(session=clock.today(), key=f"repair/{uuid4().hex}", is_alert=True, text=text), now
            )

    def policy(self) -> Policy:
        return policy_files.read_policy(self.policy_folder)

    def signal_names(self, until_found: Collection[str] | None = None) -> list[str]:
        """Read from the newest month back, so that asking after signals that are in use stays quick."""
        names = set[str]()
        for path in sorted(self.lake.files(tables.SIGNALS), reverse=True):
            if until_found is not None and names.issuperset(until_found):
                break
            names.update(self.lake.read_files(tables.SIGNALS, [path], ["name"])["name"].unique().to_pylist())
        return sorted(names)

    def require_known_names(self, policy: Policy) -> None:
        """Only the lake can tell a mistyped name in the strategy from an imported signal."""
        if named := signals_in(policy.strategy.trees()):
            try:
                policy.strategy.require_known_names(self.signal_names(named))
            except ExpressionError as error:
                raise AgencyError(f"{self.policy_folder / 'strategy.yaml'}: {error}") from error

    def require_usable_policy(self) -> None:
        self.require_known_names(self.conditions().policy)

    def provider_settings(self, *, with_ranges: bool = True) -> ProviderSettings:
        """Exits need the broker's address, so they do without the ranges."""
        path = self.root / PROVIDERS_FILE
        return policy_files.validated(path, ProviderSettings, policy_files.read_yaml(path), with_ranges=with_ranges)

    def operations(self) -> Operations:
        if self.mode != "paper":
            return Operations()
        path = self.root / OPERATIONS_FILE
        return policy_files.validated(path, Operations, policy_files.read_yaml(path))

    def shadow_profile(self) -> CioProfile:
        path = self.root / SHADOW_FILE
        return policy_files.validated(path, CioProfile, policy_files.read_yaml(path))

    def is_halted(self) -> bool:
        return self.kill_switch.level() >= Level.HALTED

    def _announce(self, repair: Repair) -> None:
        announce(repair, self.ledger if self.mode == "paper" else None)

    @cached_property
    def call_log(self) -> CallLog:
        return open_call_log(self.root, self._announce)

    @cached_property
    def shadow_call_log(self) -> CallLog:
        return open_call_log(self.root, self._announce, war_room.CALL_PURPOSE)

    @cached_property
    def research_call_log(self) -> CallLog:
        return open_call_log(self.root, self._announce, research.CALL_PURPOSE)

    def conditions(self, council: str | None = None, *, with_hold_limit: bool = True) -> Conditions:
        policy = self.policy()
        if (
            with_hold_limit
            and self.mode == "paper"
            and (hold := policy.exits.max_hold_trading_days) > LONGEST_PAPER_HOLD
        ):
            raise AgencyError(
                f"{self.policy_folder / 'exits.yaml'}: max_hold_trading_days is {hold}. A broker's stop expires, so a "
                f"paper home allows up to {LONGEST_PAPER_HOLD}. Try longer holds with agency compare."
            )
        if council:
            models = policy_files.validated(
                self.policy_folder / "models.yaml", ModelPolicy, dict(policy.models) | {"council": council}
            )
            policy = policy.model_copy(update={"models": models})
        return Conditions.of(policy, self.mode, self.is_halted())

    def conditions_of(self, sessions: Sequence[date]) -> Iterator[tuple[Conditions, list[date]]]:
        """Runs of sessions that share a year and their conditions: as recorded, or else today's."""
        for recorded, run in recorded_conditions(self.ledger, self.mode, sessions):
            yield recorded or self.conditions(), run

    def audit_break(self) -> str | None:
        return audit_break(self.root)
