"""The language of features and ranks. An expression is parsed into a tree, and never run as Python."""

import ast
import difflib
import keyword
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from agency_assets.core.calendar import WARM_UP_SESSIONS
from agency_assets.core.contracts.market import FeatureSnapshot
from agency_assets.core.errors import AgencyError

MAX_LENGTH, MAX_DEPTH, MAX_TERMS, MAX_WINDOW = 500, 40, 500, WARM_UP_SESSIONS
BAR_FIELDS = ("open", "high", "low", "close", "volume")
COLUMNS = tuple(
    name
    for name, declared in FeatureSnapshot.model_fields.items()
    if declared.annotation in (float, float | None, int, bool) and name != "rank_value"
)
"""The snapshot's built-in numbers."""
WINDOWS = {
    **dict.fromkeys(("lag", "mean", "std", "sum", "highest", "lowest"), ("x", "n")),
    "corr": ("x", "y", "n"),
}
CROSS_SECTIONS = ("rank", "zscore")
FUNCTIONS = WINDOWS | {
    **dict.fromkeys(("abs", "log", *CROSS_SECTIONS), ("x",)),
    "where": ("condition", "x", "y"),
}
"""Each with its arguments."""
RESERVED = frozenset([*BAR_FIELDS, *FUNCTIONS, *FeatureSnapshot.model_fields, *keyword.kwlist])
_SHORTEST_WINDOW = {"lag": 0, "std": 2, "corr": 2}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.USub: "negative"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not"},
}
_FOREIGN_CHARACTER = re.compile(r"[^a-z0-9_ .,()+\-*/<>=!]")
_INSTEAD = {"^": "Write a power as **.", "&": "Write and.", "|": "Write or.", "[": "Write lag(x, n) to look back."}
_WHAT_IS_ALLOWED = "Use numbers, names, + - * / **, comparisons, and, or, not, and functions such as mean(close, 20)."


class ExpressionError(AgencyError, ValueError):
    """A ValueError too, so that a policy file's validation reports it."""


@dataclass(frozen=True)
class Place:
    text: str
    column: int
    key: str = ""
    """The setting that holds the text."""

    def error(self, problem: str) -> ExpressionError:
        where = f"{self.key}, column" if self.key else "Column"
        return ExpressionError(f"{where} {self.column} of {self.text!r}: {problem}")


@dataclass(frozen=True)
class Node:
    kind: str
    """number, name, an operator or a function."""
    place: Place = field(compare=False)
    arguments: tuple["Node", ...] = ()
    name: str = ""
    number: float = 0.0
    """A number's value, or a window's length."""

    @property
    def steps_back(self) -> int:
        """How far before its own time it reads its arguments."""
        return int(self.number) - (self.kind != "lag") if self.kind in WINDOWS else 0

    @cached_property
    def window(self) -> int:
        """How many bars or sessions it reads in all."""
        return self.steps_back + max((one.window for one in self.arguments), default=1)

    @cached_property
    def terms(self) -> int:
        return 1 + sum(one.terms for one in self.arguments)

    @cached_property
    def depth(self) -> int:
        return 1 + max((one.depth for one in self.arguments), default=0)

    @cached_property
    def is_per_session(self) -> bool:
        """Otherwise it is made of bars and numbers alone, and its windows count the ticker's bars."""
        is_own = self.kind in CROSS_SECTIONS or (self.kind == "name" and self.name not in BAR_FIELDS)
        return is_own or any(one.is_per_session for one in self.arguments)

    @property
    def is_signal(self) -> bool:
        return self.kind == "name" and self.name not in RESERVED

    def walk(self, back: int = 0) -> Iterator[tuple["Node", int]]:
        """Each part, with the most sessions before the evaluated one for which it is needed."""
        yield self, back
        for argument in self.arguments:
            yield from argument.walk(back + self.steps_back * self.is_per_session)


def tidied(text: str) -> str:
    return " ".join(text.lower().split())


def nearest(name: str, names: Iterable[str]) -> str:
    return "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, sorted(names), 1))


def parse(text: str, features: Mapping[str, str] | None = None, key: str = "") -> Node:
    """With each of the features that it names written out. A name that is not known is taken for a signal."""
    return _Parser(text, features or {}, key, {}, ()).tree()


def columns_in(trees: Iterable[Node]) -> list[str]:
    """The snapshot columns that they name."""
    return sorted({node.name for tree in trees for node, _ in tree.walk()} & set(COLUMNS))


def signals_in(trees: Iterable[Node]) -> list[str]:
    return sorted({node.name for tree in trees for node, _ in tree.walk() if node.is_signal})


def snapshots_back(trees: Iterable[Node]) -> int:
    """Of how many earlier sessions they need the snapshot."""
    parts = (part for tree in trees for part in tree.walk())
    return max((back for node, back in parts if node.name in COLUMNS or node.kind in CROSS_SECTIONS), default=0)


def require_known_names(trees: Iterable[Node], features: Collection[str], signals: Collection[str]) -> None:
    """`signals` are the names of those that have been imported."""
    for node, _ in (part for tree in trees for part in tree.walk()):
        if node.is_signal and node.name not in signals:
            advice = nearest(node.name, [*BAR_FIELDS, *COLUMNS, *features, *signals])
            raise node.place.error(
                f"{node.name} is no price, snapshot column, feature or imported signal."
                + (advice or " Define it under features, or import it with agency import --kind signals.")
            )


class _Parser:
    def __init__(
        self, text: str, features: Mapping[str, str], key: str, parsed: dict[str, Node], within: tuple[str, ...]
    ) -> None:
        """`within` are the features that are being written out, the outermost first."""
        self._text, self._features, self._key, self._parsed, self._within = tidied(text), features, key, parsed, within

    def _at(self, offset: int) -> Place:
        return Place(self._text, offset + 1, self._key)

    def tree(self) -> Node:
        if not 0 < len(self._text) <= MAX_LENGTH:
            raise ExpressionError(
                f"{self._key or 'The expression'} has {len(self._text):,} characters. Use 1 to {MAX_LENGTH}."
            )
        if found := _FOREIGN_CHARACTER.search(self._text):
            advice = _INSTEAD.get(found[0], _WHAT_IS_ALLOWED)
            raise self._at(found.start()).error(f"{found[0]!r} is not part of the language. {advice}")
        if found := re.search(r"(?<![\w.])[\d.]+(?!e[+-]?\d)[a-z_]", self._text):
            raise self._at(found.start()).error("a number runs into a name. Put an operator between them.")
        try:
            syntax = ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            problem = error.msg if "(" in error.msg or ")" in error.msg else "this cannot be read"
            offset = (error.offset or len(self._text) + 1) - 1
            raise self._at(offset).error(f"{problem}. {_WHAT_IS_ALLOWED}") from None
        except (MemoryError, RecursionError):
            raise self._too_deep(self._at(0)) from None
        return self._node(syntax, len(self._within))

    @staticmethod
    def _too_deep(place: Place) -> ExpressionError:
        return place.error(f"with its features written out, it is nested over {MAX_DEPTH} levels deep. Simplify it.")

    def _node(self, syntax: ast.expr, depth: int) -> Node:
        place = self._at(syntax.col_offset)
        if depth > MAX_DEPTH or (node := self._converted(syntax, place, depth + 1)).depth > MAX_DEPTH:
            raise self._too_deep(place)
        if node.terms > MAX_TERMS:
            raise place.error(f"with its features written out, it has over {MAX_TERMS} terms. Simplify it.")
        if node.window > MAX_WINDOW:
            raise place.error(f"its windows and lags together span {node.window:,} bars. The limit is {MAX_WINDOW}.")
        return node

    def _converted(self, syntax: ast.expr, place: Place, depth: int) -> Node:
        def applied(operator: ast.AST, *operands: ast.expr) -> Node:
            if type(operator) not in _OPERATORS:
                raise place.error(f"this operator is not part of the language. {_WHAT_IS_ALLOWED}")
            return Node(_OPERATORS[type(operator)], place, tuple(self._node(one, depth) for one in operands))

        def joined(kind: str, parts: Iterable[Node]) -> Node:
            return reduce(lambda left, right: Node(kind, place, (left, right)), parts)

        match syntax:
            case ast.Constant(value=int() | float() as number):
                if not math.isfinite(float(str(number))):
                    raise place.error("this number is too large.")
                return Node("number", place, number=float(number))
            case ast.Name(id=name):
                return self._name(name, place)
            case ast.UnaryOp(op=ast.UAdd()):
                return self._node(syntax.operand, depth)
            case ast.UnaryOp():
                return applied(syntax.op, syntax.operand)
            case ast.BinOp():
                return applied(syntax.op, syntax.left, syntax.right)
            case ast.BoolOp():
                return joined(_OPERATORS[type(syntax.op)], (self._node(one, depth) for one in syntax.values))
            case ast.Compare():
                return joined("and", map(applied, syntax.ops, [syntax.left, *syntax.comparators], syntax.comparators))
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                return self._call(function, syntax.args, place, depth)
        raise place.error(f"this is not part of the language. {_WHAT_IS_ALLOWED}")

    def _name(self, name: str, place: Place) -> Node:
        if name in FUNCTIONS:
            raise place.error(f"{name} is a function. Write {name}({', '.join(FUNCTIONS[name])}).")
        if name in RESERVED and name not in (*BAR_FIELDS, *COLUMNS):
            raise place.error(f"{name} is no number that an expression can use.{nearest(name, COLUMNS)}")
        if name not in self._features:
            # That column is as traded, so a window over it would mix split bases.
            return Node("name", place, name="volume" if name == "volume_today" else name)
        if name in self._within:
            circle = " -> ".join([*self._within[self._within.index(name) :], name])
            raise place.error(f"{name} is defined by itself ({circle}).")
        if name not in self._parsed:
            inner = _Parser(
                self._features[name], self._features, f"features.{name}", self._parsed, (*self._within, name)
            )
            self._parsed[name] = inner.tree()
        return self._parsed[name]

    def _call(self, function: str, arguments: list[ast.expr], place: Place, depth: int) -> Node:
        if function not in FUNCTIONS:
            advice = nearest(function, FUNCTIONS) or f" Use one of {', '.join(FUNCTIONS)}."
            raise place.error(f"{function} is no function.{advice}")
        if len(arguments) != len(FUNCTIONS[function]):
            raise place.error(f"write {function}({', '.join(FUNCTIONS[function])}).")
        series = arguments[:-1] if function in WINDOWS else arguments
        node = Node(function, place, tuple(self._node(one, depth) for one in series))
        return replace(node, number=self._length(function, arguments[-1])) if function in WINDOWS else node

    def _length(self, function: str, syntax: ast.expr) -> int:
        shortest = _SHORTEST_WINDOW.get(function, 1)
        match syntax:
            case ast.Constant(value=int() as length) if shortest <= length <= MAX_WINDOW:
                return length
        reason = " Nothing can look ahead." * isinstance(syntax, ast.UnaryOp)
        raise self._at(syntax.col_offset).error(
            f"{function} needs a plain whole number from {shortest} to {MAX_WINDOW} here.{reason}"
        )
