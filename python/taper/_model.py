"""Loading a program, calling it, and turning the tools on it."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from taper import _native
from taper._arrays import Array, from_array, is_torch, to_array
from taper._compile import Compiled, Source, source_file, weights_of
from taper._errors import FileError, InvalidArgumentError, printable
from taper._files import PathLike
from taper._reports import Check, Inspection, Profile
from taper._signature import Signature, TensorInfo

_PROFILED_PASSES = 10


class _File:
    """A model's file, which the tools read again."""

    def __init__(
        self, program: PathLike, weights: PathLike | Sequence[PathLike], verify: bool
    ) -> None:
        # This keeps a temporary file alive, and finds any other after a change of folder.
        self.path = program if isinstance(program, Compiled) else Path(program).absolute()
        self.weights, self.verify = weights_of(program, weights), verify
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int] | None:
        path = Path(self.path)
        return (path.stat().st_ino, path.stat().st_mtime_ns) if os.access(path, os.R_OK) else None

    def require_unchanged(self) -> None:
        if self._identify() != self._identity:
            raise FileError(
                f"{Path(self.path)} has changed since it was loaded\n  help: load it again"
            )


class Method:
    """One method of a model. Call it as the PyTorch module was called."""

    def __init__(
        self,
        loaded: _native.Loaded,
        runner: _native.Runner,
        index: int,
        signature: Signature,
        file: _File,
    ) -> None:
        self._loaded, self._runner, self._index, self._signature = loaded, runner, index, signature
        self._file = file
        self.name: str = signature.name
        self.inputs: tuple[TensorInfo, ...] = signature.inputs
        self.outputs: tuple[TensorInfo, ...] = signature.outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives torch tensors if any input is one, else NumPy arrays."""
        leaves = self._signature.flatten(args, kwargs)
        inputs = self._signature.arrays(leaves)
        self._signature.require_writable(leaves, inputs)
        return self._signature.finish(leaves, self._runner.run(self._index, inputs))

    def run(self, *inputs: Any) -> list[Any]:
        """Takes `inputs` and gives `outputs`, flat. It writes to no input."""
        if len(inputs) != len(self.inputs):
            raise InvalidArgumentError(
                f"got {len(inputs)} inputs, but '{self.name}' takes {len(self.inputs)}"
            )
        outputs = self._runner.run(self._index, self._signature.arrays(inputs))
        as_torch = any(map(is_torch, inputs))
        return [from_array(output, as_torch) for output in outputs]

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Times this call, node by node. The state stays as it is."""
        inputs = self._signature.arrays(self._signature.flatten(args, kwargs))
        self._file.require_unchanged()
        return Profile(*self._runner.profile(self._index, inputs, _PROFILED_PASSES))

    def check(
        self,
        args: Any = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        against: "Source | None" = None,
        expect: Any = None,
        tolerance: float | None = None,
        only_given: bool = False,
    ) -> Check:
        """As `taper check`, on the call with `args` and `kwargs`. `expect` is that call's result.

        A model that `compile` made is held against its source, unless `against` names another.
        """
        if not isinstance(kwargs, Mapping | None):
            raise InvalidArgumentError("check takes the arguments as one tuple: check((x, y))")
        inputs = expected = None
        if args is not None or kwargs is not None:
            if not isinstance(args, tuple | list):
                args = () if args is None else (args,)
            inputs = self._signature.arrays(self._signature.flatten(args, kwargs or {}))
        if expect is not None:
            if inputs is None:
                raise InvalidArgumentError("expect needs the inputs too")
            expected = self._signature.flatten_result(expect)
        if tolerance is not None and not 0 < tolerance < 1:
            raise InvalidArgumentError("the tolerance must be above 0 and below 1")
        self._file.require_unchanged()
        if against is None and isinstance(compiled := self._file.path, Compiled):
            against = compiled.sources.get(self.name, compiled.sources.get(""))
        with tempfile.TemporaryDirectory(prefix="taper-") as folder:
            source = None if against is None else source_file(against, Path(folder, "source.pt2"))
            found = _native.check(
                self._loaded, self._index, inputs, expected, source, tolerance, only_given
            )
        return Check(*found)

    def __repr__(self) -> str:
        names = ", ".join(info.name for info in self.inputs)
        return printable(f"<taper.Method {self.name}({names})>")


class Model:
    """A program on one device, with its state. `load` makes one.

    Calling it calls `forward`, or its only method. The others are its attributes and its items.
    Threads may share it, and then take turns. A forked child may go on using it.
    """

    def __init__(self, loaded: _native.Loaded, file: _File) -> None:
        self._loaded, self._file = loaded, file
        self._runner = _native.Runner(loaded)
        self._methods = [
            Method(loaded, self._runner, index, Signature(method), file)
            for index, method in enumerate(loaded.methods())
        ]
        self.methods: dict[str, Method] = {method.name: method for method in self._methods}
        self.device: str = self._runner.device()
        self.threads: int = self._runner.threads()

    def __getitem__(self, name: str) -> Method:
        return self._methods[self._loaded.find_method(name)]

    def __getattr__(self, name: str) -> Method:
        methods: dict[str, Method] = self.__dict__.get("methods", {})
        if name not in methods:
            raise AttributeError(
                printable(f"there is no method '{name}'; the program has: {', '.join(methods)}")
            )
        return methods[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.methods]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self[""](*args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """As `Method.profile`."""
        return self[""].profile(*args, **kwargs)

    def check(
        self, args: Any = None, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> Check:
        """As `Method.check`."""
        return self[""].check(args, kwargs, **options)

    def inspect(self, *runs: Profile | PathLike) -> Inspection:
        """As `taper.inspect`."""
        file = self._file
        file.require_unchanged()
        return inspect(file.path, *runs, weights=file.weights, verify=file.verify)

    def reset(self) -> None:
        """Gives the state its initial values again."""
        self._runner.reset()

    def snapshot(self) -> dict[str, Array]:
        """A copy of the buffers that the model mutates. One of bfloat16 is its bits, as uint16."""
        return self._runner.snapshot()

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Takes a snapshot of any model from this program. If that fails, nothing has changed."""
        self._runner.restore({name: _as_state(name, value) for name, value in snapshot.items()})

    def seed(self, seed: int) -> None:
        """Makes the model's random numbers from here on follow from the seed."""
        if not 0 <= seed < 2**64:
            raise InvalidArgumentError(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
        self._runner.seed(seed)

    def cancel(self) -> None:
        """From another thread: makes the call in progress, if any, raise `CancelledError`."""
        self._runner.cancel()

    def __repr__(self) -> str:
        return printable(f"<taper.Model on {self.device}: {', '.join(self.methods)}>")


def _as_state(name: str, value: Any) -> Array:
    is_bits = isinstance(value, np.ndarray) and value.dtype == np.uint16
    return value if is_bits else to_array(value, "", f"the snapshot's '{name}'")


def load(
    program: PathLike,
    *,
    device: str | None = None,
    threads: int | None = None,
    precision: Literal["fp32", "fp16"] = "fp32",
    weights: PathLike | Sequence[PathLike] = (),
    verify: bool = True,
    loop_limit: int | None = None,
    seed: int | None = None,
) -> Model:
    """Loads a `.pte`, a `.bpte`, a `.pt2` or what `compile` gave, with the flags of `taper run`."""
    if precision not in ("fp32", "fp16"):
        raise InvalidArgumentError(f"the precision is {precision!r}, not 'fp32' or 'fp16'")
    file = _File(program, weights, verify)
    options = device or "", threads or 0, precision, verify, loop_limit
    model = Model(_native.Loaded(file.path, file.weights, *options), file)
    if seed is not None:
        model.seed(seed)
    return model


def inspect(
    program: PathLike,
    *runs: Profile | PathLike,
    weights: PathLike | Sequence[PathLike] = (),
    verify: bool = True,
) -> Inspection:
    """Lists a file, even one that cannot be run. `runs` are profiles, or the paths of ETDumps."""
    with tempfile.TemporaryDirectory(prefix="taper-") as folder:
        dumps = []
        for k, run in enumerate(runs):
            dumps.append(Path(folder, f"run{k}.etdump") if isinstance(run, Profile) else Path(run))
            if isinstance(run, Profile):
                dumps[-1].write_bytes(run.etdump)
        return Inspection(*_native.inspect(program, weights_of(program, weights), dumps, verify))
