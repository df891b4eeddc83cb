"""The leader's work: it keeps the hosts in line with the resource, and reports in its status."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from flowshift.controller.config.loader import Source
from flowshift.controller.daemon.log import Log
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.kubernetes.api import Api, ApiError, ConflictError, Json, NotFoundError
from flowshift.controller.kubernetes.pods import Pod, list_pods
from flowshift.controller.kubernetes.release import TLS, Release
from flowshift.controller.kubernetes.rollout import Outcome, roll_out
from flowshift.controller.kubernetes.running import RunningCluster
from flowshift.controller.kubernetes.slos import SloBoard
from flowshift.controller.kubernetes.spec import Spec
from flowshift.controller.kubernetes.status import Findings, status_of
from flowshift.controller.roles import Role

# A refusal may end by itself, as when the kubelet brings a rule file a minute after the resource.
_RETRY_S = 15.0
# The measured latencies differ at every step, and each write is work for etcd.
_FIGURES_EVERY_S = 5.0


class Reconciler:
    """All that a successor needs is in the resource's status, or on the hosts."""

    def __init__(
        self, api: Api, release: Release, identity: str, cluster: RunningCluster, log: Log
    ) -> None:
        self._api, self._release, self._identity = api, release, identity
        self._cluster, self._log = cluster, log
        self._say: Callable[..., None] = partial(log.write, worker="cluster")
        self._slos = SloBoard()
        self._uid: str | None = None
        self._accepted: Spec | None = None
        self._judged, self._refusal, self._judged_at = 0, "", -math.inf
        #: Of the accepted spec, by the pod's uid.
        self._sources: dict[str, Source] = {}
        self._outcome, self._failure, self._rolled_at = Outcome(), "", -math.inf
        self._rolled_for: object = None
        #: The hosts that have yet to read the accepted generation's files.
        self._missed: set[str] = set()
        self._written_at = -math.inf

    def step(self) -> None:
        """Raises ApiError, and then the hosts stay as they were last known."""
        pods = list_pods(self._api, self._release)
        try:
            resource = self._api.get(self._release.resource)
        except ApiError:
            self._follow(pods)
            raise
        if resource["metadata"]["uid"] != self._uid:
            self._adopt(resource)
        hosts, problems = self._follow(pods)
        if self._judge(resource, pods):
            hosts, problems = self._follow(pods)
        self._catch_up(hosts, pods)
        self._slos.observe(self._cluster.views(), time.monotonic())
        if not self._cluster.is_connecting:
            self._report(resource, pods, hosts, problems)

    def _adopt(self, resource: Json) -> None:
        """A resource that was made anew counts its generations from 1 again."""
        try:
            accepted = Spec.accepted_in(self._release, resource)
        except InputError as error:
            accepted = None
            self._say(
                "warning",
                event="warning",
                message=f"status.accepted is not valid, and is ignored: {error}",
            )
        if accepted:
            self._accepted, self._sources = accepted, {}
        elif self._accepted:
            self._accepted.generation = 0
        self._uid, self._refusal = resource["metadata"]["uid"], ""
        self._judged = accepted.generation if accepted else 0

    def _follow(self, pods: Sequence[Pod]) -> tuple[dict[str, Source], dict[str, str]]:
        """Gives the controller its hosts. Returns them, and why any other pod is not a host."""
        if not self._accepted:
            return {}, {}
        hosts, problems = self._hosts_of(self._accepted, pods, self._sources)
        self._sources = {pod.uid: hosts[pod.name] for pod in pods if pod.name in hosts}
        self._cluster.set_hosts(list(hosts.values()), {pod.name for pod in pods if pod.is_leaving})
        return hosts, problems

    def _hosts_of(
        self, spec: Spec, pods: Sequence[Pod], known: Mapping[str, Source]
    ) -> tuple[dict[str, Source], dict[str, str]]:
        hosts, problems = {}, {}
        for pod in pods:
            read = partial(self._api.get, self._release.pod(pod.name))
            try:
                hosts[pod.name] = known.get(pod.uid) or spec.source_for(pod.name, read)
            except (InputError, NotFoundError) as error:
                problems[pod.name] = str(error)
        return hosts, problems

    def _judge(self, resource: Json, pods: Sequence[Pod]) -> bool:
        """Whether it has accepted a new generation, which the hosts that answer now run."""
        generation = resource["metadata"]["generation"]
        is_retry = generation == self._judged
        if is_retry and not (self._refusal and time.monotonic() > self._judged_at + _RETRY_S):
            return False
        try:
            spec = Spec(self._release, generation, resource["spec"])
            spec.check()
            hosts, problems = self._hosts_of(spec, pods, {})
            if self._sources and not hosts:
                causes = "\n".join(f"{name}: {cause}" for name, cause in problems.items())
                raise InputError(
                    "none of the running pods could run this configuration; scale the workers to "
                    f"0 first\n{causes}"
                )
            # If only some hosts take the change, `_catch_up` must undo it.
            self._rolled_for = None
            outcome = roll_out(hosts, TLS / Role.CONTROL, self._log, new_to=hosts)
        except ApiError:
            raise
        except FlowshiftError as error:
            if not is_retry or str(error) != self._refusal:
                message = f"Generation {generation} is refused: {error}"
                self._say("error", event="not_reloaded", message=message)
            self._refusal = str(error)
        else:
            self._say("info", event="accepted", message=f"Generation {generation} is accepted")
            self._accepted, self._refusal = spec, ""
            # One that needs a restart reads them then.
            self._missed = hosts.keys() - outcome.current - outcome.to_restart.keys()
            self._sources = {pod.uid: hosts[pod.name] for pod in pods if pod.name in hosts}
        self._judged, self._judged_at = generation, time.monotonic()
        return not self._refusal

    def _catch_up(self, hosts: Mapping[str, Source], pods: Sequence[Pod]) -> None:
        """A host may have been away during a change, or have started just before it."""
        connections = [
            (view.name, view.connections, view.telemetry and view.telemetry.revision)
            for view in self._cluster.views()
        ]
        state = connections, list(hosts), [pod.uid for pod in pods]
        is_behind = len(self._outcome.current) + len(self._outcome.to_restart) < len(hosts)
        is_due = is_behind and time.monotonic() > self._rolled_at + _RETRY_S
        if state == self._rolled_for and not is_due:
            return
        if self._accepted:
            # A pod keeps its uid through a node's reboot, but may get other addresses.
            hosts = {**hosts, **self._hosts_of(self._accepted, pods, {})[0]}
            self._sources = {pod.uid: hosts[pod.name] for pod in pods if pod.name in hosts}
        try:
            self._outcome = roll_out(hosts, TLS / Role.CONTROL, self._log, new_to=self._missed)
            self._missed.difference_update(self._outcome.current, self._outcome.to_restart)
            self._failure = ""
        except FlowshiftError as error:
            self._outcome, self._failure = Outcome(), str(error)
        self._rolled_for, self._rolled_at = state, time.monotonic()

    def _report(
        self,
        resource: Json,
        pods: Sequence[Pod],
        hosts: Mapping[str, Source],
        problems: dict[str, str],
    ) -> None:
        outcome = self._outcome
        for name in hosts:
            if keys := outcome.to_restart.get(name):
                problems[name] = f"it needs a restart to change {', '.join(keys)}"
            elif name not in outcome.current:
                problems[name] = self._failure or "it does not answer"
        config = next((source.config for source in hosts.values()), None)
        findings = Findings(
            leader=self._identity,
            generation=self._judged,
            accepted=self._accepted,
            refusal=self._refusal,
            pods=pods,
            problems=problems,
            to_restart=list(outcome.to_restart),
            cluster=self._cluster.view,
            shards=config.worker.shards if config else 0,
            slos=list(self._slos.rows(config)) if config else [],
        )
        former = resource.get("status", {})
        status = status_of(findings, former)
        changed = {
            key for key in status.keys() | former.keys() if status.get(key) != former.get(key)
        }
        if changed - {"slos"} or (
            changed and time.monotonic() > self._written_at + _FIGURES_EVERY_S
        ):
            # After a conflict, the next step reads the resource again.
            with suppress(ConflictError):
                self._api.replace(f"{self._release.resource}/status", resource | {"status": status})
                self._written_at = time.monotonic()
