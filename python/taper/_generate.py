"""Generating text with a language model."""

import json
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np

from taper import _native
from taper._arrays import Array
from taper._errors import CancelledError, InvalidArgumentError
from taper._files import PathLike
from taper._inputs import refusal
from taper._loaded import Loaded

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]] | Array


class GenerateOptions(TypedDict, total=False):
    """The flags of `taper generate`. None stands for the default."""

    max_tokens: int | None
    ignore_eos: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    schema: Mapping[str, Any] | str | None


class Generation(Iterator[str]):
    """An answer, as pieces of text that are computed when they are asked for."""

    def __init__(
        self, native: _native.TextGenerator, idle: deque[_native.TextGenerator], is_json: bool
    ) -> None:
        self._native: _native.TextGenerator | None = native
        self._idle, self._is_json = idle, is_json
        self._lock = threading.RLock()
        self._tokens: list[int] = []
        self.prompt_tokens: list[int] = native.prompt_tokens()
        self.finish_reason: str | None = None
        """Once it has ended: "end", "stop", "max_tokens", "context_full" or "cancelled"."""

    @property
    def tokens(self) -> list[int]:
        """Those of the answer so far, with any end token."""
        with self._lock:
            return self._tokens if self._native is None else self._native.answer_tokens()

    def __next__(self) -> str:
        with self._lock:
            if self._native is None:
                raise StopIteration
            try:
                while (piece := self._native.next()) is not None:
                    if piece:
                        return piece
            except BaseException:
                self.close()
                raise
            self.close()
        self._check_finish()
        raise StopIteration

    def _check_finish(self) -> None:
        if self.finish_reason == "cancelled":
            raise CancelledError("the answer was cancelled")
        is_full = self.finish_reason == "context_full"
        if self._is_json and self.finish_reason != "end":
            cause = "the context is full" if is_full else f"{self.finish_reason} cut it short"
            raise InvalidArgumentError(f"the JSON is incomplete: {cause}")
        if is_full:
            warnings.warn("the answer is incomplete: the context is full", stacklevel=3)

    def cancel(self) -> None:
        """From any thread: makes the iteration raise `CancelledError`."""
        if (native := self._native) is not None:
            native.cancel()

    def close(self) -> None:
        """Ends the answer, and leaves its cache to the next one. Dropping it does the same."""
        with self._lock:
            if (native := self._native) is not None:
                self._native = None
                self._tokens = native.answer_tokens()
                self.finish_reason = native.finish_reason() or "cancelled"
                self._idle.append(native)

    def __del__(self) -> None:
        self.close()


class Generators:
    """Those of one model. Answers that overlap have one each, and the last to end is kept."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._tokenizers: dict[Path | None, tuple[_native.Tokenizer, deque[Any]]] = {}
        self._answers: list[weakref.ref[Generation]] = []

    def start(
        self,
        prompt: Prompt,
        system: str | None,
        raw: bool,
        variables: Mapping[str, Any],
        tokenizer_path: PathLike | None,
        options: GenerateOptions,
    ) -> Generation:
        native_options = _native_options(options)
        # Links stay, since in Hugging Face's cache each file is one to a folder without the others.
        path = None if tokenizer_path is None else Path(tokenizer_path).absolute()
        if path not in self._tokenizers:
            self._tokenizers[path] = _native.Tokenizer(self._loaded.native, path), deque(maxlen=1)
        tokenizer, idle = self._tokenizers[path]
        messages = _messages(prompt, system, raw, tokenizer.has_chat_template())
        try:
            native = idle.pop()
        except IndexError:
            native = self._loaded.runner.text_generator(tokenizer)
        try:
            if messages is not None:
                native.start_chat(messages, native_options, _json(dict(variables), "variables"))
            elif isinstance(prompt, str):
                native.start(_unicode(prompt, "the prompt"), native_options)
            else:
                native.start_audio(np.require(prompt, np.float32, ["C", "A"]), native_options)
        except BaseException:
            idle.append(native)
            raise
        answer = Generation(native, idle, options.get("schema") is not None)
        self._answers.append(weakref.ref(answer, self._answers.remove))
        return answer

    def cancel(self) -> None:
        for reference in self._answers.copy():
            if (answer := reference()) is not None:
                answer.cancel()


def _unicode(text: str, label: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise refusal(
            f"{label} has the lone surrogate U+{ord(text[error.start]):04X}, which is no character",
            "decode its bytes in the right encoding, or write\n"
            '    text = text.encode(errors="replace").decode()',
        ) from None
    return text


def _json(value: Any, label: str) -> str:
    return _unicode(json.dumps(value, ensure_ascii=False), label)


def _native_options(options: GenerateOptions) -> _native.TextOptions:
    native = _native.TextOptions()
    for name, given in options.items():
        if name not in GenerateOptions.__annotations__:
            raise TypeError(f"generate() got an unexpected keyword argument '{name}'")
        value = given
        if name == "stop" and isinstance(given, str):
            value = [given]
        elif name == "schema" and isinstance(given, Mapping):
            value = _json(dict(given), name)
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str):
                _unicode(text, name)
        try:
            if value is not None:
                setattr(native, name, value)
        except TypeError:
            raise InvalidArgumentError(f"{name} cannot be {given!r}") from None
    return native


def _messages(
    prompt: Prompt, system: str | None, raw: bool, has_template: bool
) -> list[str] | None:
    """Each as JSON, or None if the prompt is not for the chat template."""
    if isinstance(prompt, np.ndarray):
        if prompt.dtype.kind != "f":
            raise InvalidArgumentError(f"audio must be floats from -1 to 1, and not {prompt.dtype}")
        if system is not None:
            raise InvalidArgumentError("audio takes no system message")
        return None
    if raw and (system is not None or not isinstance(prompt, str)):
        raise InvalidArgumentError("raw=True takes a text, and no messages")
    if isinstance(prompt, str):
        if raw or (system is None and not has_template):
            return None
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, Sequence) or not all(map(_is_message, prompt)):
        raise TypeError(
            "a prompt is a text, a list of messages with 'role' and 'content', "
            "or a NumPy array of audio"
        )
    opening = [] if system is None else [{"role": "system", "content": system}]
    return [
        _json({key: value for key, value in message.items() if value is not None}, "a message")
        for message in [*opening, *prompt]
    ]


def _is_message(message: object) -> bool:
    return (
        isinstance(message, Mapping)
        and isinstance(message.get("role"), str)
        and ("content" in message or "tool_calls" in message)
    )
