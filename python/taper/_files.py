"""Paths, as callers give them, and temporary ones."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from taper import _native
from taper._errors import InvalidFileError, UnsupportedError, printable

PathLike: TypeAlias = str | os.PathLike[str]


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).absolute() for path in several]


@contextlib.contextmanager
def unmentioned(folder: Path) -> Iterator[None]:
    """An error about a model does not begin with a file in this folder, as no user made that."""
    try:
        yield
    except (InvalidFileError, UnsupportedError) as error:
        error.args = (re.sub(rf"^{re.escape(printable(str(folder)))}/[\w.]+: ", "", str(error)),)
        raise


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
