"""A finished experiment's numbers, as tables."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from flowshift.controller.files import write_atomically
from flowshift.controller.lab.campaign import Campaign
from flowshift.controller.lab.design import Point
from flowshift.controller.lab.estimates import Estimate, estimate
from flowshift.controller.lab.metrics import METRICS
from flowshift.controller.lab.notebook import Entry

VERSION = 1
TABLES = _RUNS, _TIMELINE, _SUMMARY, _PROVENANCE = (
    "runs.csv",
    "timeline.csv",
    "summary.csv",
    "provenance.json",
)
_LABELS = ("version", "mode", "chains", "series", "sweep", "value")
_STATISTICS = ("mean", "ci95", "difference", "difference_ci95", "ratio", "ratio_ci95")
#: A spreadsheet takes a cell that begins with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = dict[str, Any]


class Results:
    def __init__(self, campaign: Campaign, entries: Mapping[str, Entry]) -> None:
        self.campaign = campaign
        self._finished = [(run, entries[run.fingerprint]) for run in campaign.runs]
        self._by_point = defaultdict[tuple[str, str, str], list[Entry]](list)
        for run, entry in self._finished:
            self._by_point[run.point.series, run.point.sweep, run.point.value].append(entry)

    def entries(self, point: Point, series: str | None = None) -> list[Entry]:
        """By seed. With `series`, those of that one at the same place."""
        return self._by_point[point.series if series is None else series, point.sweep, point.value]

    def estimate(self, point: Point, metric: str) -> Estimate | None:
        values = [each.values[metric] for each in self.entries(point) if metric in each.values]
        return estimate(values) if values else None

    def origins(self) -> list[dict[str, Any]]:
        distinct = {json.dumps(entry.origin): entry.origin for _, entry in self._finished}
        return list(distinct.values())

    def write(self, folder: Path) -> None:
        runs = (
            {**self._labels(run.point), "seed": run.seed, **e.values} for run, e in self._finished
        )
        moments = (
            {**self._labels(run.point), "seed": run.seed, **values}
            for run, entry in self._finished
            for values in entry.timeline
        )
        _write_csv(folder / _RUNS, ["seed", *METRICS], runs)
        _write_csv(folder / _TIMELINE, ["seed", "time_s", *METRICS], moments)
        _write_csv(folder / _SUMMARY, ["metric", "runs", *_STATISTICS], self._summary())
        write_atomically(folder / _PROVENANCE, json.dumps(self._provenance(), indent=2) + "\n")

    def _labels(self, point: Point) -> Row:
        chains = " ".join(chain.name for chain in point.setup.config.chains)
        labels = (VERSION, self.campaign.mode, chains, point.series, point.sweep, point.value)
        return dict(zip(_LABELS, labels, strict=True))

    def _summary(self) -> Iterator[Row]:
        for point in self.campaign.design.points:
            for metric in METRICS:
                if found := self.estimate(point, metric):
                    runs = sum(metric in each.values for each in self.entries(point))
                    row = {"metric": metric, "runs": runs, "mean": found.mean, "ci95": found.margin}
                    yield self._labels(point) | row | self._against_baseline(point, metric)

    def _against_baseline(self, point: Point, metric: str) -> Row:
        """Seed by seed, since the runs of one seed had the same traffic."""
        baseline = self.campaign.design.definition.baseline
        if baseline in (None, point.series):
            return {}
        pairs = [
            (ours.values[metric], theirs.values[metric])
            for ours, theirs in zip(self.entries(point), self.entries(point, baseline), strict=True)
            if metric in ours.values and metric in theirs.values
        ]
        row: Row = {}
        if pairs:
            row["difference"], row["difference_ci95"] = estimate([a - b for a, b in pairs])
        if pairs and all(b for _, b in pairs):
            row["ratio"], row["ratio_ci95"] = estimate([a / b for a, b in pairs])
        return row

    def _provenance(self) -> Row:
        campaign = self.campaign
        unused = {"traffic"} if campaign.inputs["traces"] else set()
        return {
            "version": VERSION,
            "experiment": campaign.design.file.name,
            "mode": campaign.mode,
            "seeds": sorted({run.seed for run in campaign.runs}),
            "finished": max(entry.finished for _, entry in self._finished),
            "origins": self.origins(),
            **campaign.inputs,
            "warnings": sorted({line for _, entry in self._finished for line in entry.warnings}),
            "definition": campaign.design.definition.model_dump(mode="json", exclude={"small"}),
            "points": [_described(point, unused) for point in campaign.design.points],
        }


def _described(point: Point, unused: set[str]) -> Row:
    setup = point.setup.model_dump(mode="json", exclude=unused)
    return {"series": point.series, "sweep": point.sweep, "value": point.value, **setup}


def _write_csv(path: Path, columns: Iterable[str], rows: Iterable[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_LABELS, *columns])
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_atomically(path, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.8g}" if isinstance(value, float) else value
