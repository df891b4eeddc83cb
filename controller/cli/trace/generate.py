"""`flowshift trace generate`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller import programs
from flowshift.controller.cli.options import byte_count, naming_option, whole_number
from flowshift.controller.cli.trace import native
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import check_outputs, is_descriptor
from flowshift.controller.messages import counted, printable
from flowshift.controller.traces import expand
from flowshift.controller.units import load_argument, parse_load

#: Each model, and the options that only it has.
_MODELS = {"zipf": ("zipf", "pure-zipf", "size"), "backbone": ("mean-size", "fit")}
_ETHERNET_HEADER_BYTES = 14


def generate(
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="The pcap file to write, or a directory with --caida."),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="The traffic model: zipf (the default), with frames of one size, or "
            "backbone, which imitates an Internet backbone link.",
        ),
    ] = None,
    packets: Annotated[
        int | None,
        typer.Option(parser=whole_number(0), metavar="N", help="The total number of packets."),
    ] = None,
    flows: Annotated[
        int | None,
        typer.Option(parser=whole_number(1), metavar="N", help="The total number of flows."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(0),
            metavar="N",
            help="The random seed. The same seed gives the same trace.",
        ),
    ] = None,
    load: Annotated[
        str | None,
        typer.Option(
            metavar="STEPS",
            help="The packet rate over time, as steps of RATE:DURATION. For example: "
            "10kpps:3s,60kpps:5s",
        ),
    ] = None,
    zipf: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="EXPONENT",
            help="For the zipf model, how unequal the flows' sizes are. 0 makes them equal.",
        ),
    ] = None,
    pure_zipf: Annotated[
        bool,
        typer.Option(
            "--pure-zipf",
            help="For the zipf model, draw every packet's flow by Zipf's law, so that the lightest "
            "flows may get none. By default each flow gets at least one packet.",
        ),
    ] = False,
    size: Annotated[
        int | None,
        typer.Option(
            parser=byte_count(1),
            metavar="BYTES",
            help="For the zipf model, the size of each frame.",
        ),
    ] = None,
    mean_size: Annotated[
        int | None,
        typer.Option(
            parser=byte_count(1),
            metavar="BYTES",
            help="For the backbone model, the mean frame size.",
        ),
    ] = None,
    fit: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="TRACE",
            help="For the backbone model, imitate the traffic in this capture, directory or glob.",
        ),
    ] = None,
    snap: Annotated[
        int | None,
        typer.Option(
            parser=byte_count(_ETHERNET_HEADER_BYTES),
            metavar="BYTES",
            help="Store only this many bytes of each frame (the snap length).",
        ),
    ] = None,
    headers_only: Annotated[
        bool, typer.Option("--headers-only", help="Store only the packets' headers.")
    ] = False,
    caida: Annotated[
        bool,
        typer.Option(
            "--caida",
            help="Lay the trace out as CAIDA does, with a header-only file for each minute and "
            "direction.",
        ),
    ] = False,
) -> None:
    """Write a synthetic trace.

    Its flows go from inside hosts in 10.0.0.0/8 to addresses outside that prefix.

    Example: flowshift trace generate in.pcap --packets 2000 --flows 100
    """
    if load is not None:
        with naming_option("--load"):
            load = load_argument(parse_load(load))
    if snap is not None and (headers_only or caida):
        raise InputError(f"--snap: {'--caida' if caida else '--headers-only'} sets the length too")
    if is_descriptor(out):
        raise InputError(f"{out}: the generator cannot share this command's pipes; name a file")
    imitated = expand(fit or [])
    if not caida:
        check_outputs({"OUT": out}, imitated)

    options = {"packets": packets, "flows": flows, "seed": seed, "load": load, "snap": snap}
    of_one_model = {
        "zipf": zipf,
        "pure-zipf": pure_zipf or None,
        "size": size,
        "mean-size": mean_size,
    }
    model = _model(model, {**of_one_model, "fit": fit or None}, caida=caida)
    arguments = programs.flags({"model": model, **options, **of_one_model})
    arguments += ["--headers-only"] * headers_only + ["--caida"] * caida
    facts = native.run(["generate", *arguments, "--", str(out), *map(str, imitated)])
    contents = f"{counted(facts['packets'], 'packet')} in {counted(facts['flows'], 'flow')}"
    print(printable(f"Wrote {out}: {contents}, lasting {facts['duration_s']:.6g} s"))


def _model(name: str | None, options: Mapping[str, object], *, caida: bool) -> str:
    """The model that is named, or that the options imply. Refuses another model's options."""
    given = [option for option, value in options.items() if value is not None]
    if name is None:
        name = "backbone" if caida or set(given) & set(_MODELS["backbone"]) else "zipf"
    with naming_option("--model"):
        name = choose(name, list(_MODELS), "model")
    for option in given:
        if option not in _MODELS[name]:
            own = ", ".join(f"--{option}" for option in _MODELS[name])
            raise InputError(f"--{option}: the {name} model has no such option; it has {own}")
    return name
