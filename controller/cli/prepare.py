"""`flowshift prepare`"""

from typing import Annotated

import typer

from flowshift.controller.cli.options import ConfigFile
from flowshift.controller.messages import printable


def prepare(
    file: ConfigFile,
    user: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Let this user open the NICs, as well as root."),
    ] = None,
) -> None:
    """Set up NICs and hugepages for DPDK.

    It binds the NICs of the file's `pci` ports to vfio-pci, which takes them away from the kernel,
    and reserves the hugepages that the worker needs. Run it as root.
    """
    from flowshift.controller import preparation
    from flowshift.controller.config.loader import load_source

    # It runs as root, so it must not load the functions or their plugins.
    for change in preparation.prepare(
        load_source(file, live=True, check_functions=False).config, user
    ):
        print(printable(change), flush=True)
