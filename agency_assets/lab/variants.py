"""From settings, keys of the strategy and strategy files to the policies that a comparison replays."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agency_assets.core.errors import AgencyError
from agency_assets.core.expression import nearest
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.ranges import slips
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.schema import Model
from resources.storage import policy_files

BASELINE = "the policy files"
MAX_VARIANTS = 200
_SECTIONS = ("universe", "data", "council", "risk", "exits", "simulation", "strategy")
_HOW_MANY = f"Give from 1 to {MAX_VARIANTS} values that differ from the policy files."
Changes = Mapping[str, Sequence[object]]
"""The values to try, by setting or by key of the strategy."""
_Place = tuple[str, ...]
"""A section, a setting, and any keys within that."""


def parse_changes(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Each is KEY=VALUE,VALUE. A key that is given twice has the values of both."""
    changes: dict[str, list[str]] = {}
    for argument in arguments:
        key, _, text = argument.partition("=")
        changes.setdefault(key.strip(), []).extend(_split(text) if text.strip() else ())
    return changes


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    values, depth = [""], 0
    for letter in text:
        depth += (letter in "([") - (letter in ")]")
        if letter == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += letter
    return [value.strip() for value in values]


def variants_of(policy: Policy, changes: Changes, files: Sequence[Path] = (), grid: bool = False) -> dict[str, Policy]:
    """By name, the policy itself first. Each file and each value is a variant, or with `grid` each combination.

    A new feature with one value is only a definition, so every variant gets it.
    """
    places = {key: _place(key, values) for key, values in changes.items()}
    axes = [[(places[key], value) for value in values] for key, values in changes.items()]
    defined = [axis[0] for axis in axes if len(axis) == 1 and _is_new_feature(axis[0][0], policy)]
    axes = [axis for axis in axes if axis[0] not in defined]
    starts = [(str(path), policy.model_copy(update={"strategy": _read_strategy(path)})) for path in files]
    if (prod(map(len, axes)) * max(len(starts), 1) if grid else sum(map(len, axes)) + len(starts)) > MAX_VARIANTS:
        raise AgencyError(f"That is too many variants. {_HOW_MANY}")
    if grid:
        wanted = [(start, chosen) for start in starts or [("", policy)] for chosen in product(*axes)]
    else:
        wanted = [(start, ()) for start in starts] + [(("", policy), (one,)) for axis in axes for one in axis]
    found = {BASELINE: policy}
    for (file, start), chosen in wanted or [(("", policy), ())]:
        labels = [f"{'.'.join(place[1:])}={value}" for place, value in (*defined, *chosen)]
        variant = _changed(start, [*defined, *chosen])
        if file or variant not in found.values():
            found[" ".join([file, *labels]).strip()] = variant
    return found


def require_a_variant(variants: Mapping[str, Policy]) -> None:
    if len(variants) < 2:
        raise AgencyError(f"{_HOW_MANY} Write them as max_hold_trading_days=5,10, or give --strategy FILE.")


def _is_new_feature(place: _Place, policy: Policy) -> bool:
    return place[1] == "features" and place[-1].lower() not in policy.strategy.features


def _read_strategy(path: Path) -> Strategy:
    if not path.is_file():
        raise AgencyError(f"There is no file {path}. Name a strategy file, such as a copy of policy/strategy.yaml.")
    return policy_files.validated(path, Strategy, policy_files.read_yaml(path))


def _place(key: str, values: Sequence[object]) -> _Place:
    parts = key.strip().split(".")
    sections = [parts.pop(0).lower()] if len(parts) > 1 and parts[0].lower() in _SECTIONS else _SECTIONS
    name, known = parts[0].lower(), {section: type(getattr(Policy(), section)).model_fields for section in _SECTIONS}
    matches = [section for section in sections if name in known[section]]
    if len(matches) == 1 and values and (len(parts) == 1 or matches == ["strategy"]):
        return matches[0], name, *parts[1:]
    names = sorted(one for fields in known.values() for one in fields)
    similar = [f"{section}.{name}" for section in matches if len(matches) > 1] or (
        [one for one in names if name in one] or get_close_matches(name, names) or ["max_hold_trading_days"]
    )
    raise AgencyError(f"{key[:60]} is not a setting with values. Write it as {similar[0]}=VALUE,VALUE.")


def _changed(policy: Policy, chosen: Sequence[tuple[_Place, object]]) -> Policy:
    """Each section is checked once, whole, since one change may need another."""
    sections: dict[str, Model] = {}
    for section in dict.fromkeys(place[0] for place, _ in chosen):
        current: Model = getattr(policy, section)
        model, content = type(current), _plain(current)
        own = [(place[1:], value) for place, value in chosen if place[0] == section]
        for keys, value in own:
            _put(content, keys, value)
        if slip := next(slips(model, {keys[0]: content[keys[0]] for keys, _ in own}), None):
            raise AgencyError(slip)
        try:
            sections[section] = model.model_validate(content)
        except ValidationError as error:
            raise AgencyError(policy_files.complaint(error, list(error.errors()[0]["loc"]), model)) from error
    return policy.model_copy(update=sections)


def _plain(value: Any) -> Any:
    """Unlike a dump, it keeps the values that are at their defaults."""
    if isinstance(value, Model | dict):
        return {key: _plain(one) for key, one in dict(value).items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _put(content: Any, keys: Sequence[str], value: object) -> None:
    if len(keys) == 2 and keys[0] == "features":
        content["features"][keys[1].lower()] = str(value)
        return
    for depth, key in enumerate(keys):
        entries = _entries(content)
        if key.lower() not in entries:
            hint = nearest(key.lower(), entries) or (f" It has: {', '.join(entries)}." if entries else "")
            raise AgencyError(f"{'.'.join(keys)[:100]}: {'.'.join(keys[:depth])} has no {key[:40]!r}.{hint}")
        parent, slot = content, entries[key.lower()]
        content = content[slot]
    if isinstance(content, dict | list) and isinstance(value, str):
        if isinstance(content, dict) or not value.startswith("["):
            example = f"{'.'.join(keys)}.NAME=VALUE" if isinstance(content, dict) else f"{'.'.join(keys)}=[A,B]"
            raise AgencyError(f"{'.'.join(keys)} holds several values. Write it as {example}.")
        value = [one for one in _split(value[1:].removesuffix("]")) if one]
    parent[slot] = value


def _entries(content: Any) -> dict[str, Any]:
    """A criterion is known by its number, or by its field."""
    if isinstance(content, list):
        fields = {one["field"]: at for at, one in enumerate(content) if isinstance(one, dict) and "field" in one}
        return fields | {str(at): at for at in range(len(content))}
    return {str(key).lower(): key for key in content} if isinstance(content, dict) else {}
