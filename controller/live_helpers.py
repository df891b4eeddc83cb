"""The helpers that a worker on live ports needs."""

from collections.abc import Mapping

from flowshift.controller.config.schema import Config
from flowshift.controller.namespace.helper import start_namespace_helper
from flowshift.controller.port_helper import start_port_helper


def start_helpers(config: Config, inherited: Mapping[str, int] = {}) -> dict[str, int]:
    """The socket to each, by the worker's option for it. Call it before any thread begins."""
    tap = inherited.get(f"host-tap/{config.ports[0].name}")
    sockets = {
        "helper": start_port_helper(config),
        "namespace-helper": start_namespace_helper(config, tap),
    }
    return {option: each for option, each in sockets.items() if each is not None}
