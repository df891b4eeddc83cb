"""What `run` asks of a configuration beyond its being valid, and what it tells the worker."""

from collections.abc import Iterator, Mapping

from flowshift.controller.config.arena import arena_arguments
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Config, Port

RESCTRL = "/sys/fs/resctrl"


def obstacles_to_running(config: Config) -> Iterator[Problem]:
    ports = config.ports
    if not ports:
        example = "ports: [{name: wire, type: af_packet, device: eth1}]"
        yield Problem(f"`run` needs at least one port, as in '{example}'")
    if len(ports) > 2 and not config.is_routed:
        paired = {name for chain in config.chains for name in chain.ports}
        for index, port in enumerate(ports):
            if port.name not in paired:
                cause = (
                    "of more than two ports, each needs an 'address' or a chain that pairs it, "
                    f"as in 'ports: [{port.name}, {ports[index - 1].name}]'"
                )
                yield Problem(cause, ("ports", index))


def live_arguments(config: Config, helpers: Mapping[str, int]) -> Iterator[str]:
    """What the worker's `live` command needs to know before it is configured."""
    if config.worker.state:
        yield f"--state={config.directory.absolute() / config.worker.state}"
    if config.worker.cache_monitoring:
        yield f"--resctrl={RESCTRL}"
    yield from arena_arguments(config)
    for port in config.ports:
        yield from port_arguments(port)
    yield from (f"--{option}={descriptor}" for option, descriptor in helpers.items())


def port_arguments(port: Port) -> Iterator[str]:
    """The port, as the worker's `live` command takes it."""
    yield "--port"
    yield from map(str, (port.name, port.type, port.device, port.queue_size, int(port.wire_order)))
    if port.mtu:
        yield f"--mtu={port.mtu}"
