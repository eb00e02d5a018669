"""Columns that tables of the chain share."""

from datetime import date

from agency_assets.core.schema import Model, col


class SessionRow(Model):
    session: date = col("The NYSE session.")


class TickerSessionRow(SessionRow):
    ticker: str = col("The symbol.")


class TracedRow(TickerSessionRow):
    trace_id: str = col("Follows one idea from the CIO's decision to its exit.")


class CheckVerdict(SessionRow):
    """One asset check's verdict on one partition, with the hash of the rows that it judged."""

    asset: str = col("The table that was judged.")
    check_name: str = col(
        "The check; built_from instead records, in detail, hashes of the policy, inputs and raw rows."
    )
    passed: bool = col("Whether it found no fault.")
    content_hash: str = col("The verdict holds only for rows with this hash.")
    detail: str | None = col("The first fault found.")
