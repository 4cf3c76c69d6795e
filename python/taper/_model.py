"""Loading a program, calling it, and turning the tools on it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from taper import _native
from taper._arrays import BITS, Array, adopt, from_array, is_torch, to_array, to_output_buffer
from taper._compile import Compiled, Source, source_file, weights_of
from taper._errors import InvalidArgumentError, printable
from taper._files import PathLike, TemporaryFolder, unmentioned
from taper._generate import GenerateOptions, Generation, Generators, Prompt
from taper._inputs import has_torch
from taper._loaded import File, Loaded, Options
from taper._operators import Kernel
from taper._reports import Check, Inspection, Profile
from taper._signature import Signature, TensorInfo

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PROFILED_CALLS = 10


class Method:
    """One method of a model. Call it as the PyTorch module was called."""

    def __init__(self, loaded: Loaded, index: int) -> None:
        self._loaded, self._runner, self._index = loaded, loaded.runner, index
        self._signature = Signature(loaded.methods[index])
        self.name: str = self._signature.name
        self.inputs: tuple[TensorInfo, ...] = self._signature.inputs
        self.outputs: tuple[TensorInfo, ...] = self._signature.outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Method, (self._loaded, self._index)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives torch tensors if any input is one, else NumPy arrays."""
        leaves = self._signature.flatten(args, kwargs)
        inputs = self._signature.arrays(leaves)
        self._signature.require_writable(leaves, inputs)
        return self._signature.finish(leaves, self._runner.run(self._index, inputs, ()))

    def run(self, *inputs: Any, out: Sequence[Any] = ()) -> list[Any]:
        """Takes `inputs` and gives `outputs`, flat. It writes to no input.

        `out` has a buffer, or None, for each of the first outputs. A buffer is contiguous, of the
        output's dtype and at least as large, and the output is then a view of its start.
        """
        if len(inputs) != len(self.inputs):
            raise InvalidArgumentError(
                f"got {len(inputs)} inputs, but '{self.name}' takes {len(self.inputs)}"
            )
        if not isinstance(out, tuple | list):
            out = [out]
        buffers = [
            None if buffer is None else to_output_buffer(buffer, f"out[{k}]")
            for k, buffer in enumerate(out)
        ]
        outputs = self._runner.run(self._index, self._signature.arrays(inputs), buffers)
        as_torch = has_torch(inputs)
        return [
            _start_of(out[k], output) if isinstance(output, list) else from_array(output, as_torch)
            for k, output in enumerate(outputs)
        ]

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Times this call, node by node. The state stays as it is."""
        inputs = self._signature.arrays(self._signature.flatten(args, kwargs))
        path = self._loaded.on_disk().path
        return Profile(*self._runner.profile(self._index, inputs, _PROFILED_CALLS, path))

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

        A model that `compile` made is compared with its source, unless `against` names another.
        """
        if not isinstance(kwargs, Mapping | None):
            raise InvalidArgumentError("check takes the arguments as one tuple: check((x, y))")
        inputs = expected = None
        if args is not None or kwargs is not None:
            args = () if args is None else self._signature.as_arguments(args)
            inputs = self._signature.arrays(self._signature.flatten(args, kwargs or {}))
        if expect is not None:
            if inputs is None:
                raise InvalidArgumentError("expect needs the inputs too")
            expected = self._signature.flatten_result(expect)
        if tolerance is not None and not 0 < tolerance < 1:
            raise InvalidArgumentError("the tolerance must be above 0 and below 1")
        path = self._loaded.on_disk().path
        if against is None and isinstance(path, Compiled):
            against = path.sources.get(self.name, path.sources.get(""))
        with TemporaryFolder() as folder, unmentioned(folder):
            source = None if against is None else source_file(against, Path(folder, "source.pt2"))
            found = _native.check(
                self._loaded.native,
                path,
                self._index,
                inputs,
                expected,
                source,
                tolerance,
                only_given,
            )
        return Check(*found)

    def __repr__(self) -> str:
        names = ", ".join(info.name for info in self.inputs)
        return printable(f"<taper.Method {self.name}({names})>")


class Model:
    """A program on one device, with its state. `load` makes one.

    Calling it calls `forward`, or its only method. The others are its attributes and its items.
    Threads may share it. On the CPU they run at once, unless it has state or random numbers.
    A forked child may go on using it, and it pickles whole, with its state.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._runner = loaded, loaded.runner
        self._methods = [Method(loaded, index) for index in range(len(loaded.methods))]
        self.methods: dict[str, Method] = {method.name: method for method in self._methods}
        self.device: str = self._runner.device()
        self.threads: int = self._runner.threads()
        self._generators = Generators(loaded)
        if "generate" in self.methods:  # The program's own method of that name comes first.
            vars(self)["generate"] = self.methods["generate"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._loaded,)

    def __getitem__(self, name: str) -> Method:
        return self._methods[self._loaded.native.find_method(name)]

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

    def generate(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        raw: bool = False,
        variables: Mapping[str, Any] | None = None,
        tokenizer: PathLike | None = None,
        **options: "Unpack[GenerateOptions]",
    ) -> Generation:
        """Answers a text, a list of messages or an array of audio, as `taper generate` does.

        `variables` go to the chat template. The cache is kept for the next call, apart from the
        state that the model's methods see.
        """
        return self._generators.start(prompt, system, raw, variables or {}, tokenizer, options)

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
        file = self._loaded.on_disk()
        return inspect(file.path, *runs, weights=file.weights, verify=self._loaded.options.verify)

    def file(self, name: str) -> bytes | None:
        """The contents that `compile` was given under this name in `files`."""
        return self._loaded.native.file(name)

    def reset(self) -> None:
        """Gives the state its initial values again."""
        self._runner.reset()

    def snapshot(self) -> dict[str, Array]:
        """A copy of the buffers that the model mutates.

        A complex one has a last axis of pairs. One of bfloat16, uint16, uint32 or float8 is its
        bits, as uint16, int16, int32 or uint8.
        """
        return {
            name: array.view(array.dtype.str) for name, array in self._runner.snapshot().items()
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Takes a snapshot of any model from this program. If that fails, nothing has changed."""
        self._runner.restore({name: _as_state(name, value) for name, value in snapshot.items()})

    def seed(self, seed: int) -> None:
        """Makes the model's random numbers from here on follow from the seed."""
        self._loaded.set_seed(seed)

    def cancel(self) -> None:
        """From another thread: makes the calls in progress, if any, raise `CancelledError`."""
        self._runner.cancel()
        self._generators.cancel()

    def __repr__(self) -> str:
        return printable(f"<taper.Model on {self.device}: {', '.join(self.methods)}>")


def _start_of(buffer: Any, shape: list[int]) -> Any:
    buffer = adopt(buffer, "a buffer")
    if list(buffer.shape) == shape:
        return buffer
    flat = (buffer if is_torch(buffer) else np.asarray(buffer)).reshape(-1)
    return flat[: math.prod(shape)].reshape(shape)


def _as_state(name: str, value: Any) -> Array:
    is_bits = isinstance(value, np.ndarray) and value.dtype == np.uint16
    return (
        value.view(BITS["bfloat16"]) if is_bits else to_array(value, "", f"the snapshot's '{name}'")
    )


def load(
    program: File,
    *,
    device: str | None = None,
    threads: int | None = None,
    precision: Literal["fp32", "fp16"] = "fp32",
    weights: File | Sequence[File] = (),
    verify: bool = True,
    loop_limit: int | None = None,
    seed: int | None = None,
    operators: Mapping[str, Kernel] | None = None,
) -> Model:
    """Loads a `.pte`, a `.bpte`, a `.pt2` or what `compile` gave, with the flags of `taper run`.

    A file is a path, or its bytes, which are not copied and must stay as they are. `operators` has
    a kernel for each custom operator, by name, which takes and gives NumPy arrays.
    """
    if precision not in ("fp32", "fp16"):
        raise InvalidArgumentError(f"the precision is {precision!r}, not 'fp32' or 'fp16'")
    kernels = dict(operators or {})
    for name, kernel in kernels.items():
        if not callable(kernel):
            raise TypeError(f"the kernel of {name} is a {type(kernel).__name__}, and not callable")
    options = Options(device or "", threads or 0, precision, verify, loop_limit, tuple(kernels))
    loaded = Loaded(program, weights, options)
    loaded.kernels.update(kernels)
    model = Model(loaded)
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
    with TemporaryFolder() as folder:
        dumps = []
        for k, run in enumerate(runs):
            dumps.append(Path(folder, f"run{k}.etdump") if isinstance(run, Profile) else Path(run))
            if isinstance(run, Profile):
                dumps[-1].write_bytes(run.etdump)
        return Inspection(*_native.inspect(program, weights_of(program, weights), dumps, verify))
