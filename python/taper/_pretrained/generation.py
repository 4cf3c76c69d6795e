"""What a generator reads from a program: ExecuTorch's constant methods, and the files."""

import json
from collections.abc import Sequence
from typing import Any

from taper._compile import Constant
from taper._pretrained.checkpoint import Checkpoint
from taper._pretrained.decoder import Decoder


def _token_ids(checkpoint: Checkpoint, name: str) -> list[int]:
    """The generation config and the tokenizer may each name none, one or several."""
    ids: list[int] = []
    for source in (checkpoint.model.generation_config, checkpoint.tokenizer):
        named = getattr(source, name, None)
        ids += [] if named is None else [named] if isinstance(named, int) else named
    return [each for each in dict.fromkeys(ids) if 0 <= each < checkpoint.config.vocab_size]


def constants(checkpoint: Checkpoint, decoder: Decoder) -> dict[str, Constant | Sequence[Constant]]:
    if_any = {
        "get_sample_rate": [checkpoint.extractor.sampling_rate] if checkpoint.extractor else [],
        "get_bos_id": _token_ids(checkpoint, "bos_token_id")[:1],
        "get_eos_ids": _token_ids(checkpoint, "eos_token_id"),
    }
    return {
        "get_max_seq_len": decoder.longest_chunk,
        "get_max_context_len": decoder.cache.length,
        "get_vocab_size": checkpoint.config.vocab_size,
        "use_kv_cache": True,
        "enable_dynamic_shape": decoder.longest_chunk > 1,
        "use_sdpa_with_kv_cache": False,
        "can_rewind": decoder.cache.can_rewind,
        **{name: values for name, values in if_any.items() if values},
    }


def _tokenizer_config(tokenizer: Any) -> dict[str, Any]:
    config = dict(tokenizer.special_tokens_map)
    template = tokenizer.chat_template
    if template := template.get("default") if isinstance(template, dict) else template:
        config["chat_template"] = template
    return config


def files(checkpoint: Checkpoint) -> dict[str, bytes]:
    texts = {"generation_config.json": checkpoint.model.generation_config.to_json_string()}
    if (backend := getattr(checkpoint.tokenizer, "backend_tokenizer", None)) is not None:
        backend.no_padding()
        backend.no_truncation()
        texts["tokenizer.json"] = backend.to_str()
        texts["tokenizer_config.json"] = json.dumps(_tokenizer_config(checkpoint.tokenizer))
    return {name: text.encode() for name, text in texts.items()}
