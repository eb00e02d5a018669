"""Writes the two reference pages from the pydantic models. `make docs` runs it."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import pyarrow as pa
from pydantic_core import to_jsonable_python

from agency_assets.core import tables
from agency_assets.core.operations import Operations
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.ranges import entry_models, range_of
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.schema import split_optional
from agency_assets.core.watchlists import ResearchSettings
from resources.providers.settings import ProviderSettings
from resources.storage import home
from resources.tools.settings import TOOLS_FILE, ToolSettings

FILES = {f"policy/{name}.yaml": field.annotation for name, field in Policy.model_fields.items()} | {
    home.OPERATIONS_FILE: Operations,
    home.PROVIDERS_FILE: ProviderSettings,
    home.RESEARCH_FILE: ResearchSettings,
    home.SHADOW_FILE: CioProfile,
    TOOLS_FILE: ToolSettings,
}
_GENERATED = "`make docs` writes this page from the code."
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_LONGEST_DEFAULT = 160
_TYPES = {"string": "varchar", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}


def _prose(text):
    return " ".join((text or "").split()).replace("|", "\\|").replace("<", "&lt;")


def _table(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _allowed(field):
    kind, _ = split_optional(field.annotation)
    if get_origin(kind) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(kind))
    bounds = ((sign, getattr(rule, name, None)) for rule in field.metadata for name, sign in _BOUNDS.items())
    return ", ".join(f"{sign} {limit}" for sign, limit in bounds if limit is not None)


def _default(value):
    text = json.dumps(value, ensure_ascii=False)
    is_long = isinstance(value, list | dict) and len(text) > _LONGEST_DEFAULT
    return f"{len(value)} entries" if is_long else f"`{text}`"


def _settings(file, model):
    defaults = to_jsonable_python(dict(model())) | model().model_dump(mode="json")  # Which omits added settings.
    rows = [
        (f"`{name}`", _default(defaults[name]), str(range_of(field) or _allowed(field)), _prose(field.description))
        for name, field in model.model_fields.items()
    ]
    rows += [
        (f"`{setting}.NAME.{name}`", _default(field.default), str(allowed), _prose(field.description))
        for setting, kind in entry_models(model).items()
        for name, field in kind.model_fields.items()
        if (allowed := range_of(field))
    ]
    return f"## {file}\n\n{_prose(model.__doc__)}\n\n{_table(('Setting', 'Default', 'Allowed', 'Why'), rows)}"


def policy_page():
    introduction = (
        "Each setting of a home, by file. One that is left out takes its default, and the file itself shows the long\n"
        "defaults. The files under `policy` make up the policy hash that each plan records. A file may have 20 MB,\n"
        f"and no YAML aliases. {_GENERATED}\n\n"
        "Shares are fractions, so 8 % is written `0.08`. A number outside its range is refused, in a file and in\n"
        "`agency compare`. Plans and entries then wait for you to correct it, while exits go on. The ranges do not\n"
        "apply to the policies that the ledger keeps for past sessions. In a list or a mapping, they apply to each\n"
        "number.\n\n"
        "A file that is empty or has only comments is refused; write `{}` in it to use the defaults. Two entries for\n"
        "one ticker, such as `NVDA` and `nvda`, are refused too. A command that changes a file keeps your comments."
    )
    return "\n\n".join(["# Policy reference", introduction, *(_settings(*one) for one in FILES.items())]) + "\n"


def _type(kind):
    if pa.types.is_list(kind):
        return f"list of {_type(kind.value_type)}"
    if pa.types.is_struct(kind):
        return f"struct ({', '.join(field.name for field in kind)})"
    return "timestamptz" if pa.types.is_timestamp(kind) else _TYPES.get(str(kind), str(kind))


def _columns(table):
    rows = [
        (f"`{name}`", _type(table.schema.field(name).type), _allowed(field), _prose(field.description))
        for name, field in table.model.model_fields.items()
    ]
    key = ", ".join(f"`{name}`" for name in table.key)
    return f"## {table.name}\n\n{_prose(table.description)} Key: {key}.\n\n" + _table(
        ("Column", "Type", "Values", "Meaning"), rows
    )


def tables_page():
    introduction = (
        "An asset, its folder in the lake and its view in `agency.duckdb` share a name, and the views carry these\n"
        "texts as comments. `trace_id` joins a decision to its order, fills and trade. A day with nothing to say has\n"
        f"no rows. {_GENERATED}"
    )
    index = ", ".join(f"[{table.name}](#{table.name})" for table in tables.ALL_VIEWS)
    return "\n\n".join(["# Table reference", introduction, index, *map(_columns, tables.ALL_VIEWS)]) + "\n"


PAGES = {"policy.md": policy_page, "tables.md": tables_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")
