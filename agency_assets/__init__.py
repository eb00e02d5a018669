"""An ethical, long-only paper-trading agency, as a Dagster asset graph."""
