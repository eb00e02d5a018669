"""The policy as commented YAML files, one per section."""

import difflib
import json
import operator
import re
import textwrap
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import to_json, to_jsonable_python

from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.ranges import slips
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.schema import Model
from resources.storage import yaml_edits
from resources.storage.checksums import REMEDY, SPARE_FOLDER
from resources.storage.files import write_text

M = TypeVar("M", bound=Model)
MAX_FILE_BYTES = 20_000_000
MAX_DEPTH = 12
_last_read: list[tuple[tuple[Any, ...], Policy]] = []


class _TextLoader(yaml.CBaseLoader):
    """Leaves each value as text for pydantic, or YAML would read the ticker ON as true."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _comment(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), yaml_edits.WIDTH, initial_indent="# ", subsequent_indent="# ")


def _values(section: Model) -> dict[str, Any]:
    return dict(to_jsonable_python(dict(section)))


def _headings(section: Model) -> dict[str, str]:
    return {name: f"\n{_comment(field.description or '')}\n" for name, field in type(section).model_fields.items()}


def render(section: Model) -> str:
    headings = _headings(section)
    width = 2 * yaml_edits.WIDTH if isinstance(section, Strategy) else yaml_edits.WIDTH  # A line for each criterion.
    entries = (headings[name] + yaml_edits.entry(name, value, width) for name, value in _values(section).items())
    return f"{_comment(type(section).__doc__ or '')}\n{''.join(entries)}"


def edited(path: Path, section: Model) -> str:
    """The file's text with the section's values, and with every comment that it has now."""
    model = type(section)
    try:
        stored = model.model_validate(read_yaml(path))
    except (AgencyError, ValidationError):
        return render(section)
    content = path.read_bytes()
    original = content.decode(json.detect_encoding(content))
    text = re.sub(r"\r\n?", "\n", original).removesuffix("\n") + "\n"
    with suppress(yaml.YAMLError, ValidationError):
        changed = yaml_edits.changed(text, _values(stored), _values(section), _headings(section))
        # As JSON, since the order of a mapping is part of the policy hash.
        if to_json(dict(model.model_validate(_parsed(changed.encode())))) == to_json(dict(section)):
            return changed.replace("\n", "\r\n") if "\r\n" in original else changed
    return yaml_edits.with_comments_of(text, render(section))


def write_section(path: Path, section: Model) -> None:
    write_text(path, text := edited(path, section))
    if (spare := _spare_of(path)).exists():
        with suppress(OSError):  # The edit stands, and the next command copies it.
            write_text(spare, text)


def write_policy(folder: Path, policy: Policy) -> None:
    for name, section in policy:
        write_section(folder / f"{name}.yaml", section)


def read_policy(folder: Path) -> Policy:
    sections = {name: read_yaml(folder / f"{name}.yaml") for name in Policy.model_fields}
    for earlier, policy in _last_read:
        if all(map(operator.is_, earlier, sections.values())):  # The same text parses to the same object.
            return policy
    policy = _policy_of(folder, sections)
    _last_read[:] = [(tuple(sections.values()), policy)]
    return policy


def _policy_of(folder: Path, sections: dict[str, Any]) -> Policy:
    for name, field in Policy.model_fields.items():
        _require_plausible(folder / f"{name}.yaml", field.annotation, sections[name])
    try:
        return Policy.model_validate(sections)
    except ValidationError as error:
        section, *place = error.errors()[0]["loc"] or ("candidates",)
        model = Policy.model_fields[str(section)].annotation
        raise AgencyError(f"{folder / str(section)}.yaml: {complaint(error, place, model)}") from error


def _require_plausible(path: Path, model: Any, content: Any) -> None:
    if slip := next(slips(model, content), None):
        raise AgencyError(f"{path}: {slip}")


def validated(path: Path, model: type[M], content: Any, *, with_ranges: bool = True) -> M:
    if with_ranges:
        _require_plausible(path, model, content)
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise AgencyError(f"{path}: {complaint(error, _place(error, content), model)}") from error


def _place(error: ValidationError, content: Any) -> list[int | str]:
    """The keys that lead to the fault, without the labels that pydantic adds for the members of a union."""
    place: list[int | str] = []
    for key in error.errors()[0]["loc"]:
        if not isinstance(content, dict | list) or key == "[key]":
            break
        place.append(key)
        content = dict(content if isinstance(content, dict) else enumerate(content)).get(key)
    return place


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AgencyError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes, the limit for a policy file.")
        _refuse_truncated(path, text := path.read_bytes())
        content = _parsed(text)
        # A failed save leaves an empty file, and defaults would then unpair the bot or loosen a limit.
        if content in (None, ""):
            raise AgencyError(
                f"{path} is empty, or has only comments. Restore it, or write {{}} in it to use the defaults."
            )
        return content
    except FileNotFoundError as error:
        raise AgencyError(f"{path} is missing. Run agency repair, or copy it from a new home.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise AgencyError(f"{path}, line {line}: {error.problem}. Correct that line.") from error
    except yaml.YAMLError as error:
        raise AgencyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _spare_of(path: Path) -> Path:
    root = path.parent.parent if path.parent.name == "policy" else path.parent
    return root / SPARE_FOLDER / path.relative_to(root)


def _refuse_truncated(path: Path, content: bytes) -> None:
    """Such a file may still read, with defaults in place of what it has lost."""
    if not (spare := _spare_of(path)).is_file() or not (whole := spare.read_bytes()).startswith(content):
        return
    # Deleting the last lines is an edit. Ending in the middle of one is not.
    if not content.endswith(b"\n") and whole[len(content) :][:1] not in b"\r\n":
        raise DamagedFileError(
            f"{path} is cut off in the middle of a line. {REMEDY} If you meant it, end it with a line break."
        )
    if re.search(rb"(?m)^(mode|id):", whole[len(content) :]):  # No default can stand in for a home's own.
        raise DamagedFileError(f"{path} is cut off. {REMEDY}")


@lru_cache(maxsize=32)
def _parsed(content: bytes) -> Any:
    """Each step of a run reads the policy again. Callers share the result, and must not change it."""
    _refuse_tangles(content)
    return yaml.load(content, _TextLoader)


def _refuse_tangles(content: bytes) -> None:
    depth = 0
    for event in yaml.parse(content, _TextLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            problem = f"aliases, and more than {MAX_DEPTH} levels of nesting, are not supported"
            mark: Any = event.start_mark
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def complaint(error: ValidationError, place: list[int | str], model: Any) -> str:
    first = error.errors()[0]
    name, message = ".".join(map(str, place)), first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        similar = difflib.get_close_matches(name, model.model_fields, 1) if len(place) == 1 else []
        return f"{name} is not a setting. " + (f"Did you mean {similar[0]}?" if similar else "Remove it.")
    if not place:
        return message if message.endswith((".", "?")) else f"{message}."
    found = f" is {first['input']!r}" if isinstance(first["input"], str) else ""
    return f"{name}{found}. {message.replace('Input should', 'It should')}."
