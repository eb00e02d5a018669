from datetime import date

import numpy as np
import pytest

from agency_assets.core.policy.validation import ValidationPolicy
from agency_assets.validation.walk_forward import Split, choose, splits
from tests.support.panels import sessions_from

SHORT = ValidationPolicy(train_sessions=60, test_sessions=20)


def test_folds_roll_with_twenty_sessions_between_training_and_test():
    sessions = sessions_from(date(2023, 1, 3), 139)
    spans = [[(sessions[part][0], sessions[part][-1]) for part in fold] for fold in splits(len(sessions), SHORT)]
    assert spans == [
        [(date(2023, 1, 3), date(2023, 3, 29)), (date(2023, 4, 28), date(2023, 5, 25))],
        [(date(2023, 2, 1), date(2023, 4, 27)), (date(2023, 5, 26), date(2023, 6, 26))],
    ]


@pytest.mark.parametrize(("count", "folds"), [(0, 0), (649, 0), (650, 1), (775, 1), (776, 2), (2262, 13)])
def test_only_whole_folds_count(count, folds):
    assert len(splits(count, ValidationPolicy())) == folds


def test_more_data_moves_no_fold():
    first_two = [Split(slice(0, 504), slice(524, 650)), Split(slice(126, 630), slice(650, 776))]
    assert splits(800, ValidationPolicy()) == splits(2262, ValidationPolicy())[:2] == first_two


def test_the_steadiest_column_wins_not_the_highest_or_an_idle_one():
    swings = np.tile([1.0, -1.0], 50)
    edges = np.column_stack([np.zeros(100), 0.01 + 0.1 * swings, 0.002 + 0.001 * swings])
    assert choose(edges, splits(100, SHORT)) == [2]


def test_only_training_rows_can_change_a_choice():
    edges, folds = np.random.default_rng(0).normal(0, 0.01, (300, 8)), splits(300, SHORT)
    for index, (fold, chosen) in enumerate(zip(folds, choose(edges, folds), strict=True)):
        rival, later, earlier = (chosen + 1) % 8, edges.copy(), edges.copy()
        later[fold.train.stop :, rival] += 0.05
        earlier[fold.train, rival] += 0.05
        assert (choose(later, folds)[index], choose(earlier, folds)[index]) == (chosen, rival)
