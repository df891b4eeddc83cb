"""Reads an experiment's file, and works out the set-up of each point in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from flowshift.controller.config import Config, ConfigError
from flowshift.controller.config.consistency import inconsistencies
from flowshift.controller.config.document import Document, read_document
from flowshift.controller.config.explain import explain
from flowshift.controller.config.message import check_with_worker
from flowshift.controller.config.problems import KeyPath, Problem
from flowshift.controller.config.scheduling import scheduling_message
from flowshift.controller.config.scheduling_rules import scheduling_problems
from flowshift.controller.errors import InputError, suggest
from flowshift.controller.lab.schema import Definition, Setup, Sweep

PAPER = Path(__file__).parents[2] / "experiments/paper"
MOST_POINTS = 1000

_Model = TypeVar("_Model", bound=BaseModel)
#: A mapping from the file, and where it is. Later ones change earlier ones.
_Layer = tuple[KeyPath, dict[str, Any]]


@dataclass(frozen=True)
class Point:
    """One series at one value of one sweep."""

    series: str
    sweep: str
    value: str
    setup: Setup


@dataclass(frozen=True)
class Design:
    file: Path
    definition: Definition
    sweeps: Sequence[Sweep]
    points: Sequence[Point]
    #: How it differs from what its title says, for the plots.
    departures: Sequence[str]


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PAPER.glob("*.yaml"))}


def title_of(file: Path) -> str:
    return Definition.model_validate(read_document(file).data).title


def locate(name: str) -> Path:
    if found := built_in().get(name.lower()):
        return found
    if Path(name).is_file() or Path(name).suffix or "/" in name:
        return Path(name)
    raise InputError(f"unknown experiment '{name}'; {suggest(name, built_in())}")


def read_design(
    file: Path, *, small: bool = False, chains: Config | None = None, has_trace: bool = False
) -> Design:
    """`chains` take the place of the file's. A real trace leaves out the sweeps of `traffic`."""
    reader = _Reader(file, read_document(file, needs="'title', 'setup' and 'plots'"), small, chains)
    sweeps = [
        each
        for each in reader.definition.sweeps
        if not (has_trace and each.key.startswith("traffic."))
    ]
    departures = {"small size": small, "own trace": has_trace, "own chains": chains}
    listed = [name for name, applies in departures.items() if applies]
    return Design(file, reader.definition, sweeps, list(reader.points(sweeps)), listed)


class _Reader:
    def __init__(self, file: Path, document: Document, small: bool, chains: Config | None) -> None:
        self._file, self._document, self._chains = file, document, chains
        self._refuse(document.problems)
        if not isinstance(document.data, dict):
            raise ConfigError(file, [Problem("expected a mapping of keys to values")])
        layers: list[_Layer] = [((), document.data)]
        self.definition = self._validated(Definition, layers)
        self._small = self.definition.small if small else {}
        self.definition = self._validated(Definition, [*layers, (("small",), self._small)])
        self._approved: set[str] = set()

    def points(self, sweeps: Sequence[Sweep]) -> Iterator[Point]:
        series = self.definition.series or {"": None}
        places: list[tuple[Sweep | None, str]] = [(s, value) for s in sweeps for value in s.values]
        if len(series) * len(places) > MOST_POINTS:
            self._refuse([Problem(f"with the series, over {MOST_POINTS} points", ("sweeps",))])
        for sweep, value in places or [(None, "")]:
            for name, changes in series.items():
                layers: list[_Layer] = [
                    (("setup",), self.definition.setup),
                    (("series", name), changes or {}),
                ]
                if sweep:
                    place = ("sweeps", self.definition.sweeps.index(sweep))
                    layers.append((place, _nested(sweep.key.split("."), value)))
                yield Point(name, sweep.name if sweep else "", value, self._setup(layers))

    def _setup(self, layers: Sequence[_Layer]) -> Setup:
        setup = self._validated(Setup, layers)
        config = setup.config.located_in(self._file.parent)
        if self._chains:
            theirs = {"chains": self._chains.unscheduled().chains, "plugins": self._chains.plugins}
            config = config.model_copy(update=theirs).located_in(self._chains.directory)
        # Starting the worker takes time, and most points differ only in numbers.
        scheduling = scheduling_message(config, live=False)
        threads = scheduling and (scheduling, config.worker.cores)
        key = repr((config.chains, config.classes, config.plugins, threads))
        problems = [*inconsistencies(config), *scheduling_problems(config)]
        if key not in self._approved:
            problems += check_with_worker(config).objections
            self._approved.add(key)
        self._refuse([_in(layers, Problem(p.cause, ("config", *p.path))) for p in problems])
        return setup.model_copy(update={"config": config})

    def _validated(self, model: type[_Model], layers: Sequence[_Layer]) -> _Model:
        data: dict[str, Any] = {}
        for _, changes in layers:
            data = _merged(data, changes)
        try:
            return model.model_validate(data)
        except ValidationError as error:
            self._refuse([_in(layers, problem) for problem in explain(error, model)])
            raise

    def _refuse(self, problems: Sequence[Problem]) -> None:
        if problems:
            raise ConfigError(self._file, map(self._document.place, problems))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge. Anything else replaces."""
    merged = dict(base)
    for key, value in changes.items():
        both_map = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_map else value
    return merged


def _nested(keys: Sequence[str], value: str) -> dict[str, Any]:
    nested: Any = value
    for key in reversed(keys):
        nested = {key: nested}
    return dict(nested)


def _in(layers: Sequence[_Layer], problem: Problem) -> Problem:
    """The problem, in the last layer that has its key."""

    def has(data: Any) -> bool:
        for step in problem.path:
            if not isinstance(data, dict):
                return isinstance(data, list)
            if step not in data:
                return False
            data = data[step]
        return bool(problem.path)

    place = next((place for place, data in reversed(layers) if has(data)), layers[0][0])
    return Problem(problem.cause, (*place, *problem.path))
