"""Paths, as callers give them, and temporary ones."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from taper import _native

PathLike: TypeAlias = str | os.PathLike[str]


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).absolute() for path in several]


class TemporaryFolder:
    """It lasts as long as this object, or its `with` block. A pickled copy only borrows it."""

    def __init__(self) -> None:
        name = tempfile.mkdtemp(prefix="taper-")
        self._owner = _native.FolderOwner(name)
        self.path = Path(name)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        del self._owner

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}
