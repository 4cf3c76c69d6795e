"""A loaded program and its sessions, which a model and its methods share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from taper import _native
from taper._arrays import Array, as_buffer
from taper._compile import Compiled, weights_of
from taper._errors import FileError, InvalidArgumentError
from taper._files import PathLike
from taper._operators import Kernel, adapt_kernel
from taper._sparse import SparseArray

Contents: TypeAlias = bytes | bytearray | memoryview
File: TypeAlias = PathLike | Contents


@dataclass(frozen=True)
class Options:
    device: str
    threads: int
    precision: str
    verify: bool
    loop_limit: int | None
    operator_names: tuple[str, ...]


class _OnDisk:
    """A program's files, which the tools read again."""

    def __init__(self, program: PathLike, weights: Any) -> None:
        # This keeps a temporary file alive, and finds any other after a change of folder.
        self.path = program if isinstance(program, Compiled) else Path(program).absolute()
        self.weights = weights_of(program, weights)
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int] | None:
        path = Path(self.path)
        return (path.stat().st_ino, path.stat().st_mtime_ns) if os.access(path, os.R_OK) else None

    def require_unchanged(self) -> None:
        if self._identify() != self._identity:
            raise FileError(
                f"{Path(self.path)} has changed since it was loaded\n  help: load it again"
            )


def _is_path(file: object) -> bool:
    return isinstance(file, str | os.PathLike)


def _bytes_of(file: Any) -> Array:
    """A view of the buffer, or what the path has."""
    if _is_path(file):
        try:
            return np.fromfile(file, np.uint8)
        except OSError as error:
            raise FileError(f"cannot open {os.fspath(file)}: {error.strerror}") from None
    if (buffer := as_buffer(file)) is None:
        raise TypeError(f"a {type(file).__name__} is neither a path nor the bytes of a file")
    if not buffer.c_contiguous:
        raise InvalidArgumentError("the bytes of a file must be contiguous")
    return np.frombuffer(buffer, np.uint8)


class Loaded:
    def __init__(self, program: File, weights: File | Sequence[File], options: Options) -> None:
        self.options = options
        self.seed: int | None = None
        self.kernels: dict[str, Kernel] = {}
        """By name. They come later, since in a pickle they may refer to this."""
        # The native side borrows these, so that a kernel which refers to its model is collected.
        self._adapters = {name: adapt_kernel(name, self.kernels) for name in options.operator_names}
        is_one = _is_path(weights) or as_buffer(weights) is not None
        files: list[Any] = [program, *([weights] if is_one else weights)]  # type: ignore[misc]
        self._on_disk: _OnDisk | None = None
        if all(map(_is_path, files)):
            self._on_disk = _OnDisk(files[0], files[1:])
            files = [self._on_disk.path, *self._on_disk.weights]
        else:
            files = list(map(_bytes_of, files))
        self.native = _native.Loaded(
            files[0],
            files[1:],
            options.device,
            options.threads,
            options.precision,
            options.verify,
            options.loop_limit,
            self._adapters,
        )
        self.runner = _native.Runner(self.native)
        self.methods = self.native.methods()

    def on_disk(self) -> _OnDisk:
        """The tools read files, so a program from memory is written to temporary ones."""
        if self._on_disk is None:
            temporary = Compiled(None)
            *weights, program = self.native.contents()
            temporary.path.write_bytes(program)
            for k, contents in enumerate(weights):
                temporary.weights.append(temporary.path.with_name(f"weights{k}.ptd"))
                temporary.weights[-1].write_bytes(contents)
            self._on_disk = _OnDisk(temporary, ())
        self._on_disk.require_unchanged()
        return self._on_disk

    def set_seed(self, seed: int) -> None:
        if not 0 <= seed < 2**64:
            raise InvalidArgumentError(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
        self.runner.seed(seed)
        self.seed = seed

    def __reduce__(self) -> tuple[Any, ...]:
        *weights, program = self.native.contents()
        state = {name: SparseArray.of(array) for name, array in self.runner.snapshot().items()}
        return Loaded, (program, weights, self.options), (state, self.seed, dict(self.kernels))

    def __setstate__(
        self, pickled: tuple[dict[str, SparseArray], int | None, dict[str, Kernel]]
    ) -> None:
        state, seed, kernels = pickled
        self.kernels.update(kernels)
        self.runner.restore({name: sparse.dense() for name, sparse in state.items()})
        if seed is not None:
            self.set_seed(seed)
