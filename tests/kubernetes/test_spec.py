import json
from types import SimpleNamespace

import pytest

from flowshift.controller.errors import InputError
from flowshift.controller.kubernetes.multus import STATUS
from flowshift.controller.kubernetes.pods import Pod, list_pods
from flowshift.controller.kubernetes.release import Release
from flowshift.controller.kubernetes.spec import Spec
from tests.kubernetes import manual

RELEASE = Release("gateway", "edge", "cluster.local")
LAN = {"name": "edge/lan", "interface": "net7", "ips": ["2001:db8::9", "10.0.0.9"]}
WAN = {
    "name": "edge/wan",
    "ips": ["203.0.113.9"],
    "device-info": {"type": "pci", "version": "1.1.0", "pci": {"pci-address": "0000:3b:02.5"}},
}


def written(path="", value=None):
    """The manual's, with that value at a path such as config.ports.0.name."""
    spec = {key: manual.values()[key] for key in ("config", "networks")}
    *steps, last = (int(step) if step.isdecimal() else step for step in path.split("."))
    place = spec
    for step in steps:
        place = place[step] if isinstance(step, int) else place.setdefault(step, {})
    if path:
        place[last] = value
    return spec


def ports_of(spec, annotation, name="gateway-0"):
    pod = {"metadata": {"namespace": "edge", "annotations": {STATUS: json.dumps(annotation)}}}
    config = Spec(RELEASE, 1, spec).source_for(name, lambda: pod).config
    assert config.worker.address == f"{name}.gateway.edge.svc.cluster.local:7470"
    return [(port.device, *map(str, port.address)) for port in config.ports]


def test_multus_gives_interfaces_virtual_functions_and_addresses():
    spec = written("config.ports.1.type", "pci")
    spec["networks"][0]["subnets"].append("2001:db8::/64")
    assert ports_of(spec, [WAN, LAN]) == [
        ("net7", "10.0.0.9/24", "2001:db8::9/64"),
        ("0000:3b:02.5", "203.0.113.9/24"),
    ]


def test_a_listed_host_counts_before_multus():
    spec = written("config.cluster.hosts", manual.fixed_hosts(1))
    assert ports_of(spec, [LAN, WAN])[0] == ("net7", "10.0.0.1/24")
    assert ports_of(spec, [LAN, WAN], "gateway-1")[0] == ("net7", "10.0.0.9/24")


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ([LAN], "Multus has not attached the pod to edge/wan"),
        ([LAN, WAN | {"ips": ["192.0.2.9"]}], "no address in 203.0.113.0/24"),
        ([LAN, WAN | {"ips": ["none"]}], "cannot read the pod's annotation"),
        ({"name": "edge/lan"}, "cannot read the pod's annotation"),
        (None, "cannot read the pod's annotation"),
    ],
)
def test_a_pod_without_its_networks_is_no_host(annotation, cause):
    with pytest.raises(InputError, match=cause):
        ports_of(written(), annotation)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("config.worker", {}, "spec.config.worker.cores: is needed"),
        ("config.worker.shard", 8, "spec.config.worker.shard: unknown key"),
        ("config.worker.tls", "keys", "spec.config.worker.tls: the Helm chart sets"),
        ("config.worker.state", "/tmp/x", "spec.config.worker.state: cannot be used in a cluster"),
        ("config.cluster", "all", "spec.config.cluster: expected a mapping"),
        ("config.cluster.hosts", [{"name": "a"}], "hosts[0].name: must be the name of a pod"),
        ("config.cluster.hosts", [{"name": "a", "address": "a:1"}], "address: the Helm chart sets"),
        ("config.ports.0.address", "10.0.0.1/24", "ports[0].address: every pod would have this"),
        ("config.ports.1.gateway", "192.0.2.1", "spec.config.ports[1].gateway: "),
        ("config.chains.0.functions.0", "nta", "spec.config.chains[0].functions[0]"),
        ("config", [1], "spec.config: expected a mapping"),
        ("networks", [], "spec.config.cluster.hosts: must give each pod's addresses"),
        ("networks.0.port", "insde", "spec.networks[0].port: unknown port 'insde'; did you"),
        ("networks.1.name", "lan", "spec.networks[1].name: an earlier network has the same name"),
        ("networks.0.subnets", ["10.0.0.1/24"], "spec.networks[0].subnets[0]: "),
        ("network", [], "spec.network: unknown key"),
    ],
)
def test_a_refusal_names_its_key(path, value, cause):
    with pytest.raises(InputError) as refusal:
        Spec(RELEASE, 1, written(path, value)).check()
    assert cause in str(refusal.value)


@pytest.mark.parametrize("has_ipam", [False, True])
def test_two_listed_hosts_may_not_share_an_address(has_ipam):
    hosts = manual.fixed_hosts(2)
    hosts[1]["ports"][1] = hosts[0]["ports"][1]
    spec = written("config.cluster.hosts", hosts) | ({} if has_ipam else {"networks": []})
    with pytest.raises(InputError, match=r"hosts\[1\].ports\[1\].address: host 'gateway-0' has"):
        Spec(RELEASE, 1, spec).check()


def test_a_good_spec_passes_and_is_kept_as_it_was_written():
    spec = written("config.cluster.hosts", manual.fixed_hosts(2))
    checked = Spec(RELEASE, 1, json.loads(json.dumps(spec)))
    checked.check()
    assert checked.written == spec


def test_pods_come_in_the_order_of_their_numbers():
    def endpoint(name, uid, **conditions):
        return {"targetRef": {"name": name, "uid": uid}, "conditions": conditions}

    slices = [
        {"endpoints": [endpoint("gateway-10", "a", ready=False), endpoint("gateway-2", "new")]},
        {"endpoints": [endpoint("gateway-2", "old", terminating=True), endpoint("other-0", "b")]},
        {"endpoints": [endpoint("gateway-1", "c", terminating=True), {"addresses": []}]},
        {"endpoints": None},
    ]
    assert list_pods(SimpleNamespace(get=lambda _: {"items": slices}), RELEASE) == [
        Pod("gateway-1", "c", is_leaving=True),
        Pod("gateway-2", "new"),
        Pod("gateway-10", "a"),
    ]
