"""`flowshift move`"""

import json
import re
from itertools import islice
from typing import Annotated

import typer

from flowshift.controller.cli.options import AsJson, whole_number
from flowshift.controller.cli.reaching import TlsFolder, WorkerAddress, WorkerFile, reach
from flowshift.controller.errors import InputError
from flowshift.controller.messages import print_warning

_MOST_TICKS = 5


def move(
    shard: Annotated[
        int | None,
        typer.Option(parser=whole_number(0, 4095), metavar="N", help="The shard to move."),
    ] = None,
    flow: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The flow to pin, by the id that `flowshift flows` shows."),
    ] = None,
    to: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(0, 63),
            metavar="CORE",
            help="The core to move it to, counted from 0.",
        ),
    ] = None,
    unpin: Annotated[
        bool,
        typer.Option(
            "--unpin", help="Remove the flow's pin, so that it runs with its shard again."
        ),
    ] = False,
    file: WorkerFile = None,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """Move a shard, or pin one flow, to another core.

    No packet is lost or reordered. If a controller leads the worker, its next plan may undo the
    move.

    Example: flowshift move --shard 3 --to 1
    """
    if (shard is None) == (flow is None) or (to is None) != unpin or (unpin and flow is None):
        raise InputError(
            "expected '--shard N --to CORE', '--flow ID --to CORE' or '--flow ID --unpin'"
        )
    shard, flow_id = (shard, None) if shard is not None else _parse(flow or "")

    with reach(file, address, tls) as worker:
        # A pin stays after its flow has ended, so --unpin does not need the flow to exist.
        if flow_id is not None and not unpin and not worker.has_flow(shard, flow_id):
            raise InputError(f"--flow: the worker has no flow {flow}; `flowshift flows` lists them")
        worker.move(shard, to, flow=flow_id)
        # The first tick may be from before the move.
        is_done = any(tick.settled for tick in islice(worker.watch_telemetry(), 1, _MOST_TICKS))
    if as_json:
        moved = {"shard": shard, "flow": flow, "core": to, "settled": is_done}
        print(json.dumps({"version": 1, **moved}, indent=2))
        return
    what = f"flow {flow}" if flow else f"shard {shard}"
    print(f"Unpinned {what}" if unpin else f"{'Pinned' if flow else 'Moved'} {what} to core {to}")
    if not is_done:
        print_warning("the worker is still moving flows")


def _parse(flow: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,4}):([0-9a-fA-F]{16})", flow)):
        raise InputError(f"--flow: expected an id such as 17:9f3a0c5e12d47b60, not '{flow}'")
    return int(match[1]), int(match[2], 16)
