"""Every key of an experiment's file."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from flowshift.controller.config.schema import Config, Period, Section, one_of, supported_version
from flowshift.controller.lab.metrics import METRICS
from flowshift.controller.units import parse_duration, parse_load, parse_rate

MOST_REPEATS = 1000


def _share(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *%", value) if isinstance(value, str) else None
    if not match or float(match[1]) > 100:
        raise ValueError("expected a share from 0% to 100%")
    return float(match[1]) / 100


def _load(text: str) -> str:
    parse_load(text)
    return text


def _rate(text: str) -> str:
    parse_rate(text)
    return text


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError("it names files, so it takes up to 40 letters, digits, '_', '.' and '-'")
    return name


Share = Annotated[float, BeforeValidator(_share)]
Metric = Annotated[str, one_of("metric", lambda: METRICS)]
Count = Annotated[int, Field(ge=1, le=2**32 - 1)]


class Traffic(Section):
    """Options of `flowshift trace generate`."""

    model: Annotated[str, one_of("model", lambda: ("zipf", "backbone"))] = "zipf"
    packets: Count | None = None
    flows: Count | None = None
    zipf: float | None = Field(default=None, ge=0)
    pure_zipf: bool = False
    size: Count | None = None
    mean_size: Count | None = None
    snap: Count | None = None

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        others = {"mean_size"} if self.model == "zipf" else {"zipf", "pure_zipf", "size"}
        if unused := sorted(self.model_fields_set & others):
            raise ValueError(f"the {self.model} model has no '{unused[0]}'")
        return self


class Pacing(Section):
    """Options of `flowshift replay`."""

    rate: Annotated[str, AfterValidator(_rate)] = "max"
    load: Annotated[str, AfterValidator(_load)] | None = None
    loops: Count = 1
    #: In place of `loops`, so that the length of a user's trace does not matter.
    packets: int | None = Field(default=None, ge=1)
    preload: bool = False
    fresh_flows: bool = False
    pad: bool = False
    priority_short: int = Field(default=0, ge=0)
    priority_share: Share = 0.0

    @model_validator(mode="after")
    def _one_pace(self) -> Self:
        if self.load and self.model_fields_set & {"rate", "loops", "packets"}:
            raise ValueError("'load' takes the place of 'rate', 'loops' and 'packets'")
        if self.packets and "loops" in self.model_fields_set:
            raise ValueError("'packets' takes the place of 'loops'")
        return self


class WarmUp(Section):
    """The start of a run that does not count: a time, or a share of the input."""

    duration_ns: int = 0
    share: float = Field(default=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            raise ValueError("expected a duration such as 2s, or a share such as 50%")
        return {"share": _share(value)} if "%" in value else {"duration_ns": parse_duration(value)}


class Search(Section):
    """For the highest constant rate whose loss is acceptable (RFC 2544, section 26.1)."""

    trial_ns: Period = Field(alias="trial")
    loss: Share = 0.0
    precision: Annotated[Share, Field(ge=1e-4)] = 0.01


class Setup(Section):
    """All that decides one run, but for its seed."""

    config: Config
    traffic: Traffic = Traffic()
    replay: Pacing = Pacing()
    warm_up: WarmUp = WarmUp.model_construct()
    end_ns: Period | None = Field(default=None, alias="end")
    offload: Share | None = None
    search: Search | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.offload and self.config.worker.cores < 2:
            raise ValueError("'offload' needs two cores")
        if self.search and self.replay.model_fields_set & {"rate", "load", "loops", "packets"}:
            raise ValueError("a search sets its own rate and length")
        if self.search and self.warm_up.share:
            raise ValueError("a search takes its 'warm_up' as a duration")
        return self


class Sweep(Section):
    name: Annotated[str, AfterValidator(_file_name)]
    label: str | None = None
    key: str
    values: tuple[str, ...] = Field(min_length=1, max_length=100)
    #: For the axis, where the values are not numbers.
    at: tuple[float, ...] = ()
    log: bool = False

    @model_validator(mode="after")
    def _has_distinct_places(self) -> Self:
        if len(set(self.values)) != len(self.values):
            raise ValueError("a value is listed twice")
        if self.at and len(self.at) != len(self.values):
            raise ValueError("'at' needs one number for each of 'values'")
        return self


class Plot(Section):
    """Panels above each other."""

    name: Annotated[str, AfterValidator(_file_name)]
    metrics: tuple[Metric, ...] = Field(min_length=1, max_length=8)
    over_time: bool = False


class Definition(Section):
    version: Annotated[int, AfterValidator(supported_version)] = 1
    title: str
    mode: Annotated[str, one_of("mode", lambda: ("auto", "measured", "simulated"))] = "auto"
    repeats: int = Field(default=5, ge=1, le=MOST_REPEATS)
    #: A Setup, once a series and a sweep have changed it.
    setup: dict[str, Any]
    series: dict[str, dict[str, Any] | None] = Field(default={}, max_length=20)
    baseline: str | None = None
    sweeps: tuple[Sweep, ...] = Field(default=(), max_length=10)
    plots: tuple[Plot, ...] = Field(min_length=1, max_length=20)
    #: Changes to all of the above, for a quick look.
    small: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if self.baseline is not None and self.baseline not in self.series:
            raise ValueError(f"the baseline '{self.baseline}' is not one of the series")
        for kind, names in (
            ("sweeps", [each.name for each in self.sweeps]),
            ("plots", [each.name for each in self.plots]),
        ):
            if len(set(names)) != len(names):
                raise ValueError(f"two {kind} have the same name")
        return self

    @property
    def metrics(self) -> list[str]:
        """Those that the plots show."""
        return list(dict.fromkeys(metric for plot in self.plots for metric in plot.metrics))
