"""Spares runs in the tests' own process work that Dagster repeats. Processes that a test starts go without this."""

from functools import lru_cache

import sqlalchemy
from alembic.script import ScriptDirectory


def reuse_engines_and_migrations(patch):
    """Dagster makes an engine for each event, which compiles its SQL anew, and reads its migrations for each store."""
    engines, read_migrations, migrations = lru_cache(maxsize=32)(_engine), ScriptDirectory.from_config, {}

    def create_engine(url, poolclass, connect_args=None):
        return engines(url, poolclass, *(connect_args or {}).items())

    def from_config(config):
        if (folder := config.get_main_option("script_location")) not in migrations:
            migrations[folder] = read_migrations(config)
        return migrations[folder]

    patch.setattr("dagster._core.storage.event_log.sqlite.sqlite_event_log.create_engine", create_engine)
    patch.setattr("dagster._core.storage.runs.sqlite.sqlite_run_storage.create_engine", create_engine)
    patch.setattr(ScriptDirectory, "from_config", from_config)


def _engine(url, poolclass, *connect_args):
    assert poolclass is sqlalchemy.NullPool, "a shared engine must keep no connection"
    return sqlalchemy.create_engine(url, poolclass=poolclass, connect_args=dict(connect_args))
