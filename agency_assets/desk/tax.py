"""The tax worksheet, as `agency tax` writes it."""

from fastapi import APIRouter, Response

from agency_assets.compliance.worksheet import worksheet
from agency_assets.core.errors import AgencyError
from agency_assets.desk.cache import tax_history_of
from agency_assets.desk.request import CurrentRequest, download

routes = APIRouter()


@routes.get("/tax")
def tax(request: CurrentRequest, year: int | None = None) -> Response:
    try:
        sheet = worksheet(history := tax_history_of(request.home), request.home.mode, year)
    except AgencyError as error:
        return request.page(
            "desk/problem.html", 200 if year is None else 404, heading="Tax worksheet", problem=str(error)
        )
    bought_on = {one.trace_id: one.session for one in reversed(history.postings)}
    return request.page("desk/tax.html", bought_on=bought_on, **sheet.page_values)


@routes.get("/tax/worksheet.csv")
def tax_csv(request: CurrentRequest, year: int | None = None) -> Response:
    sheet = worksheet(tax_history_of(request.home), request.home.mode, year)
    return download(f"tax-{sheet.year}.csv", sheet.csv())
