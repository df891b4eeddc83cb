"""What the leader knows, as a resource's `status`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from flowshift.controller.daemon.view import ClusterView, HostView
from flowshift.controller.kubernetes.api import Json
from flowshift.controller.kubernetes.pods import Pod
from flowshift.controller.kubernetes.spec import Spec

# Kubernetes' own conditions hold no more.
_LONGEST_MESSAGE = 32_768

_Condition = tuple[str, bool | None, str, str]


@dataclass(frozen=True)
class Findings:
    leader: str
    #: The resource's, which has been judged.
    generation: int
    accepted: Spec | None
    #: Why that generation is not the accepted one.
    refusal: str
    pods: Sequence[Pod]
    #: By pod: why it does not run the accepted configuration.
    problems: Mapping[str, str]
    #: The pods among those that take it only when they start.
    to_restart: Sequence[str]
    cluster: ClusterView
    shards: int
    slos: Sequence[Json]


def status_of(findings: Findings, former: Json) -> Json:
    hosts = [_host(pod, findings) for pod in findings.pods]
    status: Json = {
        "observedGeneration": findings.generation,
        "leader": findings.leader,
        "hostsLive": sum(host["state"] == "live" for host in hosts),
        "conditions": list(_conditions(findings, hosts, former.get("conditions", ()))),
        "hosts": hosts,
        "slos": list(findings.slos),
    }
    if findings.cluster.is_leading and findings.cluster.hosts_needed:
        status["hostsNeeded"] = findings.cluster.hosts_needed
    if accepted := findings.accepted:
        status["accepted"] = {"generation": accepted.generation, "spec": accepted.written}
    return status


def _host(pod: Pod, findings: Findings) -> Json:
    view = findings.cluster.hosts.get(pod.name, HostView("absent"))
    is_draining = view.state == "live" and (view.wants_drain or pod.is_leaving)
    problem = findings.problems.get(pod.name) or view.obstacle
    return {
        "name": pod.name,
        "state": "draining" if is_draining else view.state,
        "shards": view.shards,
        "standbyShards": view.standby_shards,
        **({"problem": problem[:_LONGEST_MESSAGE]} if problem else {}),
    }


def _conditions(findings: Findings, hosts: list[Json], former: Sequence[Json]) -> Iterator[Json]:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = {
        (each.get("type"), each.get("status")): each.get("lastTransitionTime") for each in former
    }
    for name, truth, reason, message in (
        _accepted(findings),
        _applied(findings),
        _ready(findings, hosts),
        _slos_met(findings.slos),
    ):
        status = "Unknown" if truth is None else str(truth)
        yield {
            "type": name,
            "status": status,
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "observedGeneration": findings.generation,
            "lastTransitionTime": since.get((name, status)) or now,
        }


def _accepted(findings: Findings) -> _Condition:
    if findings.refusal:
        return "Accepted", False, "Refused", findings.refusal
    return "Accepted", True, "Valid", "Pods that start get this configuration"


def _applied(findings: Findings) -> _Condition:
    if findings.refusal or not findings.accepted:
        kept = findings.accepted and f"Generation {findings.accepted.generation} stays in force"
        return "Applied", False, "Refused", kept or "No configuration has been accepted yet"
    if findings.to_restart:
        pods = ", ".join(findings.to_restart)
        return "Applied", False, "RestartNeeded", f"Restart these pods to apply the change: {pods}"
    if findings.problems or not findings.pods:
        lines = (f"{name}: {problem}" for name, problem in findings.problems.items())
        return "Applied", False, "Pending", "\n".join(lines) or "There are no worker pods"
    return "Applied", True, "InForce", "All hosts run this configuration"


def _ready(findings: Findings, hosts: list[Json]) -> _Condition:
    if not findings.cluster.is_leading:
        return "Ready", False, "NoHosts", "The controller leads no hosts"
    served = sum(host["shards"] for host in hosts if host["state"] in ("live", "draining"))
    if missing := max(0, findings.shards - served):
        return "Ready", False, "ShardsUnserved", f"No live host serves {missing:,} of the shards"
    return "Ready", True, "Serving", "Every shard has a live host"


def _slos_met(slos: Sequence[Json]) -> _Condition:
    if missed := [each for each in slos if each["verdict"] == "Missed"]:
        lines = (
            f"{each['class']} traffic of {each['chain']} misses its SLO ({each['objective']})"
            for each in missed
        )
        return "SlosMet", False, "Missed", "\n".join(lines)
    if any(each["verdict"] == "Met" for each in slos):
        return "SlosMet", True, "Met", "Every SLO that has had enough packets is met"
    if slos:
        return "SlosMet", None, "NoTraffic", "No SLO has had enough packets lately"
    return "SlosMet", None, "NoSlos", "The configuration has no SLO"
