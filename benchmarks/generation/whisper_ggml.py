"""Writes a Whisper checkpoint in whisper.cpp's format, for which its package has no converter."""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
import transformers
from gguf import GGMLQuantizationType as Type
from transformers.convert_slow_tokenizer import bytes_to_unicode

MAGIC = int.from_bytes(b"ggml", "big")
# The header's code for the type of most weights. Its thousands are the version of the quantization.
FILE_TYPES = {Type.F16: 1, Type.Q8_0: 7 + 1000 * gguf.GGML_QUANT_VERSION}
# From the names in transformers to OpenAI's, applied in this order.
RENAMES = {
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def header(config: transformers.PretrainedConfig, kind: Type) -> bytes:
    encoder = config.d_model, config.encoder_attention_heads, config.encoder_layers
    decoder = config.d_model, config.decoder_attention_heads, config.decoder_layers
    sizes = config.max_source_positions, *encoder, config.max_target_positions, *decoder
    return integers(MAGIC, config.vocab_size, *sizes, config.num_mel_bins, FILE_TYPES[kind])


def mel_filters(source: Path) -> bytes:
    filters = transformers.WhisperFeatureExtractor.from_pretrained(source).mel_filters.T
    return integers(*filters.shape) + bytes(filters.astype(np.float32).tobytes())


def vocabulary(source: Path) -> bytes:
    ids = json.loads((source / "vocab.json").read_text())
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = [bytes(byte_of[letter] for letter in token) for token in sorted(ids, key=ids.get)]
    return integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens)


def tensor(name: str, values: np.ndarray, kind: Type) -> bytes:
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    if values.ndim == 1 or "positional" in name:
        kind = Type.F32
    if "conv" in name:
        kind, values = (Type.F16, values) if values.ndim == 3 else (kind, values[:, None])
    description = integers(values.ndim, len(name), kind, *reversed(values.shape)) + name.encode()
    return description + bytes(gguf.quantize(values, kind).tobytes())


def write_ggml(source: Path, kind: str, file: Path) -> None:
    model = transformers.WhisperModel.from_pretrained(source, dtype="float32")
    with file.open("wb") as stream:
        stream.write(header(model.config, Type[kind]) + mel_filters(source) + vocabulary(source))
        for name, values in model.state_dict().items():
            stream.write(tensor(name, values.numpy(), Type[kind]))
