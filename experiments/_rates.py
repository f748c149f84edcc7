"""Rates of convergence."""

from typing import Any

import numpy as np


def fitted_slope(sizes: Any, errors: Any) -> float:
    """The least-squares slope on log-log axes; NaN if an error is 0, which has no logarithm."""
    if np.min(errors) <= 0:
        return float("nan")
    return float(np.polyfit(np.log(sizes), np.log(errors), 1)[0])
