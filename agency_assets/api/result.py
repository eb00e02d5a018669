"""The lab's findings as pandas tables."""

from collections.abc import Iterable, Sequence
from datetime import date
from html import escape
from typing import Any, Protocol

import pandas as pd
from pydantic import BaseModel


class Finding(Protocol):
    def page(self) -> str: ...


class Result(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that also has the conclusion, further tables and a page. What is derived from it is a plain one."""

    _metadata = ["conclusion", "caveats", "tables", "_finding"]  # noqa: RUF012
    conclusion: str
    caveats: list[str]
    tables: dict[str, pd.DataFrame]
    _finding: Finding

    @classmethod
    def of(
        cls, finding: Finding, conclusion: str, caveats: list[str], main: pd.DataFrame, **tables: pd.DataFrame
    ) -> "Result":
        result = cls(main)
        result._finding, result.conclusion, result.caveats, result.tables = finding, conclusion, caveats, tables
        return result

    def page(self) -> str:
        """The command's self-contained HTML page, with its charts."""
        return self._finding.page()

    def __repr__(self) -> str:
        return "\n".join([self.conclusion, *self.caveats, "", repr(pd.DataFrame(self))])

    def _repr_html_(self) -> str:
        """In a frame of its own, the page's styles cannot reach the notebook."""
        style = "width: 100%; height: 640px; border: 0; resize: vertical"
        page = f'<iframe sandbox title="Conclusion and charts" style="{style}" srcdoc="{escape(self.page())}"></iframe>'
        return page + (pd.DataFrame(self)._repr_html_() or "")


def frame(names: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Money becomes floats and days become datetimes, which pandas can compute with."""
    table = pd.DataFrame.from_records(list(rows), columns=list(names), coerce_float=True)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype == object and type(next(iter(column.dropna()), None)) is date:
            table.isetitem(place, column.astype("datetime64[s]"))
    return table


def frame_of(kind: Any, rows: Iterable[Any]) -> pd.DataFrame:
    """From models or named tuples. The columns are there even without a row, and an unknown figure is NaN."""
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = kind.__annotations__
    table = frame(list(types), (tuple(getattr(row, name) for name in types) for row in rows))
    return table.astype({name: float for name, one in types.items() if one in (float, float | None)})
