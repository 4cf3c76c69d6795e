"""The tokens that an encoder-decoder's answer must start with, and those that it may not have."""

import itertools
from typing import Any, TypeAlias

import torch
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from taper._errors import InvalidArgumentError, UnsupportedError

Prompt: TypeAlias = list[list[int]]
"""For each of the first positions, the tokens that the model may choose from."""


def _choose(kind: str, given: str, key: str, ids: dict[str, int]) -> list[int]:
    if key in ids:
        return [ids[key]]
    known = ", ".join(each.strip("<|>") for each in ids)
    raise InvalidArgumentError(
        f"the model has no {kind} '{given}'; it has: {known}"
        if ids
        else f"the model has no {kind} to choose"
    )


def make_prompt(config: Any, language: str | None, task: str | None) -> Prompt:
    """From a generation config, as `generate` does it."""
    languages, tasks = getattr(config, "lang_to_id", {}), getattr(config, "task_to_id", {})
    start = config.decoder_start_token_id
    if (start := config.bos_token_id if start is None else start) is None:
        raise UnsupportedError("the model names no decoder_start_token_id")
    choices = {0: [start]}
    if languages and tasks:
        choices |= {1: list(languages.values()), 2: [tasks["transcribe"]]}
        language = language or getattr(config, "language", None)
        task = task or getattr(config, "task", None)
    forced = [(1, config.forced_bos_token_id), *(getattr(config, "forced_decoder_ids", None) or ())]
    choices |= {position: [token] for position, token in forced if token is not None}
    if language is not None:
        code = language.lower().strip("<|>")
        choices[1] = _choose(
            "language", language, f"<|{TO_LANGUAGE_CODE.get(code, code)}|>", languages
        )
    if task is not None:
        choices[2] = _choose("task", task, task, tasks)
    prompt = [choices[position] for position in sorted(choices)]
    plain = getattr(config, "no_timestamps_token_id", None)
    return prompt if plain is None or [plain] in prompt else [*prompt, [plain]]


def start_ids(prompt: Prompt) -> list[int]:
    """As far as it leaves no choice."""
    return [tokens[0] for tokens in itertools.takewhile(lambda each: len(each) == 1, prompt)]


def banned_tokens(prompt: Prompt, config: Any, vocabulary: int) -> torch.Tensor:
    """Row k marks the tokens that cannot follow position k. The last row is for all later ones."""

    def row(tokens: list[int] | None) -> torch.Tensor:
        return torch.isin(torch.arange(vocabulary), torch.tensor(tokens or [], dtype=torch.int64))

    always = row(config.suppress_tokens)
    first = always | row(config.begin_suppress_tokens)
    return torch.stack([*(~row(tokens) for tokens in prompt[1:]), first, always])
