"""A port that cannot be used ends `run` with status 2, naming the place and the cause."""

import re

import pytest

from flowshift.controller.cli.progress import LiveView
from flowshift.controller.config import load_config
from flowshift.controller.errors import InputError
from flowshift.controller.run import live_job, run_job
from flowshift.controller.signals import StopSignals
from tests.live.network import CAP_NET_RAW, without
from tests.live.running import WIRE, config

VETH = "type: af_packet, device: veth0"


@pytest.mark.parametrize(
    ("port", "message"),
    [
        ("type: tap, device: 't%d'", "port p0 (t%d): a tap's name must have at most 15 characters"),
        ("type: af_packet, device: absent0", "port p0 (absent0): no such device"),
    ],
)
def test_a_wrong_type_or_name(flowshift, port, message):
    assert message in flowshift.refuse("run", flowshift.write("c.yaml", config(port)))
    assert not flowshift.workers()


def test_no_permission(flowshift, network):
    assert without([CAP_NET_RAW], flowshift.refuse, "run", WIRE) == (
        "error: port inside (veth0): no permission to open a packet socket; "
        "run as root, or with CAP_NET_RAW\n"
    )


@pytest.fixture
def refuse(tmp_path):
    """Checks the error in this process, which saves starting the command."""

    def refuse(ports, message):
        file = tmp_path / "c.yaml"
        file.write_text(config(*ports))
        settings = load_config(file, live=True).overridden(cores=2, policy="rss")
        job = live_job(settings, seed=0, duration_ns=1, on_start=lambda: None)
        with pytest.raises(InputError, match=re.escape(message)):
            run_job(settings, job, LiveView(show_decisions=False), StopSignals())

    return refuse


def test_an_unfit_interface(network, refuse):
    refuse(["type: af_packet, device: lo"], "port p0 (lo): not an Ethernet device")
    refuse([VETH, VETH], "port p1 (veth0): another port has this device already")
    refuse(["type: tap, device: veth0"], "a device of that name exists, and is not a tap")
    network.middle.run("ip link set veth0 mtu 9000")
    refuse(["type: af_xdp, device: veth0"], "af_xdp takes an MTU of at most 3822, not 9000")
    network.middle.run("ip link set veth0 down")
    refuse([VETH], "port p0 (veth0): the device is down; run `ip link set veth0 up`")


@pytest.mark.parametrize(
    ("port", "message"),
    [
        ("type: pci, device: absent0", "port p0 (absent0): no such PCI device"),
        (
            "type: memif, device: 's,queue=2'",
            "'queue=2' is not a memif option; use role=, id=, queues=",
        ),
        ("type: vdev, device: net_absent0", "port p0 (net_absent0): cannot start DPDK"),
    ],
)
def test_an_unfit_dpdk_device(refuse, port, message):
    refuse([port], message)
