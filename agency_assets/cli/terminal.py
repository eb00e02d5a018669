"""Printing. Text from files and users is shown as text: no markup, and no control characters."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from io import StringIO

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from agency_assets.cli import facts
from agency_assets.core.money import dollars

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 2
_PIPED_WIDTH = 10_000
_WARNING_STYLES = ("yellow", "red")
_capture: ContextVar[StringIO | None] = ContextVar("capture", default=None)


def is_at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def plain(value: object) -> str:
    return _CONTROL.sub("\ufffd", "" if value is None else str(value))


@contextmanager
def captured() -> Iterator[StringIO]:
    """What this thread prints meanwhile goes there, as plain text."""
    token = _capture.set(text := StringIO())
    try:
        yield text
    finally:
        _capture.reset(token)


def _console(stderr: bool = False) -> Console:
    file = _capture.get()
    is_terminal = None if file is None else False
    console = Console(file=file, force_terminal=is_terminal, stderr=stderr, markup=False, highlight=False, emoji=False)
    console.quiet = facts.are_wanted() and not stderr
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def say(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    if style in _WARNING_STYLES:
        facts.append("warnings", text.strip())
    _console(stderr).print(plain(text), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if facts.are_wanted():
        return
    cells = [[plain(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        is_numeric = all(re.fullmatch(r"[-+$\d,.e]*( %)?|n/a", row[index]) for row in cells)
        table.add_column(Text(plain(name)), justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    _console().print(table)


def usd(amount: float | Decimal | None) -> str:
    return "" if amount is None else dollars(amount)


def percent(share: float | None, sign: str = "") -> str:
    return "n/a" if share is None else f"{share * 100:{sign}.1f} %"


class Steps:
    """A bar at a terminal; elsewhere, a line now and then."""

    def __init__(self, bar: Progress, title: str, total: int | None) -> None:
        self._bar, self._title, self._total, self._done = bar, title, total, 0
        self._next_line = 0.0
        self._task = bar.add_task(title, total=total)

    def advance(self, count: int = 1) -> None:
        before, self._done = self._done, self._done + count
        self._bar.advance(self._task, count)
        if self._bar.disable and self._total and self._done * 5 // self._total > before * 5 // self._total:
            say(f"{self._title}: {self._done:,} of {self._total:,}", stderr=True)

    def describe(self, text: str) -> None:
        self._bar.update(self._task, description=plain(f"{self._title}: {text}"))
        if self._bar.disable and time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"{self._title}: {text}", stderr=True)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Steps]:
    console = _console(stderr=True)
    counting = (BarColumn(), MofNCompleteColumn()) if total else ()
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), *counting, TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield Steps(bar, title, total)
