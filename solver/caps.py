"""Turns a latency SLO into a cap on a core's utilisation."""

import math


def utilisation_cap(
    *,
    wait: float,
    service: float,
    service_cv2: float,
    arrival_cv2: float = 1.0,
    percentile: float | None = None,
) -> float:
    """The highest utilisation, 0 to 1, at which packets queue for no longer than `wait`.

    `wait` is what the fixed delays leave of the SLO, in the same unit as the mean `service` time.
    It bounds the mean by Kingman's formula, or a percentile by assuming an exponential tail.
    """
    if wait <= 0:
        return 0.0
    burst = service * (arrival_cv2 + service_cv2) / 2
    if percentile is None:
        return wait / (wait + burst)
    return max(1 + burst * math.log1p(-percentile / 100) / wait, 0.0)
