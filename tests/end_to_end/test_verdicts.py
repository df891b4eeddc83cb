"""A class's verdict follows its own packets. These runs are simulated, so that they repeat."""

from tests.live.traffic import udp_frame
from tests.support.command import drops
from tests.support.exchange import forward, one_chain

SLO = {"latency": "50ms", "percentile": 99}


def run(flowshift, function, flows, priority, rate, **worker):
    classes = {"priority": {"match": priority, "slo": SLO}, "regular": {"slo": SLO}}
    config = {**one_chain(function), "classes": classes, "worker": worker}
    config["control"] = {"initial_cores": 4}
    sent = [udp_frame(flow, number) for number, flow in enumerate(flows)]
    options = ("--simulate", "--cores", 4, "--reta", "none", "--rate", rate)
    report, _ = forward(flowshift, config, sent, *options)
    by_class = [each["dropped"] for each in report["classes"].values()]
    assert {why: sum(each.get(why, 0) for each in by_class) for why in drops(report)} == drops(
        report
    )
    return report["classes"]


def test_a_class_whose_flows_find_no_room_misses_its_slo(flowshift):
    flows = [0, *range(1, 3000), *[0] * 100]
    classes = run(flowshift, "monitor", flows, "src port 10000", "100kpps", max_flows=2000)
    assert classes["regular"]["dropped"] == {"flow_limit": 3000 - 2000 * 15 // 16}
    assert (classes["priority"]["slo_met"], classes["regular"]["slo_met"]) == (True, False)


def test_a_class_that_lost_nothing_meets_its_slo_while_the_other_overflows(flowshift):
    flows = [1 + number % 4999 if number % 50 == 0 else 0 for number in range(50_000)]
    classes = run(flowshift, {"synthetic": {"cost": "2us"}}, flows, "not src port 10000", "1Mpps")
    lost = {name: sum(each["dropped"].values()) for name, each in classes.items()}
    assert lost["priority"] == 0 and lost["regular"] > 10_000
    assert (classes["priority"]["slo_met"], classes["regular"]["slo_met"]) == (True, False)


def test_what_a_rule_denies_is_no_loss(flowshift):
    firewall = {"firewall": {"rules": [{"allow": "src port 10000"}]}}
    classes = run(flowshift, firewall, [0, 1] * 100, "udp", "100kpps")
    assert classes["priority"]["dropped"] == {"firewall_denied": 100}
    assert classes["priority"]["slo_met"]
