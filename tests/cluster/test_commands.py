"""A cluster's file, and a cluster in the simulator."""

import json

import pytest

from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import load_source
from flowshift.controller.config.problems import ConfigError

FILE = """\
worker: {shards: 16, cores: 1}
ports:
  - {name: inside, type: af_packet, device: eth1, vlans: [{id: 7}]}
  - {name: outside, type: af_packet, device: eth2, gateway: 203.0.113.254}
chains:
  - name: edge
    functions: [{nat: {inside: 10.0.0.0/8, addresses: 198.51.100.0/28}}]
cluster:
  hosts:
    - name: a
      address: 127.0.0.1:1
      ports:
        - {name: inside, device: eth7, vlans: [{id: 7, address: 10.0.0.1/24}]}
        - {name: outside, address: 203.0.113.1/24}
    - name: b
      address: 127.0.0.1:2
      ports:
        - {name: inside, vlans: [{id: 7, address: 10.0.0.2/24}]}
        - {name: outside, address: 203.0.113.2/24}
"""


def load(folder, text=FILE):
    (folder / "cluster.yaml").write_text(text)
    return load_source(folder / "cluster.yaml")


def test_each_host_has_its_own_values_and_none_of_anothers(tmp_path):
    found = [
        (host.worker.name, host.worker.address, inside.device, *inside.vlans[0].address)
        for host in (source.config for source in load(tmp_path).hosts)
        for inside in host.ports[:1]
    ]
    assert [tuple(map(str, each)) for each in found] == [
        ("a", "127.0.0.1:1", "eth7", "10.0.0.1/24"),
        ("b", "127.0.0.1:2", "eth1", "10.0.0.2/24"),
    ]


def test_another_host_in_the_list_changes_nothing_for_the_others(tmp_path):
    both, one = (load(tmp_path, text) for text in (FILE, FILE.partition("    - name: b")[0]))
    assert KeptFile.of(both, has_ports=True).data == KeptFile.of(one, has_ports=True).data


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("name: b", "name: a", ":15:7: cluster.hosts[1].name: an earlier host has a too"),
        ("113.2/", "113.1/", ":19:27: cluster.hosts[1].ports[1].address: host 'a' has 203.0.113.1"),
        ("outside, address", "outsid, address", "unknown port 'outsid'; did you mean 'outside'?"),
        ("7, address: 10.0.0.2", "8, address: 10.0.0.2", "port 'inside' has no VLAN 8"),
        ("113.2/24", "114.2/24", "ports[1].gateway: 203.0.113.254 is not in this port's subnet"),
        (", address: 203.0.113.2/24", "", "host 'b' needs an address on port 'outside'"),
        ("127.0.0.1:2", "192.0.2.2:2", ":16:7: worker.address: other machines can reach it"),
        ("cores: 1", "cores: 1, state: flows", "worker.state: cannot be used in a cluster"),
        ("cores: 1", "cores: 1, reframer: {}", "worker.reframer: cannot be used in a cluster"),
        ("0/28", "0/29, mapping: endpoint_independent", "an address for each of the 16 shards"),
        ("0/28", "0/24, port_allocation: deterministic", "cannot be 'deterministic' in a cluster"),
        (FILE[FILE.index("\n  hosts:") :], " {}\n", "cluster: needs its workers"),
    ],
)
def test_a_fault_is_named_where_it_stands(tmp_path, old, new, complaint):
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path, FILE.replace(old, new))
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("worker cluster.yaml --name c", "--name: cluster.yaml has no host 'c'; expected one of"),
        ("status --config cluster.yaml", "--worker: name one host of the cluster: a, b"),
        ("drain cluster.yaml c", "has no host 'c'"),
        ("run cluster.yaml", "start its hosts with `flowshift worker`"),
        ("upgrade cluster.yaml", "cannot be upgraded in place"),
        ("controller cluster.yaml cluster.yaml", "a cluster needs a controller of its own"),
        ("replay cluster.yaml cluster.yaml --hosts 2", "--hosts: needs --simulate"),
    ],
)
def test_a_command_says_what_a_cluster_needs(flowshift, command, complaint):
    load(flowshift.folder)
    assert complaint in flowshift.refuse(*command.split())


def test_hosts_call_each_other_only_as_peers(flowshift):
    load(flowshift.folder, FILE.replace("  hosts:", "  tls: pki/operator\n  hosts:"))
    flowshift.run("certificates", "pki", "operator")
    assert "the role 'peer' alone" in flowshift.refuse("worker", "cluster.yaml", "--name", "a")


def test_simulated_hosts_follow_the_load_and_lose_nothing(flowshift):
    text = FILE.replace("  hosts:", "  scale_down_after: 1s\n  hosts:")
    load(flowshift.folder, text.replace("}}]", "}}, {synthetic: {cost: 200us}}]"))
    flowshift.run("trace", "generate", "in.pcap", "--packets", 52_000, "--flows", 2000, "--zipf", 0)
    steps = "1kpps:3s,1kpps..9kpps:4s,9kpps:1s,1kpps:4s"
    options = "--simulate", "--hosts", 4, "--load", steps, "--out", "out.pcap"
    report = flowshift.replay("cluster.yaml", "in.pcap", *options)
    assert [each["hosts"] for each in report["hosts_in_use"]][:4] == [4, 2, 3, 4]
    assert report["hosts_in_use"][-1]["hosts"] == 2
    assert report["packets"]["in"] == report["packets"]["out"] > report["packets"]["redirected"] > 0
    assert report["moves_between_hosts"] >= 16
    checked = flowshift.run("verify", "in.pcap", "out.pcap", "--json", status=1)
    result = json.loads(checked.stdout)
    assert (result["matched"], result["remapped"]) == (report["packets"]["in"], 0)
