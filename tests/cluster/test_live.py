"""Three workers behind ECMP routers, with the kernel's own TCP through a firewall and a NAT."""

import json
import time

import pytest

from tests.cluster.network import HOSTS, POOL, Cluster
from tests.support.command import wait_until

FLOWS = 16

# Each keeps both cores of a small machine busy.
pytestmark = pytest.mark.xdist_group("cluster")


def independent(text):
    return text.replace("0/28}", "0/28, mapping: endpoint_independent}")


def start_captures(cluster):
    for router in ("r1", "r2"):
        command = f"ip netns exec {router} dumpcap -q -P -B 32 -i eth0 -f ip -w {router}.pcap"
        cluster.lab.start(command, f"{router}-capture.log")
        cluster.lab.run(f"echo $last > {router}-capture.pid")
        wait_until(lambda router=router: "File:" in cluster.log(f"{router}-capture"))


def verify_captures(cluster):
    """Both directions, from one router's far side to the other's."""
    time.sleep(1)  # For dumpcap's last block.
    for router in ("r1", "r2"):
        cluster.signal(f"{router}-capture", "INT")
        wait_until(lambda router=router: "dropped" in cluster.log(f"{router}-capture"))
    for files, end in (("r1.pcap r2.pcap", "dst"), ("r2.pcap r1.pcap", "src")):
        command = f"flowshift verify {files} --filter '{end} host 192.0.2.100' --json"
        result = json.loads(cluster.lab.run(command))
        print({key: result[key] for key in ("matched", "lost", "reordered", "delay_ns")})
        assert result["matched"] > 1000


def on_two_cores(text):
    return independent(text).replace("cores: 1", "cores: 2")


@pytest.mark.parametrize(
    ("moves", "edit"),
    [
        (100, str),
        pytest.param(1000, str, marks=pytest.mark.long),
        pytest.param(1000, on_two_cores, marks=pytest.mark.long),
    ],
)
def test_moves_lose_and_reorder_nothing(lab, moves, edit):
    cluster = Cluster(lab, edit)
    cluster.route_statically()
    cluster.start(*HOSTS)
    cluster.start_controller("--policy churn")
    wait_until(lambda: cluster.log("controller").count("has joined") == 2)
    start_captures(cluster)
    cluster.begin_traffic(FLOWS)
    before = cluster.metric("cluster_moves_total")[""]
    wait_until(lambda: cluster.metric("cluster_moves_total")[""] >= before + moves)
    result = cluster.end_traffic()
    assert (result["intact"], result["lost"], result["reordered"]) == (FLOWS, 0, 0)
    verify_captures(cluster)
    assert "fenced" not in cluster.log("controller")


def test_a_rejection_goes_to_the_router_whichever_host_got_the_packet(lab):
    cluster = Cluster(lab, lambda text: text.replace("[{allow", "[{reject: port 7}, {allow"))
    cluster.start(*HOSTS)
    lab.run("ip -n r1 route add default via 10.0.0.1")
    cluster.start_controller()
    cluster.await_shared_by(*HOSTS)
    connect = "ip netns exec client timeout 20 bash -c ': <> /dev/tcp/192.0.2.100/7'"
    for _ in range(16):
        assert "Connection refused" in lab.attempt(connect)[1]


def announced_cluster(lab, *hosts, edit=str):
    cluster = Cluster(lab, edit)
    cluster.start_routers()
    cluster.start(*hosts)
    for host in hosts:
        cluster.start_bird(f"of-{host}")
    cluster.start_controller()
    cluster.await_shared_by(*hosts)
    cluster.await_next_hops(*hosts)
    return cluster


def test_draining_stopping_and_adding_hosts_lose_no_packet(lab):
    cluster = announced_cluster(lab, *HOSTS, edit=independent)
    owners = [cluster.next_hops("r2", f"198.51.100.{number}/32") for number in range(16)]
    assert {name: owners.count({name}) for name in HOSTS} == {
        name: host["shards"] for name, host in cluster.hosts().items()
    }
    cluster.begin_traffic(FLOWS)

    assert cluster.command("drain cluster.yaml a") == "a is drained\n"
    assert cluster.hosts()["a"]["state"] == "drained"
    cluster.await_next_hops("b", "c")
    cluster.command("drain cluster.yaml a --undo")
    cluster.await_shared_by(*HOSTS)

    cluster.signal("b", "TERM")
    wait_until(lambda: '"finished"' in cluster.log("b"))
    assert "warning" not in cluster.log("b").partition('"drain"')[2]
    cluster.start("b")
    cluster.await_shared_by(*HOSTS)
    cluster.await_next_hops(*HOSTS)
    wait_until(lambda: lab.run("birdc -s of-b.ctl show bfd sessions").count(" Up ") == 2)

    result = cluster.end_traffic()
    assert (result["intact"], result["lost"]) == (FLOWS, 0)


def test_the_file_adds_and_removes_hosts_and_changes_all_their_chains(lab):
    """The pool is on the link, so one host must answer ARP for each address."""

    def edit(text):
        return text.replace(POOL, "203.0.113.32/28").replace(", namespace: gateway", "")

    cluster = Cluster(lab, edit)
    cluster.start(*HOSTS)
    lab.run("ip -n r1 route add default via 10.0.0.2")
    shared, *entries = (lab.folder / "cluster.yaml").read_text().split("    - name: ")

    def list_hosts(*names):
        listed = (f"    - name: {each}" for each in entries if each[0] in names)
        (lab.folder / "cluster.yaml").write_text(shared + "".join(listed))

    def status(host="c"):
        return json.loads(cluster.command(f"status --config cluster.yaml --worker {host} --json"))

    list_hosts("a", "b")
    cluster.start_controller()
    cluster.await_shared_by("a", "b")
    cluster.begin_traffic(FLOWS)

    list_hosts("b", "c")
    cluster.signal("controller", "HUP")
    cluster.await_shared_by("b", "c")
    cluster.signal("a", "KILL")

    lab.edit("cluster.yaml", "32/28}\n", "32/28}\n      - monitor\n")
    assert "its chains differ" in cluster.hosts()["b"]["problem"]
    lab.edit("cluster.yaml", "  hosts:", "  min_hosts: 3\n  hosts:")
    redirected = status("b")["cluster"]["redirected_packets"]
    assert cluster.command("apply cluster.yaml").count("and 0 ended") == 2
    wait_until(lambda: cluster.metric("cluster_hosts_needed")[""] == 3)
    assert status("b")["cluster"]["redirected_packets"] >= redirected > 0
    assert cluster.hosts()["b"]["problem"] is None
    lab.edit("cluster.yaml", "32/28}", "32/28, mapping: endpoint_independent}")
    _, refusal = lab.attempt("flowshift apply cluster.yaml --dry-run --tls pki/operator")
    assert "would put flows into other shards" in refusal

    result = cluster.end_traffic()
    assert (result["intact"], result["lost"]) == (FLOWS, 0)

    assert status()["functions"]["edge/monitor"]["packets"] > 0
    wait_until(lambda: (own := status()["cluster"])["shards"] + own["standby_shards"] == 16)


@pytest.mark.parametrize(
    "fault",
    [
        "kill -KILL $(cat a.pid)",
        "ip link set a-eth0 nomaster",
        pytest.param(
            "for n in 0 1 2; do ip link set a-eth$n nomaster; done", marks=pytest.mark.long
        ),
        pytest.param("ip link set a-eth2 down", marks=pytest.mark.long),
    ],
    ids=["killed", "without management", "cut off", "one port down"],
)
def test_connections_outlast_the_loss_of_a_host(lab, fault):
    cluster = announced_cluster(lab, *HOSTS)
    cluster.begin_traffic(FLOWS)
    lab.run(fault)
    cluster.await_shared_by("b", "c")
    assert "Host a is fenced" in cluster.log("controller")
    if "kill" not in fault:
        lab.run("ip link set a-eth0 master management; ip link set a-eth1 master lan")
        lab.run("ip link set a-eth2 up master wan")
        cluster.await_shared_by(*HOSTS)
        assert '"fenced"' in cluster.log("a")
    result = cluster.end_traffic()
    assert (result["intact"], result["silent_at_end"]) == (FLOWS, 0)
