"""What `run` asks of a configuration, beyond its being valid."""

from collections.abc import Iterator

from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Config

_LIVE_TYPES = ("af_packet", "pci", "vdev")


def obstacles_to_running(config: Config) -> Iterator[Problem]:
    ports = config.ports
    if not ports:
        example = "ports: [{name: wire, type: af_packet, device: eth1}]"
        yield Problem(f"`run` needs one or two ports, as in '{example}'")
    if len(ports) > 2:
        yield Problem(f"`run` takes one or two ports, not {len(ports)}", ("ports",))
    for index, port in enumerate(ports):
        if port.type not in _LIVE_TYPES:
            cause = f"`run` cannot open {port.type} ports; use one of: {', '.join(_LIVE_TYPES)}"
            yield Problem(cause, ("ports", index, "type"))
        elif (port.type == "af_packet") != (ports[0].type == "af_packet"):
            yield Problem("af_packet cannot be paired with another type", ("ports", index, "type"))
    for index, chain in enumerate(config.chains):
        if chain.ports:
            cause = "`run` cannot give a chain its own ports; without this key it uses them all"
            yield Problem(cause, ("chains", index, "ports"))
