"""SQL from someone who may read the home's views, and nothing else on this machine."""

import json
from collections.abc import Iterator
from itertools import islice
from threading import Timer
from typing import Any

import duckdb

from agency_assets.core.errors import AgencyError
from resources.storage.lake import ParquetLake
from resources.storage.queries import Row, Views

MAX_SECONDS = 30
# Any other table function may open a file or change a setting, even in a SELECT.
_TABLE_FUNCTIONS = {"unnest", "range", "generate_series"}
_CONFINED = """
    set temp_directory = ''; set memory_limit = '1GB'; set autoload_known_extensions = false;
    set enable_external_access = false; set lock_configuration = true
"""


def confined_rows(lake: ParquetLake, query: str, count: int) -> list[Row]:
    with (views := Views(lake)).connection as connection:
        connection.execute("set allowed_directories = ?", [[str(lake.root)]])
        connection.execute(_CONFINED)
        (timer := Timer(MAX_SECONDS, connection.interrupt)).start()
        try:
            [(parsed,)] = connection.execute("select json_serialize_sql(?::varchar)", [query]).fetchall()
            _require_a_plain_select(json.loads(parsed))
            names, rows = views.execute_for_user(query)
            if len(set(names)) < len(names):
                raise AgencyError("Two columns have the same name. Rename one with AS.")
            return [dict(zip(names, row, strict=True)) for row in islice(rows, count)]
        except duckdb.InterruptException:
            raise AgencyError(f"The query took more than {MAX_SECONDS} seconds. Ask for less.") from None
        except duckdb.Error as error:
            raise AgencyError(str(error)) from error
        finally:
            timer.cancel()


def _require_a_plain_select(parsed: dict[str, Any]) -> None:
    if parsed.get("error_type") == "parser":
        raise AgencyError(parsed["error_message"])
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise AgencyError("The views are read-only. Give one SELECT, such as: select * from trades")
    if refused := set(_table_functions(parsed)) - _TABLE_FUNCTIONS:
        raise AgencyError(f"{min(refused)} is not available here. Select from the views, which SHOW TABLES lists.")


def _table_functions(node: object) -> Iterator[str]:
    if isinstance(node, dict) and node.get("type") == "TABLE_FUNCTION":
        yield node["function"]["function_name"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _table_functions(child)
