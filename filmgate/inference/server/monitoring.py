"""The server's metrics, for Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from filmgate.inference.server.following import Follower

_GAUGES = {
    "model_version": "The version in service.",
    "registry_version": "The registry's champion. While it differs, that one is loading or damaged.",
    "drift_videos": "How many of the latest videos the drift is measured on.",
    "input_drift": "Their feature means' distance from the train split's, in standard deviations.",
    "tag_drift": "Their tag rates' distance from the validate split's, from 0 to 1.",
    "tags_per_video": "Their tags a video.",
    "usual_tags_per_video": "Tags a video on the validate split.",
}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class ServerMetrics(Collector):
    """Counts the requests, and reports on the follower's model when Prometheus asks."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._registry = CollectorRegistry()
        shared: dict[str, Any] = {"namespace": "filmgate", "registry": self._registry}
        self._requests = Counter("requests", "Requests that were answered.", ["route", "status"], **shared)
        self._errors = Counter("errors", "Those with a status of 400 or more.", **shared)
        self._seconds = Histogram("request_seconds", "How long each took.", ["route"], buckets=_SECONDS, **shared)
        self.batches = Histogram("batch_videos", "Videos in a batch.", buckets=[2**n for n in range(10)], **shared)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def answered(self, route: str, status: int, seconds: float) -> None:
        """Counts one request that has been answered."""
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if status >= 400:
            self._errors.inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The gauges of the model in service, as they are now."""
        served = self._follower.served
        values = {
            "model_version": served.model.version,
            "registry_version": self._follower.latest,
            **served.drift.measures(),
        }
        for name, value in values.items():
            if value is not None:
                yield GaugeMetricFamily(f"filmgate_{name}", _GAUGES[name], value)

    def text(self) -> bytes:
        """Every metric, in Prometheus's text format."""
        return generate_latest(self._registry)
