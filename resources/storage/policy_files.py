"""The policy as commented YAML files, one per section."""

import difflib
import textwrap
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.schema import Model
from resources.storage.files import write_text

M = TypeVar("M", bound=Model)
MAX_FILE_BYTES = 20_000_000
MAX_DEPTH = 12
_WIDTH = 110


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
    return textwrap.fill(" ".join(text.split()), _WIDTH, initial_indent="# ", subsequent_indent="# ")


def render(section: Model) -> str:
    settings = to_jsonable_python(dict(section))
    blocks = [_comment(type(section).__doc__ or "")]
    for name, field in type(section).model_fields.items():
        style = None if isinstance(settings[name], list | dict) else False
        value = yaml.dump(
            {name: settings[name]},
            Dumper=yaml.CSafeDumper,
            default_flow_style=style,
            sort_keys=False,
            allow_unicode=True,
            width=_WIDTH,
        )
        blocks.append(f"{_comment(field.description or '')}\n{value.rstrip()}")
    return "\n\n".join(blocks) + "\n"


def write_section(path: Path, section: Model) -> None:
    write_text(path, render(section))


def write_policy(folder: Path, policy: Policy) -> None:
    for name, section in policy:
        write_section(folder / f"{name}.yaml", section)


def read_policy(folder: Path) -> Policy:
    sections = {name: read_yaml(folder / f"{name}.yaml") for name in Policy.model_fields}
    try:
        return Policy.model_validate(sections)
    except ValidationError as error:
        section, *place = error.errors()[0]["loc"] or ("candidates",)
        model = Policy.model_fields[str(section)].annotation
        raise AgencyError(f"{folder / str(section)}.yaml: {complaint(error, place, model)}") from error


def validated(path: Path, model: type[M], content: Any) -> M:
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
        content = path.read_bytes()
        # A failed save leaves an empty file, and defaults would then unpair the bot or loosen a limit.
        if not content.strip():
            raise AgencyError(f"{path} is empty. Restore it, or write {{}} in it to use the defaults.")
        return _parsed(content)
    except FileNotFoundError as error:
        raise AgencyError(f"{path} is missing. Restore it, or copy it from a new home made by agency init.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise AgencyError(f"{path}, line {line}: {error.problem}. Correct that line.") from error
    except yaml.YAMLError as error:
        raise AgencyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


@lru_cache(maxsize=32)
def _parsed(content: bytes) -> Any:
    """Each step of a run reads the policy again. Callers share the result, and must not change it."""
    _refuse_tangles(content)
    return yaml.load(content, _TextLoader) or {}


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
        return f"{message}."
    found = f" is {first['input']!r}" if isinstance(first["input"], str) else ""
    return f"{name}{found}. {message.replace('Input should', 'It should')}."
