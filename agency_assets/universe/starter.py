"""The starter list: real companies whose reviews a language model wrote from general knowledge.

In the file, `concerns` has each answer that is not a clean one.
"""

import csv
from datetime import date
from importlib.resources import files

from agency_assets.core.policy.universe import Answers, Candidates, Review

LABELLED_ON = date(2027, 1, 2)


def starter_list() -> Candidates:
    lines = files(__package__).joinpath("starter_list.csv").read_text("utf-8").splitlines()
    return Candidates(reviews={row["ticker"]: _review(row) for row in csv.DictReader(lines)})


def _review(row: dict[str, str]) -> Review:
    concerns = dict(concern.split("=") for concern in row["concerns"].split())
    return Review.model_validate(
        {
            "themes": row["themes"].split(),
            "reason": row["reason"],
            "theme_is_core": concerns.pop("theme_is_core", "yes"),
            "answers": Answers.clean(**concerns),
            "reviewed_by": "model-labelled",
            "reviewed_on": LABELLED_ON,
        }
    )
