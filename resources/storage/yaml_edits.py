"""Changes values in a YAML text, and keeps its comments.

Only the entries that change pass through ruamel.yaml. Given a whole file, it would indent it anew, take seconds over
the reviews, and drop or misplace the comment that follows a changed entry.
"""

import io
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from agency_assets.core.ids import canonical_ticker

WIDTH = 110
_LINE = re.compile("[^\n\x85\u2028\u2029]*[\n\x85\u2028\u2029]")
"""As YAML counts them."""


def entry(name: str, value: Any, width: int = WIDTH) -> str:
    style = None if isinstance(value, list | dict) else False
    return yaml.dump(
        {name: value},
        Dumper=yaml.CSafeDumper,
        default_flow_style=style,
        sort_keys=False,
        allow_unicode=True,
        width=width,
    )


def changed(text: str, old: dict[str, Any], new: dict[str, Any], headings: Mapping[str, str]) -> str:
    """`old` is what the text means, defaults included. A setting that the text lacks is added under its heading."""
    lines, root = _LINE.findall(text), _tree(text)
    if _is_block_mapping(root):
        edits = sorted(_edits(lines, root, old, new, headings), key=lambda edit: edit[:2])
        for start, stop, replacement in reversed(edits):
            lines[start:stop] = [replacement]
    return "".join(lines)


def with_comments_of(old: str, new: str) -> str:
    """Those that the new text lacks go above it."""
    return "".join(f"{comment}\n" for comment in (_comments(old) - _comments(new)).elements()) + new


def _comments(text: str) -> Counter[str]:
    outside_values, end = [], 0
    for token in yaml.scan(text, yaml.CBaseLoader) if "#" in text else ():
        if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
            outside_values.append(text[end : token.start_mark.index])
            end = token.end_mark.index
    return Counter(found.rstrip() for found in re.findall("#.*", "\n".join([*outside_values, text[end:]])))


def _tree(text: str) -> Any:
    return yaml.compose(text, yaml.CBaseLoader)


def _is_block_mapping(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and not node.flow_style


def _line_after(node: Any) -> int:
    """A block's own end lies past the comments that introduce the next entry."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line + (node.end_mark.column > 0))


def _edits(
    lines: list[str], mapping: yaml.Node, old: dict[str, Any], new: dict[str, Any], headings: Mapping[str, str]
) -> Iterator[tuple[int, int, str]]:
    """The first line, the line after the last, and what takes their place."""
    entries = {key.value if key.value in old else canonical_ticker(key.value): (key, one) for key, one in mapping.value}
    margin, end = " " * mapping.value[0][0].start_mark.column, _line_after(mapping)
    for name in (name for name in old | new if old.get(name) != new.get(name)):
        if name not in entries:
            if name in new:
                yield end, end, textwrap.indent(headings.get(name, "") + entry(name, new[name]), margin)
            continue
        key, value = entries[name]
        if _is_block_mapping(value) and new.get(name):
            yield from _edits(lines, value, old[name], new[name], {})
            continue
        start, stop = key.start_mark.line, _line_after(value)
        before = "".join(line.removeprefix(margin) for line in lines[start:stop])
        after = _with_value(before, new[name]) if name in new else ""
        yield start, stop, textwrap.indent(with_comments_of(before, after), margin)


def _with_value(text: str, value: Any) -> str:
    """Of one entry."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    editor, written = YAML(), io.StringIO()
    editor.preserve_quotes, editor.width = True, WIDTH
    name = _tree(text).value[0][0].value
    fresh = entry(name, value)
    if "#" not in text:
        return fresh
    try:
        document = editor.load(text)
        [key], [replacement] = document, editor.load(fresh).values()
        document[key] = replacement
        editor.dump(document, written)
    except (YAMLError, ValueError):
        return fresh
    return written.getvalue()
