"""The running operator in virtual time, reading through a real Prometheus."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import requests

from accelpool.observe.prometheus.api import Prometheus
from sandbox.harness.waiting import wait_for
from sandbox.nodes import exporters
from sandbox.simulation.clock import MINUTE
from sandbox.simulation.web import Answer
from tests.exporters.saved import with_value
from tests.exporters.test_prometheus import watch
from tests.simulation.scenarios import Shipped


class SlowWeb:
    """Each query takes virtual time, in which the operator goes on judging."""

    async def close(self):
        pass

    @asynccontextmanager
    async def open(self, url, form=None, headers=None):
        with requests.Session() as session:
            session.trust_env = False
            answer = session.post(str(url), data=form, timeout=60)
        await asyncio.sleep(0.3)
        yield Answer(answer.content, answer.status_code)


class Watched(Shipped):
    def __init__(self, exporter, stack, tmp_path):
        super().__init__(5)
        self.api.create(exporters.daemonset(exporter))
        self.run(20)
        pods = {each: next(filter(exporters.exporter_of, each.pods)) for each in self.nodes}
        self.texts = {each.name: each.kubelet.scrape(pod["metadata"]["uid"]) for each, pod in pods.items()}
        self.prometheus = watch(stack, tmp_path, self.texts)
        self.skip(1)
        options = {"web": SlowWeb(), "prometheus": Prometheus(self.prometheus.url)}
        self.operator.options = replace(self.operator.options, **options)
        self.run(11 * MINUTE)

    def show(self, machines, series, value):
        for machine in machines:
            self.texts[machine.name] = with_value(self.texts[machine.name], series, value)
        self._await_scrapes()

    def show_text(self, name, text):
        self.texts[name] = text
        self._await_scrapes()

    def _await_scrapes(self):
        now = time.time()
        wait_for(lambda: len(self.prometheus.query(f"up == 1 and timestamp(up) > {now + 1}")) == len(self.texts))


def test_a_reboot_that_resets_a_counter_does_not_put_a_flapping_port_back_in_service(stack, tmp_path):
    world, series = (
        Watched(exporters.NODE_EXPORTER, stack, tmp_path),
        'node_infiniband_link_downed_total{device="mlx5_3"',
    )
    machine = world.nodes[0]
    world.show([machine], series, 4)
    world.run(5 * MINUTE)
    machine.reboot()
    world.show([machine], series, 0)
    world.run(30 * MINUTE)
    assert (world.done(), machine.reason) == (["Cordon"], "FabricDegraded")


def test_the_excuse_for_the_fleets_xid_outlives_the_operator_and_ends_with_the_figure(stack, tmp_path):
    world, series = Watched(exporters.DCGM, stack, tmp_path), 'DCGM_FI_DEV_XID_ERRORS{gpu="0"'
    machine, *peers = world.nodes
    world.show(world.nodes, series, 119)
    world.run(35 * MINUTE)
    world.show(peers, series, 0)
    world.run(5 * MINUTE)
    world.skip(30)
    world.run(5 * MINUTE)
    assert world.done() == []
    for value in (0, 119):
        world.show([machine], series, value)
        world.run(5 * MINUTE)
    assert world.cordoned == [machine.name]


def test_a_node_that_has_lost_every_port_is_closed_until_they_are_back(stack, tmp_path):
    world = Watched(exporters.NODE_EXPORTER, stack, tmp_path)
    name = world.nodes[0].name
    whole = world.texts[name]
    world.show_text(name, 'node_scrape_collector_success{collector="infiniband"} 1\n')
    world.run(5 * MINUTE)
    assert (world.cordoned, world.nodes[0].reason) == ([name], "FabricDegraded")
    world.show_text(name, whole)
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon"]
