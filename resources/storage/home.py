"""A home: the folder with one agency's policy, lake, ledger and Dagster instance."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date, datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal
from uuid import uuid4

from agency_assets.core import tables
from agency_assets.core.contracts import research, war_room
from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.core.gates import Mode
from agency_assets.core.ids import digest
from agency_assets.core.operations import Level, Operations
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.setting import setting
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.records import Pin, Plan
from agency_assets.core.schema import Model
from agency_assets.core.watchlists import ResearchSettings
from resources.models.call_log import CallLog
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.runtime.secrets import Secrets
from resources.storage import locks, policy_files, staging
from resources.storage.audit import Mirror, first_break
from resources.storage.files import write_text
from resources.storage.kill_switch import KILL_SWITCH_FILE, KillSwitch
from resources.storage.lake import MonthWriter, ParquetLake
from resources.storage.ledger import SqliteLedger
from resources.tools.settings import TOOLS_FILE, write_examples

FORMAT_VERSION = 1
SETTINGS_FILE = "home.yaml"
PROVIDERS_FILE = "providers.yaml"
OPERATIONS_FILE = "operations.yaml"
RESEARCH_FILE = "research.yaml"
SHADOW_FILE = "shadow-cio.yaml"
TEMPLATES = Path(__file__).parents[2]
"""Holds dagster.yaml and workspace.yaml: the checkout, or the installed package."""
_VIEWS_OF = ".views-of"
_OWN_ENTRIES = (
    *("policy", PROVIDERS_FILE, OPERATIONS_FILE, KILL_SWITCH_FILE, "replies", "lake", "imports", "dagster"),
    *("agency.duckdb", "audit.jsonl", "logs", "reports", "sweeps", staging.FOLDER, _VIEWS_OF),
    *(TOOLS_FILE, RESEARCH_FILE, SHADOW_FILE),
    *(f"{name}.sqlite{suffix}" for name in ("ledger", "llm") for suffix in ("", "-wal", "-shm")),
)


class Settings(Model):
    """This folder is an Agency home."""

    format_version: int = setting(FORMAT_VERSION, "How the home is stored. Do not change it.")
    id: str = setting("default", "Names the folder with this home's keys. Do not change it.", pattern=r"^\w+$")
    mode: Mode = setting("replay", "A home keeps one mode for life. Do not change it.")
    first_session: date | Literal["auto"] = setting("auto", "Dagster's first partition; auto is the first with prices.")


def locate(given: Path | None = None) -> Path:
    return (given or Path(os.environ.get("AGENCY_HOME") or "agency-home")).expanduser().resolve()


def read_settings(root: Path) -> Settings:
    path = root / SETTINGS_FILE
    if not path.is_file():
        raise AgencyError(f"There is no home at {root}. Run agency init --mode replay, or agency demo, or pass --home.")
    content = policy_files.read_yaml(path)
    if isinstance(content, dict) and content.get("format_version") != str(FORMAT_VERSION):
        found = content.get("format_version")
        raise AgencyError(f"{root} has format {found}; this release reads format {FORMAT_VERSION}. Upgrade Agency.")
    return policy_files.validated(path, Settings, content)


class Home:
    def __init__(self, root: Path, *, recover: bool = True, read_only: bool = False) -> None:
        """A helper that works inside a change must not recover from it."""
        self.root, self.settings = root, read_settings(root)
        self.mode = self.settings.mode
        self.lake = ParquetLake(root / "lake")
        self.policy_folder, self.dagster_folder = root / "policy", root / "dagster"
        self.database, self.reports_folder = root / "agency.duckdb", root / "reports"
        self.kill_switch, self.secrets = KillSwitch(root), Secrets(self.settings.id)
        if read_only:
            return
        if recover and (root / staging.FOLDER).exists():
            # If the lock is taken, the change is not left over but under way.
            with suppress(BusyError), locks.WRITING.held(root, wait_seconds=0) as is_outermost:
                if is_outermost:
                    staging.settle(root, self.ledger)
        self._point_views_here()

    @classmethod
    def create(cls, root: Path, mode: Mode, policy: Policy) -> "Home":
        """Only a demo home is ever replaced: it can be made again."""
        if (root / SETTINGS_FILE).exists():
            if (existing := read_settings(root).mode) != "demo":
                raise AgencyError(
                    f"{root} is already a {existing} home. Name another folder with --home, or with AGENCY_HOME."
                )
            for entry in (root / name for name in _OWN_ENTRIES):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)
        elif root.is_file() or any((root / name).exists() for name in _OWN_ENTRIES):
            raise AgencyError(f"{root} holds other files. Pass --home with a new or empty folder.")
        policy_files.write_policy(root / "policy", policy)
        policy_files.write_section(root / RESEARCH_FILE, ResearchSettings())
        policy_files.write_section(root / SHADOW_FILE, CioProfile())
        if mode != "demo":
            policy_files.write_section(root / PROVIDERS_FILE, ProviderSettings())
            write_examples(root)
        if mode == "paper":
            policy_files.write_section(root / OPERATIONS_FILE, Operations())
        ParquetLake(root / "lake").create()
        write_text(root / "dagster" / "dagster.yaml", (TEMPLATES / "dagster.yaml").read_text("utf-8"))
        ledger = SqliteLedger(root / "ledger.sqlite", Mirror(root / "audit.jsonl"))
        ledger.create()
        ledger.update_mirror()
        ledger.close()
        policy_files.write_section(root / SETTINGS_FILE, Settings(id=uuid4().hex[:12], mode=mode))
        return cls(root)

    def _point_views_here(self) -> None:
        """Views hold absolute paths and name every table, so a home that was moved or upgraded needs new ones."""
        marker, wanted = self.root / _VIEWS_OF, " ".join([str(self.root), *(one.name for one in tables.ALL_TABLES)])
        if not (self.database.exists() and marker.exists() and marker.read_text("utf-8") == wanted):
            from resources.storage.views import write_database

            self.lake.create()
            write_database(self.database, self.lake.root)
            write_text(marker, wanted)

    @cached_property
    def ledger(self) -> SqliteLedger:
        path = self.root / "ledger.sqlite"
        if not path.exists():
            raise AgencyError(f"{path} is missing. Restore it, or start a new home with agency init.")
        return SqliteLedger(path, Mirror(self.root / "audit.jsonl"))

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
        return MonthWriter(base, lambda name, rows: change.put_table(self.lake.root / name, rows))

    def erase_history(self, change: staging.Staging) -> None:
        self.ledger.erase_history()
        history = (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES, tables.VERDICTS)
        stale = [path for table in history for path in self.lake.files(table)]
        change.remove([*stale, self.ledger.mirror.path])

    def policy(self) -> Policy:
        return policy_files.read_policy(self.policy_folder)

    def provider_settings(self) -> ProviderSettings:
        path = self.root / PROVIDERS_FILE
        return policy_files.validated(path, ProviderSettings, policy_files.read_yaml(path))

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

    @cached_property
    def call_log(self) -> CallLog:
        return CallLog(self.root / "llm.sqlite")

    @cached_property
    def shadow_call_log(self) -> CallLog:
        return CallLog(self.root / "llm.sqlite", war_room.CALL_PURPOSE)

    @cached_property
    def research_call_log(self) -> CallLog:
        return CallLog(self.root / "llm.sqlite", research.CALL_PURPOSE)

    def conditions(self, council: str | None = None) -> Conditions:
        policy = self.policy()
        if council:
            models = policy_files.validated(
                self.policy_folder / "models.yaml", ModelPolicy, dict(policy.models) | {"council": council}
            )
            policy = policy.model_copy(update={"models": models})
        return Conditions.of(policy, self.mode, self.is_halted())

    def keep_policy(self, conditions: Conditions) -> None:
        self.ledger.remember(f"policy/{conditions.policy_hash}", conditions.policy.model_dump_json())

    def conditions_of(self, sessions: Sequence[date]) -> Iterator[tuple[Conditions, list[date]]]:
        """Runs of sessions that share a year and their conditions: as recorded, or else today's."""
        first, last = sessions[0], sessions[-1]
        recorded: dict[date, tuple[str, bool, datetime | None, bool]] = {
            plan.session: (plan.policy_hash, plan.is_halted, None, True)
            for plan in self.ledger.between(Plan, first, last)
        }
        recorded |= {
            pin.session: (pin.policy_hash, pin.is_halted, pin.arrived_by, False)
            for pin in self.ledger.between(Pin, first, last)
        }
        for (_, then), run in groupby(sessions, key=lambda session: (session.year, recorded.get(session))):
            yield (
                Conditions(self.kept_policy(then[0]), then[0], self.mode, *then[1:]) if then else self.conditions(),
                list(run),
            )

    def kept_policy(self, policy_hash: str) -> Policy:
        text = self.ledger.recall(f"policy/{policy_hash}") or ""
        if digest(text) != policy_hash:
            raise AgencyError(
                f"The ledger's copy of policy {policy_hash[:12]} was changed. Restore the home from a copy."
            )
        return Policy.model_validate_json(text)

    def pin(self, sessions: Sequence[date], conditions: Conditions) -> None:
        """Fixes the data and policy that these paper sessions are planned from. For use under the lock."""
        now, policy_hash, is_halted = clock.now(), conditions.policy_hash, conditions.is_halted
        with self.ledger.transaction():
            self.keep_policy(conditions)
            for session in sessions:
                pin = Pin(session=session, policy_hash=policy_hash, is_halted=is_halted, arrived_by=now)
                self.ledger.append(pin, now)

    def audit_break(self) -> str | None:
        """In a paper home, a job may have committed a record that it is about to mirror, so this looks twice."""
        for seconds in (0, 0.5) if self.mode == "paper" else (0,):
            time.sleep(seconds)
            with self.ledger.transaction(mirror=False):
                if (problem := first_break(self.ledger.rows(), self.ledger.mirror)) is None:
                    return None
        return problem
