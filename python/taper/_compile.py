"""Compiling a file, an exported program or a module."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from taper import _native
from taper._arrays import loaded_torch
from taper._errors import InvalidArgumentError
from taper._files import PathLike, TemporaryFolder, as_paths, unmentioned
from taper._samples import Samples

if TYPE_CHECKING:
    import torch

Source: TypeAlias = "PathLike | torch.export.ExportedProgram"
Constant: TypeAlias = bool | int | float | str


class Compiled:
    """A program, in a temporary file unless `compile` was given an output. It serves as a path."""

    def __init__(self, output: PathLike | None) -> None:
        self._folder = TemporaryFolder()
        self.path = self._folder.path / "model.pte" if output is None else Path(output).absolute()
        self.sources: dict[str, Path] = {}
        """The file that each method came from, with "" for the main one."""
        self.weights: list[Path] = []
        self._inputs: list[Compiled] = []
        self._protected: list[Path] = []  # What it was made from, and what was written beside it.
        self.report: dict[str, Any] = {}
        """What `taper compile --json` says of the program."""

    def save(self, path: PathLike) -> None:
        """It never replaces a source. On failure, whatever was at `path` is untouched."""
        _native.save_copy(path, self.path, self._protected)

    def __fspath__(self) -> str:
        return str(self.path)

    def __bytes__(self) -> bytes:
        return self.path.read_bytes()

    def __repr__(self) -> str:
        return f"<taper.Compiled: {self.report.get('file_bytes')} bytes in {self.path}>"


def _is_exported(source: object) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(source, torch.export.ExportedProgram)


def source_file(source: Source, spare_path: Path) -> Path:
    """An exported program is saved at `spare_path`."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if not _is_exported(source):
        raise InvalidArgumentError(f"a {type(source).__name__} is no path or ExportedProgram")
    from taper._notes import save  # It imports torch.

    save(source, spare_path)
    return spare_path


def weights_of(program: object, given: PathLike | Sequence[PathLike]) -> list[Path]:
    return as_paths(given) or (program.weights if isinstance(program, Compiled) else [])


def _as_constants(value: Any) -> list[Constant]:
    items = value if isinstance(value, tuple | list | np.ndarray) else [value]
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _export(module: Any, args: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any) -> Any:
    if args is None and kwargs is None:
        raise InvalidArgumentError("a module needs example inputs: taper.compile(module, (x,))")
    if any(part.training for part in module.modules() if _trains_differently(part)):
        warnings.warn("the module is in training mode; call its eval() first", stacklevel=3)
    from taper._examples import export  # It imports torch.

    program = export(module, args, kwargs, dynamic_shapes)
    if program.range_constraints:
        from taper._small_sizes import refuse_untraced_sizes  # It imports torch.

        refuse_untraced_sizes(module, program)
    return program


def _trains_differently(module: Any) -> bool:
    layers = loaded_torch().nn.modules
    return isinstance(module, layers.batchnorm._BatchNorm | layers.dropout._DropoutNd)


def compile(
    model: "Source | torch.nn.Module",
    args: "Sequence[Any] | Mapping[str, Any] | torch.Tensor | None" = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    output: PathLike | None = None,
    backend: Literal["portable", "xnnpack", "vulkan", "openvino"] = "portable",
    specs: Mapping[str, Constant] | None = None,
    methods: "Mapping[str, Source] | None" = None,
    constants: Mapping[str, Constant | Sequence[Constant]] | None = None,
    files: Mapping[str, bytes] | None = None,
    max_sizes: Mapping[str, int] | None = None,
    quantize: Literal["int8", "int4"] | None = None,
    calibrate: PathLike | Iterable[Any] | None = None,
    max_error: float | None = None,
    keep: str | Sequence[str] = (),
    strip: bool = False,
    weights: PathLike | Sequence[PathLike] = (),
    weights_out: PathLike | None = None,
    etrecord: PathLike | None = None,
    verify: bool = True,
) -> Compiled:
    """Compiles a `.pt2` or `.pte` file, an `ExportedProgram`, or a module.

    A module is exported with `args`, `kwargs` and `dynamic_shapes`, as by `torch.export.export`.
    The other options are the flags of `taper compile`. What taper refuses in a module or an
    `ExportedProgram` is first decomposed, if PyTorch can do that.

    Each item of `calibrate` is the arguments of one call, as a tuple or a mapping of keywords, or
    else the path of a `.npz` or of a folder of them, or for a language model of a text file.
    `files` are stored in the program, by name, for `Model.file`.
    """
    torch = loaded_torch()
    source: Any = model
    if torch is not None and isinstance(model, torch.nn.Module):
        source = _export(model, args, kwargs, dynamic_shapes)
    elif args is not None or kwargs is not None or dynamic_shapes is not None:
        raise InvalidArgumentError("only a module takes example inputs and dynamic shapes")

    compiled = Compiled(output)
    # Their temporary files are this one's sources.
    compiled._inputs = [
        each for each in (model, *(methods or {}).values()) if isinstance(each, Compiled)
    ]
    weight_files = weights_of(model, weights)
    samples = Samples(calibrate)

    def attempt(programs: Sequence[Source]) -> None:
        main = source_file(programs[0], compiled._folder.path / "model.pt2")
        others = {
            name: source_file(programs[1 + k], compiled._folder.path / f"method{k}.pt2")
            for k, name in enumerate(methods or {})
        }
        sources = as_paths([main, *others.values(), *weight_files])
        sources += [path for each in compiled._inputs for path in each._protected]
        compiled.report = _native.compile(
            main,
            compiled.path,
            backend,
            {
                key: str(v).lower() if isinstance(v, bool) else str(v)
                for key, v in (specs or {}).items()
            },
            others,
            {name: _as_constants(v) for name, v in (constants or {}).items()},
            dict(max_sizes or {}),
            quantize or "",
            samples.flattened(main, weight_files),
            max_error,
            [keep] if isinstance(keep, str) else list(keep),
            strip,
            weight_files,
            weights_out,
            etrecord,
            verify,
            {name: memoryview(contents).tobytes() for name, contents in (files or {}).items()},
            sources,
        )
        beside = as_paths([each for each in (weights_out, etrecord) if each])
        compiled._protected = sources + beside
        if not weight_files:
            compiled.sources = {key: path.absolute() for key, path in {"": main, **others}.items()}

    programs = [source, *(methods or {}).values()]
    if any(map(_is_exported, programs)):
        from taper._decompose import decomposing_as_needed  # It imports torch.

        with unmentioned(compiled._folder.path):
            decomposing_as_needed(attempt, programs)
    else:
        attempt(programs)
    compiled.weights = as_paths(weights_out or ())
    for warning in compiled.report["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return compiled
