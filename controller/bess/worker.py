"""A worker in a bessd of its own."""

from collections.abc import Set
from contextlib import ExitStack

from flowshift.controller.bess.api import BessError
from flowshift.controller.bess.daemon import Bessd
from flowshift.controller.bess.pipeline import MAIN_MODULE, Pipeline
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.process import Scoped, SocketFolder


class BessWorker(Scoped):
    """Like `WorkerProcess`, for the length of a `with` block."""

    def __init__(self, pipeline: Pipeline, inputs: Set[int] = frozenset()) -> None:
        self._pipeline = pipeline
        self._warnings: list[str] = []
        with ExitStack() as cleanup:
            self._folder = SocketFolder()
            cleanup.callback(self._folder.remove)
            self.address = self._folder.address
            self._daemon = cleanup.enter_context(
                Bessd(self._folder.path, pipeline.pci_devices, inputs)
            )
            try:
                pipeline.lay_out(self._daemon.api, self.address)
            except BessError as error:
                raise self._daemon.cause_of_death() or error from None
            self._cleanup = cleanup.pop_all()

    def remove_socket(self) -> None:
        self._folder.remove()

    def warnings(self) -> list[str]:
        return self._warnings

    def finish(self) -> FlowshiftError | None:
        """Takes the pipeline down. The main module goes first, and sends the last packets."""
        api = self._daemon.api
        try:
            api.call("DestroyModule", name=MAIN_MODULE)
            self._warnings = list(self._pipeline.unsent(api))
            for step in ("PauseAll", "ResetModules", "ResetPorts"):
                api.call(step)
        except BessError as error:
            return self._daemon.cause_of_death() or error
        return None

    def cause_of_death(self) -> FlowshiftError | None:
        return self._daemon.cause_of_death()
