"""The worker's share of the configuration: its message, and the worker's verdict on it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flowshift.controller import programs
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.scheduling import scheduling_message
from flowshift.controller.config.schema import Chain, Config, SmartNic
from flowshift.v1 import config_pb2


def to_message(config: Config, seed: int = 0, *, live: bool = False) -> config_pb2.Config:
    """Chains keep to their ports only if `live`: no other worker has those ports."""
    worker = config.worker
    ports = [port.name for port in config.ports] if live else []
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
        seed=seed,
        chains=(_chain_message(chain, ports) for chain in config.chains),
        priority_match=config.classes.priority.match,
        first_come_first_served=not config.control.in_core_priority,
        plugins=config.plugins,
        directory=os.fsencode(config.directory.absolute()),
    )


class Opinion(NamedTuple):
    objections: list[Problem]
    warnings: list[Problem]
    fused_chains: list[str]


def worker_opinion(
    config: Config,
    program: str | Path = programs.WORKER,
    other_files: Iterable[config_pb2.OtherFile] = (),
) -> Opinion:
    """Faults in functions, filters and prefixes, found by the code that will run them."""
    return opinion_in(_check(config, program, other_files))


def flow_bytes(config: Config) -> int:
    """The size of a flow's record, with its functions' state. The configuration must be valid."""
    return _check(config, programs.WORKER).flow_bytes


def _check(
    config: Config, program: str | Path, other_files: Iterable[config_pb2.OtherFile] = ()
) -> config_pb2.ConfigProblems:
    message = to_message(config)
    message.other_files.extend(other_files)
    request = message.SerializeToString()
    answer = programs.run(program, ["check"], stdin=request, shielded=True).stdout
    return config_pb2.ConfigProblems.FromString(answer)


def opinion_in(found: config_pb2.ConfigProblems) -> Opinion:
    return Opinion(_problems(found.problems), _problems(found.warnings), list(found.fused_chains))


def _problems(messages: Iterable[config_pb2.ConfigProblems.Problem]) -> list[Problem]:
    return [Problem(each.cause, tuple(map(_step, each.path))) for each in messages]


def _step(step: str) -> str | int:
    return int(step) if step.isdecimal() else step


def _nic_message(nic: SmartNic) -> config_pb2.SmartNic:
    mode = config_pb2.SmartNic.Mode.Value(f"MODE_{nic.mode.upper()}")
    return config_pb2.SmartNic(mode=mode, **nic.model_dump(exclude={"mode"}))


def _chain_message(chain: Chain, ports: Sequence[str]) -> config_pb2.Chain:
    message = config_pb2.Chain(
        name=chain.name,
        match=chain.match,
        shard_key=config_pb2.Chain.ShardKey.Value(f"SHARD_KEY_{chain.shard_key.upper()}"),
        inside=chain.inside,
        ports=map(ports.index, chain.ports) if ports else (),
        guaranteed_cores=chain.cores.guaranteed,
        max_cores=chain.cores.max or 0,
    )
    for function in chain.functions:
        message.functions.add(type=function.type).arguments.update(function.arguments)
    return message
