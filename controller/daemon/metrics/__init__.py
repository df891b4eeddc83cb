"""The controller's Prometheus metrics, as docs/metrics.md describes them."""

from flowshift.controller.daemon.metrics.collector import WorkerCollector
from flowshift.controller.daemon.metrics.server import serving_metrics

__all__ = ["WorkerCollector", "serving_metrics"]
