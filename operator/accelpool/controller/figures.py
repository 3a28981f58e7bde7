"""Keeping the members' measurements current, from the exporters' pods or from Prometheus. Only the leader reads."""

import asyncio
import ipaddress
import zlib
from collections.abc import Callable
from dataclasses import replace

from yarl import URL

from accelpool.controller.leadership import Leadership
from accelpool.controller.options import Options
from accelpool.controller.queue import WorkQueue
from accelpool.facts.telemetry import FIGURES, ExporterPod, Measurement
from accelpool.kube.errors import KubeError
from accelpool.observe.exporters import Target, target_of
from accelpool.observe.observer import Observer
from accelpool.observe.prometheus.reading import read_prometheus
from accelpool.observe.scrapes import SCRAPE_SECONDS, ScrapeError, failed, fetch_text, measure_text, query_for

_INTERVAL = 60
_FIRST_SCRAPES_PER_SECOND = 100


def _url(pod: ExporterPod, target: Target) -> URL:
    """Only the pod's own address, and never a name or the address of a cloud's metadata."""
    try:
        address = ipaddress.ip_address(pod.address)
    except ValueError:
        raise ScrapeError("its pod has no IP address") from None
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        raise ScrapeError(f"{address} is no address of a pod")
    return URL.build(scheme="http", host=str(address), port=pod.port, path="/metrics", query=query_for(target))


class FigureReader:
    def __init__(
        self,
        observer: Observer,
        leadership: Leadership,
        options: Options,
        changed: Callable[[str], None],
        gap_changed: Callable[[], None],
    ) -> None:
        self._cluster, self._clock, self._leadership = observer.cluster, observer.clock, leadership
        self._web, self._prometheus = options.web, options.prometheus
        self._changed, self._gap_changed = changed, gap_changed
        self._followed: set[str] = set()
        """The pods whose next scrape is planned, queued or under way."""
        # Exporters that hang have workers of their own, so that they cannot hold up the others.
        self.queues = WorkQueue("scrape", self._scrape, 48), WorkQueue("failing-scrape", self._scrape, 48)

    @property
    def _interval(self) -> float:
        """A minute, or less where a grace is so short that it would not hold two looks."""
        graces = (pool.spec.health.grace * 2 / 3 for pool in self._cluster.pools.values())
        return max(min([_INTERVAL, *graces]), 1)

    def follow_all(self) -> None:
        """When this replica begins to decide, and whenever the pools change."""
        cluster = self._cluster
        has_sources = self._prometheus or any(each.exporter for each in cluster.daemonsets)
        if has_sources and not cluster.measurements:
            cluster.first_figures_due = self._clock.now() + self._interval + SCRAPE_SECONDS
        for pod in cluster.exporter_pods:
            self.pod_changed(pod)

    def pod_changed(self, pod: ExporterPod) -> None:
        if self._prometheus or not pod.port:
            return
        if not self._cluster.exporter_pods.get(pod.key):
            self._put(pod, None)
        self.node_changed(pod.node)

    def node_changed(self, name: str) -> None:
        for pod in self._cluster.exporter_pods.of(name) if self._leadership.deciding and not self._prometheus else ():
            if pod.key in self._followed or not pod.port or not target_of(pod, self._cluster):
                continue
            # The first scrapes are spread over the interval, and each pod then keeps its place in it.
            spread = min(len(self._cluster.exporter_pods) / _FIRST_SCRAPES_PER_SECOND, self._interval)
            self._followed.add(pod.key)
            self.schedule(pod.key, spread * zlib.crc32(pod.key.encode()) / 2**32)

    def schedule(self, key: str, delay: float, *, is_failing: bool = False) -> None:
        asyncio.get_running_loop().call_later(delay, self.queues[is_failing].add, key)

    def _put(self, pod: ExporterPod, measurement: Measurement | None) -> None:
        if self._cluster.put_measurement(pod.node, pod.exporter, measurement):
            self._changed(pod.node)

    def _with_last_pods_counters(self, node: str, blank: Measurement) -> Measurement | None:
        """Without them, a rise between two pods would be taken for the counter's usual level."""
        last = self._cluster.last_levels.get(node, {}).get(blank.exporter)
        is_comparable = last and (last.boot_id, last.image) == (blank.boot_id, blank.image)
        return replace(blank, counters=last.counters) if last and is_comparable else None

    async def _measure(self, pod: ExporterPod, target: Target) -> Measurement:
        blank = replace(target.blank(self._clock.now()), image=pod.image)
        before = target.last(self._cluster) or self._with_last_pods_counters(pod.node, blank)
        try:
            return measure_text(await fetch_text(self._web.open(_url(pod, target)), target), target, blank, before)
        except (ScrapeError, KubeError) as error:
            return failed(blank, before, error)

    async def _scrape(self, key: str) -> None:
        began, pod, measurement = self._clock.monotonic(), self._cluster.exporter_pods.get(key), None
        if not pod or not self._leadership.deciding or not (target := target_of(pod, self._cluster)):
            self._followed.remove(key)
            if pod:
                self._put(pod, None)
            return
        try:
            measurement = await self._measure(pod, target)
            self._put(pod, measurement if self._cluster.exporter_pods.get(key) else None)
        finally:
            delay = began + self._interval - self._clock.monotonic()
            self.schedule(key, max(delay, 0.1), is_failing=bool(measurement and measurement.error))

    async def run(self) -> None:
        try:
            while self._prometheus:
                began, gap = self._clock.monotonic(), self._cluster.gaps.get(FIGURES)
                if is_leading := self._leadership.deciding:
                    await read_prometheus(self._prometheus, self._web, self._cluster, self._clock.now(), self._changed)
                if self._cluster.gaps.get(FIGURES) != gap:
                    self._gap_changed()
                await asyncio.sleep(max(began + self._interval - self._clock.monotonic(), 1) if is_leading else 1)
            await asyncio.Event().wait()
        finally:
            await self._web.close()
