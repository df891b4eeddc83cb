"""Prometheus's text format, for counters, gauges and histograms with plain names.

The client's `generate_latest` checks and escapes every name and label of every sample, which
holds the GIL several times as long as this does.
"""

from collections.abc import Iterable
from functools import lru_cache

from prometheus_client import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def exposition(metrics: Iterable[Metric]) -> bytes:
    lines = []
    for metric in metrics:
        name = f"{metric.name}_total" if metric.type == "counter" else metric.name
        lines.append(f"# HELP {name} {metric.documentation}\n# TYPE {name} {metric.type}\n")
        for sample in metric.samples:
            labels = f"{{{','.join(map(_label, sample.labels.items()))}}}" if sample.labels else ""
            lines.append(f"{sample.name}{labels} {sample.value}\n")
    return "".join(lines).encode()


@lru_cache(maxsize=8192)
def _label(pair: tuple[str, str]) -> str:
    name, text = pair
    return f'{name}="{text.translate(_ESCAPES)}"'
