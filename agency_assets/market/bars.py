"""What makes a single bar unsound. The importer and the quality gates judge alike."""

import numpy as np

from agency_assets.core.arrays import Array

FLOAT_NOISE = 1e-6


def is_out_of_range(open_: Array, high: Array, low: Array, close: Array) -> Array:
    above = np.maximum(open_, close) > high * (1 + FLOAT_NOISE)
    return np.asarray(above | (np.minimum(open_, close) < low * (1 - FLOAT_NOISE)))
