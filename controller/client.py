"""A typed client for the worker's gRPC API."""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc

from flowshift.controller.address import is_unix
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.listeners import is_trusted, listening_users, user_name
from flowshift.controller.roles import Role
from flowshift.controller.tls import Identity
from flowshift.v1 import worker_pb2
from flowshift.v1.cluster_pb2 import ClusterMap, HostStatus
from flowshift.v1.config_pb2 import Config
from flowshift.v1.plan_pb2 import NicPlan, Plan
from flowshift.v1.telemetry_pb2 import Telemetry
from flowshift.v1.worker_pb2_grpc import WorkerStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")

_CHANNEL_OPTIONS = (
    # A proxy in the environment is meant for the internet, not for the control plane.
    ("grpc.enable_http_proxy", 0),
    # 64 chains with two full histograms each, beside 4096 shards.
    ("grpc.max_receive_message_length", 64 << 20),
    # Clients must not share a connection, or one would inherit another's wait to reconnect.
    ("grpc.use_local_subchannel_pool", 1),
)
# Streams have no deadline; these end them within ten seconds of a worker's falling silent.
_KEEP_ALIVE_OPTIONS = (
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
)
#: For calls that visit every flow.
_LONG_DEADLINE_S = 300.0


class WorkerError(FlowshiftError):
    """The worker failed a call, missed its deadline, or is gone."""


class UnreachableError(WorkerError):
    """Nobody answers, or the two sides do not trust each other."""


class AccessError(WorkerError):
    """The caller's user or certificate may not make the call, or the listener is not trusted."""


class RefusedError(WorkerError):
    """The worker found a request invalid, and changed nothing."""


class OutOfTurnError(WorkerError):
    """The call makes no sense in the worker's present state."""


class OvertakenError(WorkerError):
    """Another controller leads the worker, or another change came first."""


class WorkerClient:
    """One connection to one worker. Any thread may use it.

    `tls` is a folder from `flowshift certificates`. Without it, `user` is one more user whose
    process may hold a local address. A `patient` client keeps its streams open while the worker
    is suspended.
    """

    def __init__(
        self,
        address: str,
        deadline_s: float = 30.0,
        *,
        tls: Path | None = None,
        user: str | None = None,
        patient: bool = False,
    ) -> None:
        options = _CHANNEL_OPTIONS + (() if patient else _KEEP_ALIVE_OPTIONS)
        if tls:
            self._channel = grpc.secure_channel(address, _credentials_in(tls), options)
        else:
            self._channel = grpc.insecure_channel(address, options)
        self.address = address
        self._has_tls, self._user, self._was_listening = bool(tls), user, False
        self._stub = WorkerStub(self._channel)
        self._deadline_s = deadline_s
        self._leases: Iterator[worker_pb2.Lease] | None = None
        self._epoch = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Also fails the calls in progress, and any later ones."""
        self._channel.close()

    def lead(self, controller: str | None = None) -> None:
        """Shuts other controllers out, until this client is closed or cut off."""
        name = controller or f"process {os.getpid()} on {socket.gethostname()}"
        self._check_listener()
        with _translating("the request to lead"):
            self._leases = self._stub.Lead(worker_pb2.LeadRequest(controller=name))
            self._epoch = next(self._leases).epoch

    def describe(self) -> worker_pb2.Description:
        request = worker_pb2.DescribeRequest()
        return self._call("the request for its status", self._stub.Describe, request)

    def configure(
        self, config: Config, plan: Plan | None = None, settings: str = ""
    ) -> worker_pb2.ConfigureResponse:
        request = worker_pb2.ConfigureRequest(config=config, plan=plan, settings=settings)
        return self._call("the configuration", self._stub.Configure, request)

    def reconfigure(
        self, config: Config, settings: str, revision: int, *, check_only: bool = False
    ) -> worker_pb2.ReconfigureResponse:
        request = worker_pb2.ReconfigureRequest(
            config=config, settings=settings, revision=revision, check_only=check_only
        )
        return self._call("the new configuration", self._stub.Reconfigure, request, slow=True)

    def start(
        self, tick_ns: int, *, tick_when_settled: bool = False, plan: Plan | None = None
    ) -> None:
        request = worker_pb2.StartRequest(
            tick_ns=tick_ns, tick_when_settled=tick_when_settled, plan=plan, epoch=self._epoch
        )
        self._call("the request to start", self._stub.Start, request)

    def submit_plan(
        self,
        tick: int,
        plan: Plan | None,
        reason: str = "",
        ticks: worker_pb2.Ticks | None = None,
        nic: NicPlan | None = None,
        guarantees: Sequence[int] = (),
        steady: worker_pb2.SteadyBounds | None = None,
    ) -> None:
        request = worker_pb2.SubmitPlanRequest(
            tick=tick,
            plan=plan,
            epoch=self._epoch,
            reason=reason,
            ticks=ticks,
            nic=nic,
            guarantees=guarantees,
            steady=steady,
        )
        self._call("a plan", self._stub.SubmitPlan, request)

    def list_flows(
        self,
        endpoints: Sequence[str] = (),
        *,
        port: int | None = None,
        protocol: int | None = None,
        subscriber: str = "",
        limit: int = 100,
    ) -> worker_pb2.ListFlowsResponse:
        request = worker_pb2.ListFlowsRequest(
            endpoints=endpoints, port=port, protocol=protocol, subscriber=subscriber, limit=limit
        )
        return self._call("the search", self._stub.ListFlows, request, slow=True)

    def end_flows(self, endpoints: Sequence[str], *, port: int | None, protocol: int | None) -> int:
        request = worker_pb2.ListFlowsRequest(endpoints=endpoints, port=port, protocol=protocol)
        return self._call("the search", self._stub.EndFlows, request, slow=True).ended

    def has_flow(self, shard: int, flow: int) -> bool:
        request = worker_pb2.ListFlowsRequest(shard=shard, id=flow, limit=1)
        return bool(self._call("the search", self._stub.ListFlows, request, slow=True).flows)

    def move(self, shard: int, core: int | None, *, flow: int | None = None) -> None:
        """Moves a shard, or pins one of its flows. No core lifts the pin."""
        request = worker_pb2.MoveRequest(shard=shard, flow=flow, core=core)
        self._call("the move", self._stub.Move, request)

    def adjust_function(self, function: str, change: Mapping[str, Any]) -> None:
        request = worker_pb2.AdjustFunctionRequest(function=function)
        request.change.update(change)
        self._call("the change", self._stub.AdjustFunction, request)

    def stop(self) -> None:
        self._call("the request to stop", self._stub.Stop, worker_pb2.StopRequest())

    def watch_telemetry(self, *, skip_steady: bool = False) -> Iterator[Telemetry]:
        """The latest tick, then each new one. It has no deadline: it lasts as long as the run."""
        self._check_listener()
        request = worker_pb2.WatchTelemetryRequest(skip_steady=skip_steady)
        with _translating("the request for telemetry"):
            yield from self._stub.WatchTelemetry(request)

    def watch_host(self) -> Iterator[HostStatus]:
        """The first has the host's map. It has no deadline."""
        self._check_listener()
        with _translating("the request for its cluster status"):
            yield from self._stub.WatchHost(worker_pb2.WatchHostRequest())

    def set_cluster_map(self, message: ClusterMap) -> None:
        self._call("a map of the cluster", self._stub.SetClusterMap, message)

    def drain(self, *, undo: bool = False) -> None:
        self._call("the request to drain", self._stub.Drain, worker_pb2.DrainRequest(undo=undo))

    def _call(
        self,
        what: str,
        method: "grpc.UnaryUnaryMultiCallable[_Request, _Response]",
        request: _Request,
        *,
        slow: bool = False,
    ) -> _Response:
        self._check_listener()
        with _translating(what):
            return method(request, timeout=max(self._deadline_s, slow * _LONG_DEADLINE_S))

    def _check_listener(self) -> None:
        """Before every call, since gRPC connects again by itself."""
        if self._has_tls:
            return
        address = self.address
        try:
            users = listening_users(address)
            strangers = [each for each in users or () if not is_trusted(each, address, self._user)]
        except PermissionError:
            raise AccessError(_shut_out_of(address)) from None
        except OSError as error:
            raise WorkerError(f"cannot tell who listens at {address}: {error}") from None
        if strangers:
            name = user_name(strangers[0])
            raise AccessError(
                f"a process of the user {name} listens at {address}; if that is your worker, "
                f"give a configuration whose worker.user is {name}"
            )
        # A replay removes its socket's file once it is connected.
        if users == set() and not (is_unix(address) and self._was_listening):
            raise UnreachableError(
                f"lost the connection to the worker: nothing listens at {address}"
            )
        if users and is_unix(address) and not self._was_listening:
            path = address.removeprefix("unix:")
            if not os.access(path, os.W_OK, effective_ids=True):
                raise AccessError(_shut_out_of(address))
        self._was_listening = True


def _shut_out_of(address: str) -> str:
    return f"this user may not open {address}; use sudo, or join the worker's group"


def _credentials_in(folder: Path) -> grpc.ChannelCredentials:
    """A worker would end the handshake without saying why."""
    identity = Identity.read(folder)
    if identity.roles() == {Role.SERVE}:
        raise AccessError(
            f"{folder} has a worker's certificate, which does not allow calls; make your own with "
            "`flowshift certificates FOLDER NAME --role control`, and give it with --tls"
        )
    return identity.for_client()


@contextmanager
def _translating(what: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise _translate(what, error) from error
    except ValueError as error:
        raise WorkerError("the connection to the worker is closed") from error


def _translate(what: str, error: grpc.RpcError) -> WorkerError:
    match error.code():
        case grpc.StatusCode.INVALID_ARGUMENT:
            return RefusedError(f"the worker refused {what}: {error.details()}")
        case grpc.StatusCode.FAILED_PRECONDITION:
            return OutOfTurnError(f"the worker cannot accept {what} now: {error.details()}")
        case grpc.StatusCode.ABORTED:
            return OvertakenError(f"the worker refused {what}: {error.details()}")
        case grpc.StatusCode.PERMISSION_DENIED:
            return AccessError(f"the worker refused {what}: {error.details()}")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return WorkerError(f"the worker did not answer {what} in time")
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return UnreachableError(f"lost the connection to the worker: {error.details()}")
        case _:
            return WorkerError(f"the worker failed to handle {what}: {error.details()}")
