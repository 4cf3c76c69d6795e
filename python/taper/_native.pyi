from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Arrays: TypeAlias = Sequence[NDArray[Any]]

@final
class FolderOwner:
    def __init__(self, path: _Path, /) -> None: ...

class Loaded:
    def __init__(
        self,
        file: _Path | NDArray[Any],
        weights: Sequence[_Path] | _Arrays,
        device: str,
        threads: int,
        precision: str,
        verify: bool,
        loop_limit: int | None,
        kernels: Mapping[str, Callable[[list[Any], list[str]], _Arrays]],
    ) -> None: ...
    def methods(self) -> list[dict[str, Any]]: ...
    def contents(self) -> list[bytes]: ...
    def file(self, name: str, /) -> bytes | None: ...
    def find_method(self, name: str, /) -> int: ...

@final
class Runner:
    def __init__(self, loaded: Loaded, /) -> None: ...
    def seed(self, seed: int, /) -> None: ...
    def run(
        self, method: int, inputs: _Arrays, buffers: Sequence[NDArray[Any] | None], /
    ) -> list[Any]: ...
    def profile(
        self, method: int, inputs: _Arrays, repetitions: int, path: _Path, /
    ) -> tuple[str, dict[str, Any], bytes]: ...
    def reset(self) -> None: ...
    def snapshot(self) -> dict[str, NDArray[Any]]: ...
    def restore(self, state: Mapping[str, NDArray[Any]], /) -> None: ...
    def text_generator(self, tokenizer: Tokenizer, /) -> TextGenerator: ...
    def cancel(self) -> None: ...
    def device(self) -> str: ...
    def threads(self) -> int: ...

@final
class Tokenizer:
    def __init__(self, loaded: Loaded, path: _Path | None, /) -> None: ...
    def has_chat_template(self) -> bool: ...

@final
class TextOptions:
    def __init__(self) -> None: ...
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    seed: int | None
    max_tokens: int | None
    ignore_eos: bool
    stop: list[str]
    schema: str | None

@final
class TextGenerator:
    def start(self, prompt: str, options: TextOptions, /) -> None: ...
    def start_chat(
        self, messages: Sequence[str], options: TextOptions, variables: str, /
    ) -> None: ...
    def start_audio(self, samples: NDArray[Any], options: TextOptions, /) -> None: ...
    def next(self) -> str | None: ...
    def finish_reason(self) -> str | None: ...
    def prompt_tokens(self) -> list[int]: ...
    def answer_tokens(self) -> list[int]: ...
    def cancel(self) -> None: ...

def compile(
    source: _Path,
    output: _Path,
    backend: str,
    specs: Mapping[str, str],
    methods: Mapping[str, Path],
    constants: Mapping[str, Sequence[bool | int | float | str]],
    max_sizes: Mapping[str, int],
    quantize: str,
    calibrate: Sequence[_Path | _Arrays],
    max_error: float | None,
    keep: Sequence[str],
    strip: bool,
    weights: Sequence[_Path],
    weights_out: _Path | None,
    etrecord: _Path | None,
    verify: bool,
    files: Mapping[str, bytes],
    sources: Sequence[_Path],
) -> dict[str, Any]: ...
def save_text(path: _Path, text: str, sources: Sequence[_Path], /) -> None: ...
def save_copy(path: _Path, original: _Path, sources: Sequence[_Path], /) -> None: ...
def check(
    loaded: Loaded,
    path: _Path,
    method: int,
    inputs: _Arrays | None,
    expected: _Arrays | None,
    source: _Path | None,
    tolerance: float | None,
    only_given: bool,
) -> tuple[str, dict[str, Any]]: ...
def inspect(
    path: _Path, weights: Sequence[_Path], dumps: Sequence[_Path], verify: bool, /
) -> tuple[str, dict[str, Any], list[str]]: ...
def convert(array: NDArray[Any], dtype: str, /) -> NDArray[Any]: ...
def digest(address: int, size: int, /) -> int: ...
def escape_controls(text: bytes, /) -> str: ...
def devices() -> dict[str, str]:
    """The devices that can run a model on this machine, each with a description."""

def memory_limit() -> int:
    """How many bytes the tensors of all models in this process may take."""

def set_memory_limit(limit: int, /) -> None:
    """0 restores the default, which is what the machine or its container has."""

def version() -> str: ...
