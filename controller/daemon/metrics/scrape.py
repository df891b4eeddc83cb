"""The samples of one scrape, gathered by family."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.samples import Sample

from flowshift.controller.daemon.metrics.buckets import BOUNDS_NS, Cumulative
from flowshift.controller.daemon.metrics.families import FAMILIES

Labels = dict[str, str]


class Scrape:
    def __init__(self) -> None:
        self._metrics = {
            name: Metric(f"flowshift_{name}", family.help, family.kind)
            for name, family in FAMILIES.items()
        }

    def add(self, name: str, labels: Labels, value: float) -> None:
        metric = self._metrics[name]
        suffix = "_total" if metric.type == "counter" else ""
        metric.samples.append(Sample(metric.name + suffix, labels, value))

    def add_each(self, labels: Labels, **values: float) -> None:
        for name, value in values.items():
            self.add(name, labels, value)

    def add_histogram(self, name: str, labels: Labels, times: Cumulative) -> None:
        metric = self._metrics[name]
        bucket = f"{metric.name}_bucket"
        metric.samples += [
            *(
                Sample(bucket, labels | {"le": le}, times.within(ns))
                for le, ns in BOUNDS_NS.items()
            ),
            Sample(bucket, labels | {"le": "+Inf"}, times.count),
            Sample(f"{metric.name}_count", labels, times.count),
            Sample(f"{metric.name}_sum", labels, times.sum_seconds),
        ]

    def metrics(self) -> Iterator[Metric]:
        return (metric for metric in self._metrics.values() if metric.samples)
