"""The tax worksheet, as `agency tax` writes it."""

import pyarrow as pa
from fastapi import APIRouter, Response

from agency_assets.compliance.tax_report import attributed_postings, current_tax_rows
from agency_assets.compliance.worksheet import Worksheet, worksheet, years_of_history
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Posting
from agency_assets.desk.cache import cached
from agency_assets.desk.request import CurrentRequest, download
from resources.storage.home import Home

routes = APIRouter()


def _lines(home: Home) -> tuple[list[Posting], pa.Table]:
    return attributed_postings(home), current_tax_rows(home)


def lines_of(home: Home) -> tuple[list[Posting], pa.Table]:
    return cached(home, _lines, tables.FX, tables.DIVIDENDS, also=home.ledger.head())


def _sheet(home: Home, year: int | None) -> tuple[Worksheet, range]:
    postings, rows = lines_of(home)
    years = years_of_history(home, postings, year)
    return worksheet(home, year or years[-1], postings, rows), years


@routes.get("/tax")
def tax(request: CurrentRequest, year: int | None = None) -> Response:
    try:
        sheet, years = _sheet(request.home, year)
    except AgencyError as error:
        return request.page(
            "desk/problem.html", 200 if year is None else 404, heading="Tax worksheet", problem=str(error)
        )
    bought_on = {one.trace_id: one.session for one in reversed(lines_of(request.home)[0])}
    return request.page("desk/tax.html", years=years, bought_on=bought_on, **vars(sheet))


@routes.get("/tax/worksheet.csv")
def tax_csv(request: CurrentRequest, year: int | None = None) -> Response:
    sheet, _ = _sheet(request.home, year)
    return download(f"tax-{sheet.year}.csv", sheet.csv())
