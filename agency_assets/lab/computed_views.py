"""The views that are computed when a query names them. Importing this must not load pandas."""

import re

from agency_assets.core.errors import AgencyError
from resources.storage.home import Home


def refresh_views_in(home: Home, query: str) -> str | None:
    """Returns a warning if some were left as they were."""
    if re.search(r"\bkpis\b", query, re.IGNORECASE):
        from agency_assets.reporting.kpis import store_kpis

        store_kpis(home)
    if re.search(r"\battribution_(bridge|stages|exits|sizing)\b", query, re.IGNORECASE):
        from agency_assets.lab.attribution.store import store_attribution

        try:
            store_attribution(home)
        except AgencyError as error:
            return f"The attribution's views were left as they were. {error}"
    return None
