"""Turns a finished run into HTML."""

import math
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

import flowshift
from flowshift.controller.config import Config
from flowshift.controller.latency import Distribution
from flowshift.controller.messages import counted, printable
from flowshift.controller.page import words
from flowshift.controller.page.canvas import Chart
from flowshift.controller.page.charts import Charts
from flowshift.controller.page.delays import Group
from flowshift.controller.page.recorder import Recorder
from flowshift.controller.page.timeline import Span, joined
from flowshift.controller.report import Report
from flowshift.controller.run import Outcome
from flowshift.v1.telemetry_pb2 import Telemetry

_MAX_TEXT = 2000
_MAX_TABLE_SPANS = 32
_MAX_NAMED_CHAINS = 3


@dataclass(frozen=True)
class GroupLatency:
    """How a group's latency over the whole run compares with its SLO."""

    group: Group
    title: str
    latency_ns: float


def render(outcome: Outcome, recorder: Recorder, config: Config, name: str) -> str:
    spans, report = recorder.finish(), outcome.report
    group_latencies = list(_group_latencies(recorder))
    template = _environment().get_template("page.html.jinja")
    return template.render(
        name=name,
        version=flowshift.__version__,
        command=shlex.join(["flowshift", *sys.argv[1:]]),
        config=config,
        report=report,
        error=outcome.error,
        accounted=recorder.last.state == Telemetry.STATE_FINISHED,
        headline=_headline(outcome),
        group_latencies=group_latencies,
        recorder=recorder,
        charts=_charts(spans, recorder) if spans and report["packets"]["in"] else {},
        span_count=len(spans),
        rows=joined(spans, max(1, math.ceil(len(spans) / _MAX_TABLE_SPANS))),
        titles=[_title(group, recorder) for group in recorder.groups],
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        finalize=_legible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        counted=counted,
        duration=words.duration,
        moment=words.moment,
        objective=words.objective,
        rate=words.rate,
        share=words.share,
        statistic=words.statistic,
    )
    return environment


def _legible(value: object) -> object:
    """Spells out what no font shows, such as the stray bytes of a file name, and bounds length."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value[:_MAX_TEXT]) + ("…" if len(value) > _MAX_TEXT else "")


def _headline(outcome: Outcome) -> str:
    report = outcome.report
    if outcome.error:
        return f"The run failed after {counted(report['packets']['in'], 'packet')}"
    if not report["packets"]["in"]:
        return "No packets arrived"
    mean = f"{report['cores']['mean']:.1f}"
    cores = "1 core" if report["cores"]["max"] == 1 else f"{mean} cores on average"
    return f"{_verdict(report)}, using {cores}"


def _verdict(report: Report) -> str:
    classes = report["classes"]
    missed = [name for name, each in classes.items() if each["slo_met"] is False]
    met = [name for name, each in classes.items() if each["slo_met"] and each["packets"]]
    if missed:
        return "Both SLOs missed" if len(missed) > 1 else f"{missed[0].title()} SLO missed"
    if met:
        return "Both SLOs met" if len(met) > 1 else f"{met[0].title()} SLO met"
    return f"{counted(report['packets']['out'], 'packet')} forwarded"


def _group_latencies(recorder: Recorder) -> Iterator[GroupLatency]:
    for group in recorder.all_groups:
        latency = Distribution(group.histograms(recorder.last.totals.latencies))
        if latency.packets:
            percentile = group.percentile
            latency_ns = latency.percentile_ns(percentile) if percentile else latency.mean_ns
            yield GroupLatency(group, _title(group, recorder), latency_ns)


def _title(group: Group, recorder: Recorder) -> str:
    """Names the chains only where a class has several SLOs."""
    title = f"{group.class_name.capitalize()} class"
    if sum(other.priority == group.priority for other in recorder.all_groups) == 1:
        return title
    chains = sorted(filter(None, group.chains))
    if len(chains) > _MAX_NAMED_CHAINS:
        return f"{title} of {len(chains)} chains"
    return f"{title} of {', '.join(chains) or 'no chain'}"


def _charts(spans: Sequence[Span], recorder: Recorder) -> dict[str, list[Chart]]:
    """By section."""
    charts = Charts(spans)
    threads = round(recorder.settings.cores * recorder.settings.layout.width)
    latencies = (
        charts.latency(_title(group, recorder), index, group)
        for index, group in enumerate(recorder.groups)
    )
    return {
        "load": [charts.load()],
        "cores": [charts.cores(threads, recorder.decisions), charts.busy()],
        "latency": list(filter(None, latencies)),
        "shards": [charts.shards()],
        "moves": list(filter(None, [charts.moves()])),
        "drops": list(charts.drops()),
    }
