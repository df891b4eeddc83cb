"""The page's charts, which share one time axis."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from flowshift.controller.journal import DecisionRecord
from flowshift.controller.messages import counted
from flowshift.controller.page import words
from flowshift.controller.page.canvas import Chart, Key, Label, drawing
from flowshift.controller.page.delays import Group
from flowshift.controller.page.recorder import MOVE_KINDS
from flowshift.controller.page.timeline import Floats, Span, joined
from flowshift.controller.plots import COLOURS

MAX_DROP_CHARTS = 6
MAX_SHARD_ROWS = 256
_BLUE, _RED, _GREEN, _PINK, _ORANGE, _SKY, _ = COLOURS
_PALE_BLUE, _PALE_RED, _GREY, _ASLEEP = "#c3ddee", "#f2a977", "#a9b1b9", "#f1f2f4"
_CORE_COLOURS = (_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _RED, "#f0e442", "#3b3b3b")
_MOST_KEYS = 8
#: In percent of the axis, before the digits: nearer flags would overlap on a phone.
_FLAG_GAP = 5


class Charts:
    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        (self._whole,) = joined(spans, len(spans))
        self._cores = int(np.flatnonzero(np.isfinite(self._whole.busy)).max(initial=0)) + 1

    def load(self) -> Chart:
        spans, whole = self._spans, self._whole
        peak = max(spans, key=lambda span: span.peak_offered_pps)
        chart = Chart(
            "Offered and forwarded",
            f"{words.rate(whole.per_second(whole.offered))} offered on average, and "
            f"{words.rate(peak.peak_offered_pps)} at the peak{_near(peak)}. "
            f"{words.rate(whole.per_second(whole.forwarded))} forwarded.",
        )
        offered = np.array([span.per_second(span.offered) for span in spans])
        forwarded = np.array([span.per_second(span.forwarded) for span in spans])
        peaks = np.array([span.peak_offered_pps for span in spans])
        with drawing(chart, spans) as canvas:
            canvas.area(forwarded, _PALE_BLUE, "forwarded")
            if _stand_out(peaks, offered):
                canvas.line(peaks, _GREY, "offered, peak", width=1)
            canvas.line(offered, _BLUE, "offered")
            canvas.linear_scale(max(peaks.max(), offered.max(), forwarded.max()), words.rate)
        return chart

    def cores(self, allowed: int, decisions: Sequence[DecisionRecord]) -> Chart:
        spans, whole = self._spans, self._whole
        chart = Chart(
            "Cores in use",
            f"{whole.mean_cores:.2f} on average and {whole.most_cores} at most, "
            f"of {allowed} allowed.",
            flags=list(self._flags(decisions)),
        )
        if chart.flags:
            chart.summary += " Numbers refer to the decisions below."
        means = np.array([span.mean_cores for span in spans])
        most = np.maximum([span.most_cores for span in spans], means)
        with drawing(chart, spans) as canvas:
            canvas.area(most, "#bfe5da", "at most")
            canvas.line(means, _GREEN, "mean")
            canvas.limit(allowed, "allowed")
            canvas.linear_scale(allowed, "{:g}".format)
        return chart

    def busy(self) -> Chart:
        shares = np.array([span.busy[: self._cores] for span in self._spans])
        busiest = int(np.nan_to_num(shares).max(axis=0).argmax())
        shade = colormaps["YlGnBu"].with_extremes(bad=_ASLEEP)
        chart = Chart(
            "How busy each core was",
            f"The share of its time that a core spent on packets. Core {busiest} peaked highest, "
            f"at {min(np.nan_to_num(shares).max(), 1):.0%}.",
            size="low" if self._cores <= 4 else "normal",
            keys=[Key("asleep", _ASLEEP)]
            + [Key(f"{level:.0%}", to_hex(shade(0.1 + 0.9 * level))) for level in (0, 0.5, 1)],
        )
        rows = [
            Label(100 * (core + 0.5) / self._cores, f"core {core}")
            for core in range(0, self._cores, -(-self._cores // _MOST_KEYS))
        ]
        with drawing(chart, self._spans) as canvas:
            canvas.raster(shade(0.1 + 0.9 * shares)[..., :3], rows)
        return chart

    def latency(self, title: str, index: int, group: Group) -> Chart | None:
        """Of the recorder's group at `index`, unless it had no packets."""
        if not self._whole.delays[index].packets:
            return None
        delays = [span.delays[index] for span in self._spans]
        series = np.array([(each.mean_ns, each.judged_ns, each.slowest_ns) for each in delays]).T
        means, judged, slowest = series = np.where(
            [each.packets > 0 for each in delays], np.maximum(series, 1), np.nan
        )
        name, worst = words.statistic(group.percentile), int(np.nanargmax(judged))
        chart = Chart(
            title,
            f"The {name} peaked at {words.duration(judged[worst])}{_near(self._spans[worst])}. "
            f"The slowest packet took {words.duration(np.nanmax(slowest))}.",
        )
        bounds = [np.nanmin(series), np.nanmax(series)]
        with drawing(chart, self._spans) as canvas:
            canvas.line(slowest, _GREY, "slowest packet", width=1)
            if group.percentile:
                canvas.line(means, _SKY, "mean", width=1)
            canvas.line(judged, _BLUE, name)
            if group.slo:
                canvas.limit(group.slo.latency_ns, f"SLO: {words.objective(group.slo)}")
                bounds.append(group.slo.latency_ns)
                if (late := judged > group.slo.latency_ns).any():
                    excess = np.where(late, judged, 0)
                    canvas.area(excess, _PALE_RED, "above the SLO", group.slo.latency_ns)
            canvas.time_scale(min(bounds), max(bounds))
        return chart

    def shards(self) -> Chart:
        owners = np.array([span.owners for span in self._spans])
        shards, moved = owners.shape[1], int((owners != owners[0]).any(axis=0).sum())
        # By number, neighbours have different cores and the picture is a blur.
        widest = max(self._spans, key=lambda span: span.most_cores).owners
        order = np.lexsort([*owners[::-1], widest])[:: -(-shards // MAX_SHARD_ROWS)]
        palette = _palette(cores := max(self._cores, int(owners.max()) + 1))
        shown = "" if len(order) == shards else f"A sample of {len(order)} from "
        chart = Chart(
            "Each shard's core in the plan",
            f"{shown}{counted(shards, 'shard')}, a row each, sorted by core. "
            f"{f'{moved:,}' if moved else 'None'} changed core.",
            size="tall" if cores > 2 else "normal",
            keys=[
                Key(f"core {core}", to_hex(tuple(palette[core])))
                for core in np.unique(np.linspace(0, cores - 1, _MOST_KEYS).round().astype(int))
            ],
        )
        with drawing(chart, self._spans) as canvas:
            canvas.raster(palette[owners[:, order]], [Label(50, "shards")])
        return chart

    def moves(self) -> Chart | None:
        if not (moves := self._whole.moves):
            return None
        counts = ", ".join(
            counted(moves[kind], f"{kind} move") for kind in MOVE_KINDS if moves[kind]
        )
        step = words.duration(self._whole.end_ns / len(self._spans))
        chart = Chart("What moved", f"{counts}. A bar covers about {step}.")
        base = np.zeros(len(self._spans))
        with drawing(chart, self._spans) as canvas:
            for kind, colour in zip(MOVE_KINDS, _CORE_COLOURS, strict=False):
                if moves[kind]:
                    top = base + [span.moves[kind] for span in self._spans]
                    canvas.area(top, colour, kind, base)
                    base = top
            canvas.linear_scale(base.max(), "{:,.0f}".format)
        return chart

    def drops(self) -> Iterator[Chart]:
        """Each reason has its own scale, so that a common one cannot hide a rare one."""
        for reason, count in self._whole.dropped.most_common(MAX_DROP_CHARTS):
            means = np.array([span.per_second(span.dropped[reason]) for span in self._spans])
            peaks = np.array([span.peak_dropped_pps[reason] for span in self._spans], float)
            chart = Chart(
                reason,
                f"{counted(count, 'packet')}, at up to {words.rate(peaks.max())}"
                f"{_near(self._spans[int(peaks.argmax())])}.",
                size="low",
            )
            with drawing(chart, self._spans) as canvas:
                if _stand_out(peaks - 1, means):  # Peaks are rounded up.
                    canvas.area(peaks, _PALE_RED, "peak")
                canvas.area(means, _RED, "dropped")
                canvas.linear_scale(max(peaks.max(), means.max()), words.rate)
            yield chart

    def _flags(self, decisions: Sequence[DecisionRecord]) -> Iterator[Label]:
        free_from = 0.0
        for number, decision in enumerate(decisions, 1):
            percent = 100 * decision.time_ns / self._whole.end_ns
            if decision.cores != decision.cores_before and percent >= free_from:
                free_from = percent + _FLAG_GAP + 2 * len(str(number))
                yield Label(percent, str(number))


def _near(span: Span) -> str:
    return f", near {words.duration((span.start_ns + span.end_ns) / 2)}"


def _stand_out(peaks: Floats, means: Floats) -> bool:
    """The last span also holds the run's final sliver, which lowers its mean."""
    return bool((peaks > 1.02 * means)[:-1].any() or peaks[-1] > 2 * means[-1])


def _palette(cores: int) -> Floats:
    if cores <= len(_CORE_COLOURS):
        return np.array([to_rgb(colour) for colour in _CORE_COLOURS])
    return np.array(colormaps["viridis"](np.linspace(0, 1, cores))[:, :3])
