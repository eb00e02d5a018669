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
        "This page lists every setting of a home, file by file, with its default and the reason for it. To change\n"
        "one, edit its file in the home. For example, this line in `policy/exits.yaml` sells each position after at\n"
        "most five sessions:\n\n"
        "```yaml\nmax_hold_trading_days: 5\n```\n\n"
        "To see what a change would have done before you make it, [compare](lab-compare.md) it. A setting that you\n"
        "leave out takes its default, and defaults that are too long for this page are shown in the file itself.\n"
        "Each plan records a hash of the files under `policy`. A file may have 20 MB, and no YAML aliases.\n"
        f"{_GENERATED}\n\n"
        "Percentages are written as fractions, so 8 % is `0.08`. A number outside its range is refused, in a file\n"
        "and in `agency compare`. Plans and entries then wait for you to correct it, while exits go on. In a list or\n"
        "a mapping, the range applies to each number. It does not apply to the policies of past sessions.\n\n"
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
        "This page lists every table that you can query, with the meaning of each column. For example, give this to\n"
        "`agency sql` to see why your five best trades were bought. [Example queries](queries.md) has more.\n\n"
        "```sql\nselect trades.ticker, pnl_usd, human_readable_reason\n"
        "from trades join cio_decision using (trace_id) order by pnl_usd desc limit 5\n```\n\n"
        "`trace_id` joins a decision to its order, fills and trade. A table's key is the columns that identify a\n"
        "row, and a session in which nothing happened has no rows. A table has the same name in Dagit, in the lake\n"
        f"and in `agency.duckdb`, where these texts are the views' comments. {_GENERATED}"
    )
    index = ", ".join(f"[{table.name}](#{table.name})" for table in tables.ALL_VIEWS)
    return "\n\n".join(["# Table reference", introduction, index, *map(_columns, tables.ALL_VIEWS)]) + "\n"


PAGES = {"policy.md": policy_page, "tables.md": tables_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")
