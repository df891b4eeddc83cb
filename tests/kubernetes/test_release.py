"""The manual's release, with ports from Multus. Each test leaves it as it has found it."""

import json
import re
import time
from datetime import datetime

import pytest

from tests.kubernetes import manual
from tests.kubernetes.rig import eventually

pytestmark = pytest.mark.kubernetes

WORKERS = ["gateway-0", "gateway-1", "gateway-2"]
FLOWS = 8
LEASE_S = 10


def values():
    """All hosts stay in use, however little the load."""
    changed = manual.values()
    changed["config"]["cluster"] = {"min_hosts": 3}
    changed["config"]["worker"]["max_flows"] = 100_000
    return changed


@pytest.fixture(scope="module")
def installed(rig):
    began = time.monotonic()
    rig.install(values())
    print(f"\nReady {time.monotonic() - began:.1f} s after the first command")


@pytest.fixture(autouse=True)
def steady(rig, installed):
    rig.upgrade(values())
    rig.await_status(lambda status: status["Applied"]["status"] == "True")
    rig.await_shared_by(3)
    eventually(lambda: len(controllers(rig)) == 2, "a controller is not ready")
    rig.route_through(*(host_number(rig, pod) for pod in WORKERS[:2]))


def controllers(rig):
    """The IP address of each that is ready."""
    pods = rig.get("pods --selector app.kubernetes.io/component=controller")["items"]
    return {
        pod["metadata"]["name"]: pod["status"]["podIP"]
        for pod in pods
        if pod["status"]["conditions"][0]["status"] == "True"
    }


def host_number(rig, pod):
    annotations = rig.get(f"pod {pod}")["metadata"]["annotations"]
    _, lan, _ = json.loads(annotations["k8s.v1.cni.cncf.io/network-status"])
    return lan["ips"][0].rpartition(".")[2]


def await_new_leader(rig, former):
    """The seconds until another pod has the Lease, and until it leads all hosts."""
    began = time.monotonic()
    leader = eventually(lambda: (now := rig.leader()) != former and now, "no new leader")
    elected = time.monotonic() - began
    rig.await_status(
        lambda status: status["leader"].startswith(leader) and status["hostsLive"] == 3
    )
    return elected, time.monotonic() - began


def assert_unharmed(traffic):
    assert (traffic["intact"], traffic["lost"], traffic["reordered"]) == (FLOWS, 0, 0)


def test_the_chart_installs_and_forwards(rig):
    rig.begin_traffic(FLOWS)
    assert_unharmed(rig.end_traffic())
    assert re.search(r"gateway +True +True +True +\w+ +3 +3 ", rig.run("kubectl get fsc"))
    assert rig.get("pdb gateway")["status"]["disruptionsAllowed"] == 1
    # The pod's own stack would answer for an address that IPAM has left there.
    assert not rig.inside("gateway-0", "ip -4 address show dev net1")
    # A routing daemon finds what it is to announce.
    helper = "$(grep -l flowshift-netns /proc/[0-9]*/comm | cut -d / -f 3)"
    table = rig.inside("gateway-0", f"nsenter --net --target {helper} ip route show table 74")
    assert "198.51.100.0/28" in table


def test_the_pods_have_few_rights(rig):
    for pod in ("gateway-0", rig.leader()):
        process = rig.run(f"cat /proc/{rig.pid(pod)}/status")
        assert re.search(r"^Uid:(\t65534){4}$", process, re.MULTILINE)
        assert re.search(r"^CapPrm:\t0+$", process, re.MULTILINE)
    for account, action, answer in (
        ("worker", "get flowshiftclusters/gateway", "yes"),
        ("worker", "update flowshiftclusters/gateway --subresource status", "no"),
        ("worker", "update leases/gateway", "no"),
        ("worker", "get secrets/gateway-control", "no"),
        ("controller", "update flowshiftclusters/gateway", "no"),
        ("controller", "get secrets/gateway-serve", "no"),
    ):
        user = f"system:serviceaccount:edge:gateway-{account}"
        assert rig.attempt(f"kubectl auth can-i {action} --as {user}")[1].strip() == answer


def test_only_the_leader_exports_the_hosts_needed(rig):
    name, keys = "gateway-controller.edge.svc", "pki/gateway-read.edge"
    for pod, ip in controllers(rig).items():
        page = rig.run(
            f"curl --silent --show-error --resolve {name}:9470:{ip} --cacert {keys}/ca.pem "
            f"--cert {keys}/certificate.pem --key {keys}/key.pem https://{name}:9470/metrics"
        )
        leads = pod == rig.leader()
        assert f"\nflowshift_cluster_leading {int(leads)}\n" in page
        assert ("\nflowshift_cluster_hosts_needed 3\n" in page) == leads
        assert ('\nflowshift_cluster_live{worker="gateway-2"} 1' in page) == leads


def test_a_change_is_applied_and_its_slo_is_judged(rig):
    rig.begin_traffic(FLOWS)
    (slo,) = rig.await_status(lambda status: status["SlosMet"]["status"] == "True")["slos"]
    assert (slo["chain"], slo["class"], slo["verdict"]) == ("edge", "regular", "Met")

    changed = values()
    changed["config"]["chains"][0]["functions"].append("monitor")
    changed["config"]["classes"]["regular"]["slo"]["latency"] = "10ns"
    began = time.monotonic()
    status = rig.upgrade(changed)
    print(f"Applied {time.monotonic() - began:.1f} s after `helm upgrade` began")
    assert status["Applied"]["status"] == "True"
    assert all("edge/monitor" in rig.worker(pod)["functions"] for pod in WORKERS)

    status = rig.await_status(lambda status: status["SlosMet"]["status"] == "False")
    assert (
        status["SlosMet"]["message"] == "regular traffic of edge misses its SLO (p90 within 10ns)"
    )
    assert status["slos"][0]["host"] in WORKERS
    assert_unharmed(rig.end_traffic())


def test_a_bad_change_is_refused_and_pods_start_on_the_last_good_one(rig):
    accepted = rig.status()["accepted"]
    revision = rig.worker("gateway-0")["revision"]
    changed = values()
    changed["config"]["chains"][0]["functions"].append("{{ .Release.Name }} $(POD_IP) <b>")
    status = rig.upgrade(changed)
    assert (status["Accepted"]["status"], status["Ready"]["status"]) == ("False", "True")
    assert status["Accepted"]["message"].startswith("spec.config.chains[0].functions[2]")
    assert "'{{ .Release.Name }} $(POD_IP) <b>'" in status["Accepted"]["message"]
    assert status["accepted"] == accepted
    assert rig.worker("gateway-0")["revision"] == revision

    rig.replace_pod("gateway-2")
    assert rig.await_shared_by(3)["Accepted"]["status"] == "False"


@pytest.mark.parametrize(
    ("worker", "cause"),
    [
        ({"shard": 16}, "spec.config.worker.shard: unknown key; did you mean 'shards'?"),
        ({"shards": 32}, "spec.config.worker.shards: must be the same on all hosts"),
        ({"insecure": True}, "spec.config.worker.insecure: the Helm chart sets this key"),
    ],
)
def test_a_refusal_names_its_key(rig, worker, cause):
    changed = values()
    changed["config"]["worker"] |= worker
    assert rig.upgrade(changed)["Accepted"]["message"].startswith(cause)


def test_what_only_a_host_can_refuse_is_in_the_status(rig):
    changed = values()
    changed["config"]["chains"][0]["functions"][1]["nat"]["mapping"] = "endpoint_independent"
    refusal = rig.upgrade(changed)["Accepted"]
    assert refusal["status"] == "False"
    assert "shard" in refusal["message"]


def test_the_api_server_refuses_what_the_schema_rules_out(rig):
    patch = json.dumps({"spec": {"config": {"worker": {"cores": 65}, "ports": "eth0"}}})
    status, text = rig.attempt(f"kubectl patch fsc gateway --type merge --patch '{patch}'")
    assert status != 0
    assert "spec.config.worker.cores in body should be less than or equal to 64" in text
    assert "spec.config.ports in body must be of type array" in text


def test_a_deleted_pod_is_drained_first(rig):
    rig.begin_traffic(FLOWS)
    ip = rig.get("pod gateway-2")["status"]["podIP"]
    rig.replace_pod("gateway-2")
    rig.await_shared_by(3)
    assert_unharmed(rig.end_traffic())
    assert rig.events("gateway-2", "exited")[-1]["status"] == 0
    assert rig.get("pod gateway-2")["status"]["podIP"] != ip


def test_a_host_that_was_away_gets_the_change_later(rig):
    changed = values()
    changed["config"]["chains"][0]["functions"].append("monitor")
    rig.run(f"kill -STOP {rig.pid('gateway-2')}")
    status = rig.upgrade(changed)
    rig.run(f"kill -CONT {rig.pid('gateway-2')}")
    assert status["Accepted"]["status"] == "True"
    assert status["Applied"]["message"] == "gateway-2: it does not answer"
    rig.await_status(lambda status: status["Applied"]["status"] == "True")
    assert "edge/monitor" in rig.worker("gateway-2")["functions"]


def test_certificates_are_renewed_without_a_restart(rig):
    pids = [rig.pid(pod) for pod in (*WORKERS, rig.leader())]
    (renew,) = (line for line in manual.INSTALL.splitlines() if "kubernetes secrets" in line)
    rig.run(renew)
    rig.refresh_volumes()
    eventually(
        lambda: all(rig.events(pod, "keys_reloaded") for pod in WORKERS), "the old keys stay"
    )
    changed = values()
    changed["config"]["chains"][0]["functions"].append("monitor")
    rig.upgrade(changed)
    rig.await_status(lambda status: status["Applied"]["status"] == "True")
    assert [rig.pid(pod) for pod in (*WORKERS, rig.leader())] == pids


def test_a_killed_leader_is_replaced(rig):
    rig.begin_traffic(FLOWS)
    former = rig.leader()
    rig.run(f"touch pods/{former}/hold; kill -KILL {rig.pid(former)}")
    elected, leading = await_new_leader(rig, former)
    print(f"After SIGKILL: elected in {elected:.1f} s, and reported in {leading:.1f} s")
    assert LEASE_S - 2 < elected < 2 * LEASE_S

    changed = values()
    changed["config"]["chains"][0]["functions"].append("monitor")
    assert rig.upgrade(changed)["Applied"]["status"] == "True"
    assert_unharmed(rig.end_traffic())
    rig.run(f"rm pods/{former}/hold")


def test_a_leader_that_is_stopped_hands_over_at_once(rig):
    former = rig.leader()
    rig.run(f"kubectl delete pod {former} --wait=false")
    elected, leading = await_new_leader(rig, former)
    print(f"After SIGTERM: elected in {elected:.1f} s, and reported in {leading:.1f} s")
    assert elected < LEASE_S - 2
    assert rig.events(former, "exited")[-1]["status"] == 0


def test_a_leader_without_the_api_server_ends_before_its_successor_begins(rig):
    former = rig.leader()
    exits = len(rig.events(former, "exited"))
    # Frames for the API server now go to nobody, but the workers stay in reach.
    in_pod = f"nsenter --net --target {rig.pid(former)}"
    rig.run(
        f"touch pods/{former}/hold; {in_pod} ip neighbour replace 192.168.9.254 dev eth0 "
        "lladdr 02:00:00:00:00:01"
    )
    await_new_leader(rig, former)
    # The worker tells when the former leader hung up.
    end, begin = (
        datetime.fromisoformat(rig.events(pod, event)[-1]["time"]).timestamp()
        for pod, event in (("gateway-0", "unled"), (rig.leader(), "elected"))
    )
    print(f"Cut off: it let go {begin - end:.1f} s before its successor was elected")
    assert 0 < begin - end < LEASE_S
    assert eventually(lambda: rig.events(former, "exited")[exits:], "it runs on")[0]["status"] == 1
    rig.run(f"kubectl delete pod {former}")
