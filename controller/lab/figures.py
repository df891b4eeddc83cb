"""A finished experiment's plots."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter, NullLocator

from flowshift.controller import plots
from flowshift.controller.lab.design import Point
from flowshift.controller.lab.metrics import METRICS
from flowshift.controller.lab.results import Results
from flowshift.controller.lab.schema import Definition, Plot, Sweep

_FORMATS = ("pdf", "png")
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")
#: A wide metric gets a logarithmic axis once its values are this far apart.
_WIDE_RATIO = 20

#: Draws one metric, and returns the values that it shows.
_Panel = Callable[[Axes, str], list[float]]


def picture_names(definition: Definition) -> Iterator[str]:
    """All that `draw` may write or remove."""
    for plot in definition.plots:
        for stem in (plot.name, *(f"{plot.name}-{each.name}" for each in definition.sweeps)):
            yield from (f"{stem}.{suffix}" for suffix in _FORMATS)


def draw(results: Results, folder: Path) -> Iterator[Path]:
    """Yields each picture as it is written."""
    design = results.campaign.design
    sweeps: list[Sweep | None] = [*design.sweeps] or [None]
    # An earlier run may have drawn sweeps that this one leaves out, or the other way round.
    for name in picture_names(design.definition):
        (folder / name).unlink(missing_ok=True)
    for plot in design.definition.plots:
        for sweep in sweeps:
            points = [each for each in design.points if not sweep or each.sweep == sweep.name]
            name = f"{plot.name}-{sweep.name}" if sweep else plot.name
            yield from _draw_one(results, plot, sweep, points, folder / name)


def _draw_one(
    results: Results, plot: Plot, sweep: Sweep | None, points: Sequence[Point], stem: Path
) -> Iterator[Path]:
    campaign = results.campaign
    runs = f"{campaign.repeats} runs, 95% intervals" if campaign.repeats > 1 else "one run"
    panel: _Panel
    if plot.over_time:
        points = [each for each in points if each.value == points[-1].value]
        place = f", {sweep.name} {points[-1].value}" if sweep else ""
        panel, label = partial(_over_time, results, points), "Time (s)"
        runs = f"the first run{place}"
    elif sweep:
        panel, label = partial(_curves, results, points, sweep), sweep.label or sweep.name
    else:
        panel, label = partial(_bars, results, points), ""

    long_legend = 0.07 * max(len(_series_in(points)) - 6, 0)
    with plots.figure(4.8, 1.3 + 1.5 * len(plot.metrics) + long_legend) as figure:
        panels = figure.subplots(len(plot.metrics), squeeze=False, sharex=True)[:, 0]
        for axes, metric in zip(panels, plot.metrics, strict=True):
            _finish_axis(axes, metric, panel(axes, metric))
        facts = "; ".join([campaign.mode.title(), runs, *campaign.design.departures])
        panels[0].set_title(f"{campaign.design.definition.title}\n{facts}", wrap=True)
        panels[-1].set_xlabel(label)
        figure.align_ylabels()
        if label and len(series := _series_in(points)) > 1:
            # Matplotlib's own handles would leave out a name that begins with "_".
            keys = [
                Line2D([], [], color=c, marker=m)
                for _, (c, m) in zip(series, _styles(), strict=False)
            ]
            figure.legend(keys, series, loc="outside lower center", ncols=min(len(series), 3))
        for suffix in _FORMATS:
            path = stem.with_name(f"{stem.name}.{suffix}")
            figure.savefig(path)
            yield path


def _series_in(points: Sequence[Point]) -> list[str]:
    return list(dict.fromkeys(point.series for point in points))


def _styles() -> Iterator[tuple[str, str]]:
    """A colour that comes round again gets another marker."""
    colours, markers = plots.COLOURS, plots.MARKERS
    for n in count():
        yield colours[n % len(colours)], markers[(n + n // len(colours)) % len(markers)]


def _finish_axis(axes: Axes, metric: str, shown: Sequence[float]) -> None:
    axes.set_ylabel(METRICS[metric].label)
    shown = [each for each in shown if not math.isnan(each)]
    if not shown:
        axes.text(0.5, 0.5, "no values", ha="center", transform=axes.transAxes)
    elif METRICS[metric].is_wide and 0 < _WIDE_RATIO * min(shown) < max(shown):
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(_PLAIN)


def _means_and_margins(
    results: Results, points: Sequence[Point], metric: str
) -> tuple[list[float], list[float]]:
    found = [results.estimate(point, metric) for point in points]
    return (
        [each.mean if each else math.nan for each in found],
        [(each and each.margin) or 0.0 for each in found],
    )


def _curves(
    results: Results, points: Sequence[Point], sweep: Sweep, axes: Axes, metric: str
) -> list[float]:
    try:
        places = list(sweep.at or map(float, sweep.values))
        ticks = [f"{each:,.10g}" for each in places]
    except ValueError:
        places, ticks = list(map(float, range(len(sweep.values)))), list(sweep.values)
    shown = []
    for series, (colour, marker) in zip(_series_in(points), _styles(), strict=False):
        own = [each for each in points if each.series == series]
        means, margins = _means_and_margins(results, own, metric)
        axes.errorbar(places, means, margins, color=colour, marker=marker, ms=4, lw=1.2, capsize=2)
        shown += means
    if sweep.log and min(places) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    step = math.ceil(len(places) / 12)
    axes.set_xticks(places[::step], ticks[::step])
    return shown


def _bars(results: Results, points: Sequence[Point], axes: Axes, metric: str) -> list[float]:
    means, margins = _means_and_margins(results, points, metric)
    places = range(len(points))
    bars = axes.bar(places, means, 0.6, yerr=margins, color=plots.COLOURS, capsize=3)
    axes.bar_label(bars, [f"{float(f'{each:.3g}'):,.10g}" for each in means], padding=2)
    axes.set_xticks(places, [point.series for point in points])
    axes.margins(y=0.15)
    axes.grid(visible=False, axis="x")
    return means


def _over_time(results: Results, points: Sequence[Point], axes: Axes, metric: str) -> list[float]:
    shown = []
    for order, (point, (colour, marker)) in enumerate(zip(points, _styles(), strict=False)):
        timeline = results.entries(point)[0].timeline
        values = [each.get(metric, math.nan) for each in timeline]
        times = [each["time_s"] for each in timeline]
        (line,) = axes.step(times, values, color=colour, lw=1, zorder=30 - order)
        line.set(marker=marker, markersize=3, markevery=(0.03 * order, 0.15))
        shown += values
    return shown
