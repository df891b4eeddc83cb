"""A client for BESS's gRPC API, built from the description that ships with the plugin."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

from flowshift.controller.errors import FlowshiftError

_PACKAGE = "bess.pb"
_SERVICE = f"{_PACKAGE}.BESSControl"
_DEADLINE_S = 60.0


class BessError(FlowshiftError):
    """bessd refused a call, or did not answer it."""

    def __init__(self, message: str, errno: int = 0) -> None:
        super().__init__(message)
        self.errno = errno


class Bess:
    """One connection to one bessd."""

    def __init__(self, address: str, description: Path) -> None:
        self._types = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(description.read_bytes()).file:
            self._types.Add(file)
        self._channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._channel.close()

    def call(self, method: str, /, **fields: object) -> Any:
        """The response to one of the service's methods, by BESS's own names."""
        signature = self._types.FindServiceByName(_SERVICE).methods_by_name[method]
        request = message_factory.GetMessageClass(signature.input_type)(**fields)
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{_SERVICE}/{method}"
        )
        try:
            answer = send(request.SerializeToString(), timeout=_DEADLINE_S)
        except grpc.RpcError as error:
            raise BessError(f"bessd did not answer {method}: {error.details()}") from error
        response: Any = message_factory.GetMessageClass(signature.output_type).FromString(answer)
        if response.error.code != 0:
            raise BessError(response.error.errmsg, response.error.code)
        return response

    def pack(self, type_name: str, fields: Mapping[str, object]) -> dict[str, object]:
        """The fields of an Any that holds such a message."""
        return {
            "type_url": f"type.googleapis.com/{_PACKAGE}.{type_name}",
            "value": self._class_of(f"{_PACKAGE}.{type_name}")(**fields).SerializeToString(),
        }

    def add_module(self, name: str, mclass: str, /, **argument: object) -> None:
        packed = self.pack(f"{mclass}Arg", argument) if argument else None
        self.call("CreateModule", name=name, mclass=mclass, arg=packed)

    def connect(self, first: str, second: str, *, ogate: int = 0, igate: int = 0) -> None:
        self.call("ConnectModules", m1=first, m2=second, ogate=ogate, igate=igate)

    def attach(self, module: str, worker: int) -> None:
        """Gives a module's task to one of BESS's workers."""
        leaf = {"leaf_module_name": module, "leaf_module_taskid": 0, "wid": worker}
        self.call("UpdateTcParent", **{"class": leaf})

    def resume(self) -> None:
        # Only this check tells modules which workers reach them, and PortOut crashes without it.
        if self.call("CheckSchedulingConstraints").fatal:
            raise BessError(
                "BESS refuses to run the pipeline, which breaks its scheduling constraints"
            )
        self.call("ResumeAll")

    def command(self, module: str, name: str) -> Any:
        """Runs a module's command that takes no argument. Returns its answer, if it has one."""
        data = self.call("ModuleCommand", name=module, cmd=name).data
        return self._class_of(data.TypeName()).FromString(data.value) if data.type_url else None

    def _class_of(self, full_name: str) -> type[Message]:
        return message_factory.GetMessageClass(self._types.FindMessageTypeByName(full_name))
