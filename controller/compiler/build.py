"""Runs the compiler, and keeps what it made in a cache."""

import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from flowshift.controller import programs
from flowshift.controller.compiler.source import chains_source, engine_source
from flowshift.controller.config.message import check_with_worker
from flowshift.controller.config.schema import Config
from flowshift.controller.errors import FlowshiftError

_FLAGS = (
    *("-std=c++20", "-O3", "-DNDEBUG", "-march=native", "-w"),
    *("-fPIE", "-fvisibility=hidden", "-fstack-protector-strong"),
)
_LIBRARIES = (
    *("protobuf", "libbpf", "libdpdk", "libhs", "libmd", "libmnl", "libpcap"),
    *("libpcre2-8", "fmt", "openssl", "zlib", "libzstd", "liblzma"),
)
# pkg-config knows gRPC, but takes seconds to walk its dependencies.
_WITHOUT_PKG_CONFIG = (
    *("-lgrpc++_reflection", "-lgrpc++", "-lgrpc", "-lgpr", "-labsl_synchronization"),
    *("-lcsv", "-pthread", "-ldl"),
)
_ADVICE = "`flowshift compile` needs g++ and the packages that `make build` installs"
_LAST_LINES = 12


@dataclass(frozen=True)
class Compiled:
    program: Path
    #: The chains whose functions were compiled into one loop.
    fused: list[str]
    was_cached: bool


def compile_worker(config: Config) -> Compiled:
    """Takes it from the cache if an earlier call had the same functions, tools and processor."""
    compiler = [*shlex.split(os.environ.get("CXX") or "g++"), *_FLAGS]
    sources = {"chains": chains_source(config.chains), "engine": engine_source()}
    program = _cache() / _key(compiler, sources) / programs.WORKER
    was_cached = os.access(program, os.X_OK)
    if not was_cached:
        try:
            program.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=program.parent) as folder:
                # The rename is atomic, so two commands may build it at once.
                _build(compiler, sources, Path(folder)).replace(program)
        except OSError as error:
            raise FlowshiftError(f"cannot write to {program.parent}: {error.strerror}") from None
    return Compiled(program, check_with_worker(config, program).fused_chains, was_cached)


def _cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return home / "flowshift/workers"


def _key(compiler: list[str], sources: dict[str, str]) -> str:
    # The predefined macros name the compiler's version and this processor's features.
    macros = _run([*compiler, "-dM", "-E", "-x", "c++", os.devnull])
    versions = _run(["pkg-config", "--modversion", *_LIBRARIES])
    facts = [*compiler, *sorted(macros.splitlines()), versions, platform.machine()]
    digest = hashlib.sha256("\0".join([*facts, *sources.values()]).encode())
    for archive in _archives():
        digest.update(archive.read_bytes())
    return digest.hexdigest()[:24]


def _archives() -> list[Path]:
    return sorted(set((programs.sdk() / "lib").glob("*.a")) - {_archive("entry")})


def _archive(name: str) -> Path:
    return programs.sdk() / f"lib/libflowshift_{name}.a"


def _build(compiler: list[str], sources: dict[str, str], folder: Path) -> Path:
    includes = ["-I", str(programs.sdk() / "include")]
    includes += shlex.split(_run(["pkg-config", "--cflags", "libhs", "libpcap", "fmt"]))

    def build_object(name: str) -> Path:
        source = folder / f"{name}.cc"
        source.write_text(sources[name])
        _run([*compiler, *includes, "-c", source, "-o", source.with_suffix(".o")])
        return source.with_suffix(".o")

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(build_object, sources))
    # Our objects follow the stock functions, so that their registrations come last and prevail.
    # They precede the other archives, so that the linker takes no stock packet path from those.
    functions = _archive("functions")
    inputs: list[str | Path] = [
        "-Wl,--whole-archive",
        functions,
        "-Wl,--no-whole-archive",
        *objects,
    ]
    inputs += ["-Wl,--start-group", *(a for a in _archives() if a != functions), "-Wl,--end-group"]
    libraries = shlex.split(_run(["pkg-config", "--libs", *_LIBRARIES]))
    program = folder / programs.WORKER
    _run([*compiler, "-o", program, *inputs, "-Wl,--as-needed", *libraries, *_WITHOUT_PKG_CONFIG])
    return program


def _run(command: Sequence[str | Path]) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise FlowshiftError(f"cannot run {command[0]}: {error.strerror}; {_ADVICE}") from None
    if result.returncode != 0:
        said = result.stderr.splitlines()[-_LAST_LINES:]
        raise FlowshiftError("\n".join([f"{command[0]} failed; {_ADVICE}", *said]))
    return result.stdout
