"""The one validator behind every command."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from flowshift.controller.config.arena import arena_problems, arena_warnings
from flowshift.controller.config.cluster import document_for_host, host_list_problems
from flowshift.controller.config.consistency import inconsistencies, unknown_ports
from flowshift.controller.config.document import Document, Value, read_document
from flowshift.controller.config.explain import explain
from flowshift.controller.config.live import obstacles_to_running
from flowshift.controller.config.message import check_with_worker
from flowshift.controller.config.other_files import CommandFiles, other_files
from flowshift.controller.config.problems import ConfigError, Problem
from flowshift.controller.config.scheduling_rules import scheduling_problems, scheduling_warnings
from flowshift.controller.config.schema import Config
from flowshift.controller.config.subscribers import subscriber_warnings
from flowshift.controller.errors import suggest
from flowshift.v1.config_pb2 import OtherFile


@dataclass(frozen=True)
class Source:
    """A valid file, both as it is written and as settings.

    A cluster's file is one Source for each host. Where no host is named, it is the first one's.
    """

    file: Path
    document: Document
    config: Config
    #: What the run uses besides the functions' files.
    other_files: Sequence[OtherFile] = ()
    #: For a cluster's file, a Source for each host, in the file's order.
    hosts: Sequence["Source"] = ()

    def host_named(self, name: str) -> "Source":
        """Raises ValueError."""
        hosts = {str(host.config.worker.name): host for host in self.hosts}
        if name not in hosts:
            raise ValueError(f"{self.file} has no host '{name}'; {suggest(name, list(hosts))}")
        return hosts[name]

    def error(self, problems: Iterable[Problem]) -> ConfigError:
        return ConfigError(self.file, map(self.document.place, problems))


def load_config(
    file: Path, *, live: bool = False, warn: Callable[[Problem], None] | None = None
) -> Config:
    """The settings in `file`. Raises ConfigError with as many problems as one reading can find.

    With `live`, ports that `run` cannot forward between are problems too. `warn` is called with
    each warning about a valid file.
    """
    return load_source(file, live=live, warn=warn).config


def load_source(
    file: Path,
    *,
    live: bool = False,
    warn: Callable[[Problem], None] | None = None,
    check_functions: bool = True,
    cores: int | None = None,
    host: str | None = None,
    command: CommandFiles | None = None,
    document: Document | None = None,
) -> Source:
    """Like `load_config`, but also returns the file as it is written.

    Turn `check_functions` off for a running worker, which checks the functions itself and may be
    the only one that has their files. The file must suit `cores` and `host`, which will override
    its own. A `document` is used in place of the file's contents.
    """
    document = document or read_document(file)
    check = partial(_checked, file=file, live=live, cores=cores, host=host, command=command)
    config, problems = _valid_sections(document.data)
    has_cluster = isinstance(document.data, dict) and document.data.get("cluster") is not None
    if not has_cluster:
        return check(document, config, problems, warn=warn, check_functions=check_functions)
    if config and config.cluster and not problems:
        problems += host_list_problems(config, config.cluster)
    if problems or not (config and config.cluster):
        raise ConfigError(file, map(document.place, [*problems, *document.problems]))
    hosts: list[Source] = []
    for index in range(len(config.cluster.hosts)):
        own, is_first = document_for_host(document, index), index == 0
        checks_functions, own_warn = check_functions and is_first, warn if is_first else None
        hosts.append(
            check(own, *_valid_sections(own.data), warn=own_warn, check_functions=checks_functions)
        )
    return replace(hosts[0], hosts=hosts)


def source_of(document: Document, file: Path, *, live: bool, check_functions: bool) -> Source:
    """Checks text that is not on disk. `file` names it, and relative paths start there."""
    return load_source(file, live=live, check_functions=check_functions, document=document)


def _checked(
    document: Document,
    config: Config | None,
    problems: list[Problem],
    *,
    file: Path,
    live: bool,
    warn: Callable[[Problem], None] | None,
    check_functions: bool,
    cores: int | None,
    host: str | None,
    command: CommandFiles | None,
) -> Source:
    warnings: list[Problem] = []
    others: list[OtherFile] = []
    if config is not None:
        config = config.located_in(file.parent)
        others = other_files(file, config, command or CommandFiles())
        if not any(problem.path[:1] == ("ports",) for problem in problems):
            problems += unknown_ports(config)
            problems += obstacles_to_running(config) if live else ()
        problems += inconsistencies(config)
        to_run = config.overridden(cores=cores, host=host)
        problems += arena_problems(to_run)
        warnings += arena_warnings(to_run)
        if conflicts := list(scheduling_problems(to_run)):
            problems += conflicts
            # Otherwise the worker would report more errors about a mode that was not intended.
            to_run = to_run.unscheduled()
        warnings += scheduling_warnings(to_run)
        warnings += subscriber_warnings(to_run)
        if check_functions:
            # Both sides check some things, and one complaint about a key is enough.
            reported = {problem.path for problem in problems}
            worker_problems, worker_warnings, _ = check_with_worker(to_run, other_files=others)
            warnings += worker_warnings
            problems += (each for each in worker_problems if each.path not in reported)
    problems += document.problems
    if config is None or problems:
        raise ConfigError(file, map(document.place, problems))
    if warn:
        for warning in warnings:
            warn(document.place(warning))
    return Source(file, document, config, others)


def _valid_sections(data: Value) -> tuple[Config | None, list[Problem]]:
    """The top-level sections that fit the schema, and what is wrong with the others."""
    try:
        return Config.model_validate(data), []
    except ValidationError as error:
        problems = explain(error)
    if isinstance(data, dict):
        invalid = {problem.path[0] for problem in problems}
        with suppress(ValidationError):
            valid = {key: value for key, value in data.items() if key not in invalid}
            return Config.model_validate(valid), problems
    return None, problems
