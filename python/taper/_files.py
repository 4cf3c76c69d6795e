"""Paths, and files that appear whole or not at all."""

import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from taper._errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).absolute() for path in several]


def replace_file(path: PathLike, write: Callable[[Path], object]) -> None:
    """Has `write` make a neighbour, which then takes the name. On failure nothing has changed."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise FileError(f"cannot write {os.fspath(path)}: it is not a regular file")
    temporary = target.with_name(f".taper-{secrets.token_hex(4)}.tmp")
    try:
        write(temporary)
        temporary.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror}") from error
    finally:
        if temporary.exists():
            temporary.unlink()
