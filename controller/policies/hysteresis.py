"""When it is safe to give cores up."""

from collections import deque

# A scale-in that has to be undone within this many calm periods doubles the period...
REGRET_PERIODS = 4
LONGEST_CALM = 16
# ...and this many without a regret halve it again.
FORGIVING_PERIODS = 30
# A peak this much above the rest of the period, in its first part, is not worth planning for.
FADING_FACTOR = 1.05
FIRST_PART = 0.25


class Hysteresis:
    """The load must stay low for a *calm period*: one long period, or more if it keeps swinging."""

    def __init__(self, long_ns: int) -> None:
        self._long_ns = long_ns
        self.calm_ns = long_ns
        self._totals: deque[tuple[int, float]] = deque()
        self._grew_ns = 0
        self._shrank_ns: int | None = None
        self._regretted_ns = 0

    def observe(self, now_ns: int, total: float) -> None:
        self._totals.append((now_ns, total))
        while self._totals[0][0] <= now_ns - self.calm_ns:
            self._totals.popleft()
        if now_ns - self._regretted_ns > FORGIVING_PERIODS * self.calm_ns:
            self.calm_ns, self._regretted_ns = max(self.calm_ns // 2, self._long_ns), now_ns

    @property
    def peak(self) -> float:
        """The highest total load of the last calm period."""
        return max(total for _, total in self._totals)

    def allows_shrinking(self, now_ns: int) -> bool:
        """Not while a peak is about to leave the period, or one fall would take two plans."""
        since_ns = now_ns - (1 - FIRST_PART) * self.calm_ns
        later_peak = max(total for time_ns, total in self._totals if time_ns > since_ns)
        return now_ns >= self._grew_ns + self.calm_ns and self.peak <= FADING_FACTOR * later_peak

    def note_change(self, now_ns: int, cores_added: int) -> None:
        if cores_added < 0:
            self._shrank_ns = now_ns
        elif cores_added > 0:
            shrank_ns, self._shrank_ns, self._grew_ns = self._shrank_ns, None, now_ns
            if shrank_ns is not None and now_ns - shrank_ns < REGRET_PERIODS * self.calm_ns:
                self.calm_ns = min(2 * self.calm_ns, LONGEST_CALM * self._long_ns)
                self._regretted_ns = now_ns
