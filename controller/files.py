"""Reading the text files that users give, and writing the files that they ask for."""

import gzip
import io
import json
import os
import re
import secrets
import stat
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from flowshift.controller.errors import FlowshiftError, InputError

STANDARD_INPUT = Path("-")

_GZIP_MAGIC = b"\x1f\x8b"


class UnreadableTextError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


def read_text(path: Path, max_mib: int) -> str:
    """A file's text, whether it is UTF-8 or UTF-16, gzipped or not, with any line ending."""
    limit = max_mib << 20
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if data.startswith(_GZIP_MAGIC) and len(data) <= limit:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableTextError(path, f"damaged gzip data: {error}") from error
    except OSError as error:
        raise UnreadableTextError(path, f"cannot read it: {error.strerror}") from error
    if len(data) > limit:
        raise UnreadableTextError(path, f"larger than the limit of {max_mib} MiB")

    try:
        # YAML and JSON tell encodings apart by the same rule.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableTextError(path, f"line {line} is not UTF-8 or UTF-16 text") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_descriptor(path: Path) -> bool:
    """Whether `path` names an open file of this process, and so another file in a child."""
    return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def descriptor_of(path: Path | str) -> int | None:
    """The open file that an input names: `-`, or a shell's `<(command)`."""
    if str(path) in (str(STANDARD_INPUT), "/dev/stdin"):
        return 0
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]+)", str(path))
    return int(match[1]) if match and os.path.lexists(path) else None


def descriptors_of(inputs: Iterable[Path | str]) -> set[int]:
    """What a child must inherit, to read these inputs."""
    return {number for number in map(descriptor_of, inputs) if number is not None}


def lasting_name(path: Path) -> Path:
    """An input's name that leads to the same file in any process, even if it is `-`."""
    number = descriptor_of(path)
    return path if number is None else Path(f"/proc/{os.getpid()}/fd/{number}")


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[Path]) -> None:
    """Refuses outputs, keyed by their option, that cannot be written or would destroy a file."""
    taken = {_identity(lasting_name(path)): f"the input {path}" for path in inputs}
    for option, path in outputs.items():
        try:
            if _is_stream(path):
                continue
            fault = _why_unwritable(path)
        except OSError as error:
            fault = error.strerror
        if fault:
            raise InputError(f"{option} {path}: {fault}")
        identity = _identity(path)
        if identity in taken:
            raise InputError(f"{option} {path}: this would overwrite {taken[identity]}")
        taken[identity] = f"the output of {option}"


def write_atomically(path: Path, text: str) -> None:
    """Replaces `path`, so that a reader sees the old content or the new and never a part."""
    try:
        if _is_stream(path):
            with path.open("a", encoding="utf-8") as stream:
                stream.write(text)
        else:
            _replace(_target(path), text)
    except OSError as error:
        raise FlowshiftError(f"{path}: cannot write it: {error.strerror}") from error


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".flowshift-{secrets.token_hex(8)}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if path.exists():
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    """Where `path` leads. Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    return is_descriptor(path) or path.is_char_device() or path.is_fifo()


def _identity(path: Path) -> tuple[int, int] | Path:
    """Equal for two names of one file, through symbolic and hard links."""
    try:
        status = path.stat()
    except OSError:
        return _target(path)
    return status.st_dev, status.st_ino


def _why_unwritable(path: Path) -> str | None:
    folder = _target(path).parent
    if path.is_dir():
        return "this is a directory"
    if not folder.is_dir():
        return f"the directory {folder} does not exist"
    if not os.access(folder, os.W_OK):
        return f"no permission to write in {folder}"
    if path.exists() and not os.access(path, os.W_OK):
        return "no permission to write it"
    return None
