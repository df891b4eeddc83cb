"""A release on the nodes' own interfaces, with fixed addresses and a rule file."""

import json

import pytest

from tests.kubernetes import manual
from tests.kubernetes.rig import eventually

pytestmark = pytest.mark.kubernetes

RULES = 'alert udp any any -> any 7 (msg:"{{ echo }}"; sid:1;)\n'


def values(hosts=2):
    changed = manual.values() | {"networks": [], "files": {"echo.rules": RULES}}
    changed["worker"] = {"hostNetwork": True, "replicas": 2}
    changed["controller"] = {"replicas": 1}
    config = changed["config"]
    config["worker"] |= {"max_flows": 100_000, "namespace": "gateway"}
    config["cluster"] = {"hosts": manual.fixed_hosts(hosts)}
    config["chains"][0]["functions"].insert(1, {"ids": {"rules": "echo.rules"}})
    for number, port in enumerate(config["ports"], 1):
        port["device"] = f"eth{number}"
    return changed


@pytest.fixture(scope="module", autouse=True)
def installed(rig):
    rig.install(values())
    rig.await_shared_by(2)


def test_it_forwards_with_the_rules_of_its_config_map(rig):
    rig.route_through(1, 2)
    rig.begin_traffic(8)
    traffic = rig.end_traffic()
    assert (traffic["intact"], traffic["lost"]) == (8, 0)
    counters = [rig.worker(f"gateway-{number}")["functions"]["edge/ids"] for number in (0, 1)]
    assert sum(each["alerts"] for each in counters) > 0
    assert rig.get("configmap gateway-files")["data"] == {"echo.rules": RULES}


def test_a_container_that_was_killed_joins_again(rig):
    rig.run(f"kill -KILL {rig.pid('gateway-1')}")
    eventually(lambda: len(rig.events("gateway-1", "joined")) == 2, "it does not join")
    rig.await_shared_by(2)
    assert "10.0.0.2/24" in rig.inside("gateway-1", "ip -n gateway address")


def test_a_new_rule_file_is_refused_until_the_kubelet_has_brought_it(rig):
    changed = values()
    changed["files"]["other.rules"] = RULES
    changed["config"]["chains"][0]["functions"][1]["ids"]["rules"] = "other.rules"
    refusal = rig.upgrade(changed)["Accepted"]
    assert refusal["status"] == "False"
    assert "other.rules" in refusal["message"]
    rig.refresh_volumes()
    rig.await_status(lambda status: status["Applied"]["status"] == "True")


def test_a_new_revision_has_the_hosts_read_an_edited_file(rig):
    changed = values()
    changed["files"]["echo.rules"] += 'drop udp any any -> any 7 (msg:"no"; sid:2;)\n'
    rig.upgrade(changed)
    rig.refresh_volumes()
    assert rig.upgrade(changed | {"revision": "2"})["Applied"]["status"] == "True"
    assert [rules_of(rig, f"gateway-{number}") for number in (0, 1)] == [2, 2]


def rules_of(rig, pod):
    program = (
        "from flowshift.controller.client import WorkerClient as Client; "
        "gauges = Client('unix:/run/flowshift/local').describe().telemetry.gauges; "
        "print(*(each.value for each in gauges if each.name == 'ids_rules'))"
    )
    return int(rig.inside(pod, f'/usr/lib/flowshift/bin/python -c "{program}"'))


def test_a_pod_without_addresses_waits_for_them(rig):
    more = {"worker": {"hostNetwork": True, "replicas": 3}}
    rig.upgrade(values() | more)
    status = rig.await_status(lambda status: len(status["hosts"]) == 3)
    assert "has no entry for 'gateway-2'" in status["hosts"][2]["problem"]
    assert (status["Applied"]["reason"], status["Ready"]["status"]) == ("Pending", "True")

    changed = values(hosts=3) | more
    changed["config"]["cluster"]["min_hosts"] = 3
    rig.upgrade(changed)
    rig.await_shared_by(3)
    rig.upgrade(values())
    rig.await_shared_by(2)


def test_a_change_that_needs_a_restart_comes_with_a_rollout(rig):
    changed = values()
    changed["config"]["worker"]["max_flows"] = 200_000
    changed["config"]["chains"][0]["functions"].append("monitor")
    assert "one after the other" in rig.upgrade(changed)["Accepted"]["message"]
    changed["config"]["chains"][0]["functions"].pop()
    status = rig.upgrade(changed)
    assert (status["Accepted"]["status"], status["Applied"]["reason"]) == ("True", "RestartNeeded")
    assert status["hosts"][0]["problem"] == "it needs a restart to change worker.max_flows"

    rig.run("kubectl rollout restart statefulset/gateway")
    rig.await_status(lambda status: status["Applied"]["status"] == "True")
    rig.await_shared_by(2)
    assert [rig.worker(f"gateway-{n}")["flows"]["limit"] for n in (0, 1)] == [200_000] * 2


def test_the_shards_change_while_no_host_runs(rig):
    changed = values()
    changed["config"]["worker"]["shards"] = 32
    changed["worker"]["replicas"] = 0
    rig.upgrade(changed)
    rig.await_status(lambda status: status["Accepted"]["status"] == "True" and not status["hosts"])
    changed["worker"]["replicas"] = 2
    rig.upgrade(changed)
    status = rig.await_status(lambda status: status["Ready"]["status"] == "True")
    assert sum(host["shards"] for host in status["hosts"]) == 32


def test_the_api_server_takes_the_optional_parts(rig):
    networks = [each | {"resource": "example.com/vf"} for each in manual.values()["networks"]]
    rig.run(
        "helm template other deploy/helm/flowshift --values values.yaml "
        "--set autoscaling.enabled=true,worker.hostNetwork=false "
        f"--set-json 'networks={json.dumps(networks)}' "
        "| kubectl create --dry-run=server -f - --output json > made"
    )
    made = (rig.folder / "made").read_text()
    assert '"kind": "HorizontalPodAutoscaler"' in made
    assert '"example.com/vf": "2"' in made
