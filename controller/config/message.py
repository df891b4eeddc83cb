"""Turns the configuration into the worker's protobuf message, and has the worker check it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flowshift.controller import programs
from flowshift.controller.config.address_space_keys import AddressSpace
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.routing import routes_of
from flowshift.controller.config.scheduling import scheduling_message
from flowshift.controller.config.schema import Chain, Config, Port, SmartNic, Vlan
from flowshift.v1 import config_pb2


def to_message(
    config: Config,
    seed: int = 0,
    *,
    live: bool = False,
    other_files: Iterable[config_pb2.OtherFile] = (),
) -> config_pb2.Config:
    """Only a `live` worker opens the ports. For any other they are `replayed_ports`."""
    message = _message(config, config.ports if live else (), other_files, live=live)
    message.seed = seed
    return message


def _message(
    config: Config,
    ports: Sequence[Port],
    other_files: Iterable[config_pb2.OtherFile],
    *,
    live: bool,
) -> config_pb2.Config:
    worker, positions = config.worker, {port.name: index for index, port in enumerate(ports)}
    return config_pb2.Config(
        cores=worker.cores,
        shards=worker.shards,
        max_flows=worker.max_flows,
        flow_timeout_ns=worker.flow_timeout_ns,
        ring_size=worker.ring_size,
        hold_size=worker.hold_size,
        batch=worker.batch,
        backpressure=worker.rings == "backpressure",
        reframer=config_pb2.Reframer(**worker.reframer.model_dump()) if worker.reframer else None,
        smartnic=_nic_message(config.smartnic) if config.smartnic else None,
        scheduling=scheduling_message(config, live=live),
        ports=(_port_message(port, config) for port in ports),
        replayed_ports=(_port_message(port, config) for port in config.ports if not ports),
        address_spaces=(_address_space_message(each, positions) for each in config.address_spaces),
        chains=(_chain_message(chain, positions) for chain in config.chains),
        priority_match=config.classes.priority.match,
        first_come_first_served=not config.control.in_core_priority,
        plugins=config.plugins,
        directory=os.fsencode(config.directory.absolute()),
        other_files=other_files,
        is_in_cluster=bool(config.cluster and ports),
    )


class CheckResult(NamedTuple):
    objections: list[Problem]
    warnings: list[Problem]
    fused_chains: list[str]


def check_with_worker(
    config: Config,
    program: str | Path = programs.WORKER,
    other_files: Iterable[config_pb2.OtherFile] = (),
) -> CheckResult:
    """Faults in functions, filters and prefixes, found by the code that will run them."""
    return check_result_in(_check(config, program, other_files))


def flow_bytes(config: Config) -> int:
    """The size of a flow's record, with its functions' state. The configuration must be valid."""
    return _check(config, programs.WORKER).flow_bytes


def _check(
    config: Config, program: str | Path, other_files: Iterable[config_pb2.OtherFile] = ()
) -> config_pb2.ConfigProblems:
    request = _message(config, config.ports, other_files, live=False).SerializeToString()
    answer = programs.run(program, ["check"], stdin=request, shielded=True).stdout
    return config_pb2.ConfigProblems.FromString(answer)


def check_result_in(found: config_pb2.ConfigProblems) -> CheckResult:
    return CheckResult(
        _problems(found.problems), _problems(found.warnings), list(found.fused_chains)
    )


def _problems(messages: Iterable[config_pb2.ConfigProblems.Problem]) -> list[Problem]:
    return [Problem(each.cause, tuple(map(_step, each.path))) for each in messages]


def _step(step: str) -> str | int:
    return int(step) if step.isdecimal() else step


def _nic_message(nic: SmartNic) -> config_pb2.SmartNic:
    mode = config_pb2.SmartNic.Mode.Value(f"MODE_{nic.mode.upper()}")
    return config_pb2.SmartNic(mode=mode, **nic.model_dump(exclude={"mode"}))


def _port_message(port: Port, config: Config) -> config_pb2.Port:
    sides = {"inside": config_pb2.Port.SIDE_INSIDE, "outside": config_pb2.Port.SIDE_OUTSIDE}
    side = sides.get(port.side or port.name.casefold(), config_pb2.Port.SIDE_DEFAULT)
    interfaces: dict[int, Port | Vlan] = {0: port} if config.is_routed else {}
    interfaces |= {vlan.id: vlan for vlan in port.vlans}
    return config_pb2.Port(
        name=port.name,
        side=side,
        is_routed=config.is_routed,
        accepts_any_source=not port.check_source,
        interfaces=(_interface_message(vlan, each) for vlan, each in interfaces.items()),
    )


def _interface_message(vlan: int, interface: Port | Vlan) -> config_pb2.Interface:
    return config_pb2.Interface(
        vlan=vlan,
        addresses=map(str, interface.address),
        routes=(
            config_pb2.Interface.Route(to=str(prefix), via=map(str, hops))
            for prefix, hops, _ in routes_of(interface)
        ),
        proxy_arp=map(str, interface.proxy_arp),
    )


def _positions_of(names: Iterable[str], positions: Mapping[str, int]) -> list[int]:
    return [positions[name] for name in names if name in positions]


def _address_space_message(
    space: AddressSpace, positions: Mapping[str, int]
) -> config_pb2.AddressSpace:
    return config_pb2.AddressSpace(
        vlans=space.vlans,
        ports=_positions_of(space.ports, positions),
        all_pppoe_sessions=bool(space.pppoe),
    )


def _chain_message(chain: Chain, positions: Mapping[str, int]) -> config_pb2.Chain:
    message = config_pb2.Chain(
        name=chain.name,
        match=chain.match,
        shard_key=config_pb2.Chain.ShardKey.Value(f"SHARD_KEY_{chain.shard_key.upper()}"),
        inside=chain.inside,
        ports=_positions_of(chain.ports, positions),
        guaranteed_cores=chain.cores.guaranteed,
        max_cores=chain.cores.max or 0,
    )
    for function in chain.functions:
        message.functions.add(type=function.type).arguments.update(function.arguments)
    return message
