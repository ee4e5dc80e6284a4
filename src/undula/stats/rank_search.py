"""Ranking one group among many controls by binary search. Only large studies need to load it."""

import numpy as np

from undula.posture.kernel import kernel


@kernel
def twice_won(ordered: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    """Count for each feature two for a control below a value, and one for an equal control.

    `ordered` is (features, a power of two), sorted and ending in NaN; `values` (features, units).
    """
    places = np.empty(values.shape[1], np.uint32)
    for feature in range(len(values)):
        controls, own = ordered[feature], values[feature]
        total = 0
        for inclusive in range(2):
            for unit in range(len(own)):
                places[unit] = 0
            step = np.uint32(len(controls) // 2)
            while step:
                # All units take each step together, so that their reads from memory overlap.
                for unit in range(len(own)):
                    control = controls[np.uint32(places[unit] + step - np.uint32(1))]
                    is_past = control <= own[unit] if inclusive else control < own[unit]
                    places[unit] += step * np.uint32(is_past)
                step = np.uint32(step >> 1)
            has_ties = False
            for unit in range(len(own)):
                total += places[unit]
                has_ties |= controls[places[unit]] == own[unit]
            if not (inclusive or has_ties):
                total *= 2
                break
        totals[feature] = total
