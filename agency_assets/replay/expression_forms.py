"""Recognises an expression in another, whatever its spacing, its signs and the order of its terms."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agency_assets.core.expression import CROSS_SECTIONS, Node

Form = list[Any]
"""A kind, a name, a number, and then the forms of its arguments. It is stored as JSON."""
_HEAD = 3
_UNORDERED = ("+", "*", "and", "or")
_MIRRORED = {">": "<", ">=": "<="}
_KEEPS_ORDER = ("negative", "log", *CROSS_SECTIONS)


def _is_constant(node: Node) -> bool:
    return node.kind != "name" and all(map(_is_constant, node.arguments))


def ranking_part(node: Node) -> Node:
    """Without what is wrapped around it and at most reverses its ranking."""
    if node.kind in _KEEPS_ORDER:
        return ranking_part(node.arguments[0])
    varying = [one for one in node.arguments if not _is_constant(one)]
    return ranking_part(varying[0]) if node.kind in ("+", "-", "*", "/") and len(varying) == 1 else node


def form_of(node: Node) -> Form:
    return [node.kind, node.name, node.number, *map(form_of, node.arguments)]


def signless(form: Form) -> Form:
    """A difference becomes a sum, and the terms of a sum or product are listed in one order."""
    kind, arguments = "+" if form[0] == "-" else form[0], [signless(one) for one in form[_HEAD:]]
    if kind == "negative":
        return arguments[0]
    if kind in _MIRRORED:
        kind, arguments = _MIRRORED[kind], arguments[::-1]
    if kind in _UNORDERED:
        terms = (term for one in arguments for term in (one[_HEAD:] if one[0] == kind else [one]))
        arguments = sorted(terms, key=json.dumps)
    return [kind, *form[1:_HEAD], *arguments]


def _parts(form: Form) -> Iterator[Form]:
    yield form
    for argument in form[_HEAD:]:
        yield from _parts(argument)


def contains(whole: Form, part: Form) -> bool:
    """Some of the terms of a longer sum count too."""
    wanted = signless(part)
    if wanted[0] not in _UNORDERED:
        return wanted in _parts(signless(whole))
    terms = Counter(map(json.dumps, wanted[_HEAD:]))
    return any(terms <= Counter(map(json.dumps, one[_HEAD:])) for one in _parts(signless(whole)) if one[0] == wanted[0])
