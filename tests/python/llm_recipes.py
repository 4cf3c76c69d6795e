"""Recipes of ExecuTorch's `export_llm`, on small models with random weights."""

import json
from dataclasses import dataclass, field

import torch
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.extension.llm.export.config.llm_config import LlmConfig
from omegaconf import OmegaConf
from quantized_cases import STEPS

VOCABULARY, CONTEXT, CHUNK, GROUP, LORA_RANK = 256, 32, 8, 32, 4
SIZES = {
    "dim": 64, "hidden_dim": 128, "n_heads": 4, "n_kv_heads": 2, "n_layers": 1,
    "vocab_size": VOCABULARY,
}  # fmt: skip


def random_checkpoint(params):
    torch.manual_seed(0)
    model = construct_transformer(ModelArgs(**params))
    return {
        name: torch.randn_like(weight) / weight.shape[-1] ** 0.5 + (weight.ndim == 1)
        for name, weight in model.named_parameters()
    }


def prequantized(checkpoint, with_lora):
    """As Meta ships them: layers in groups of 4 bits, and the vocabulary's rows in 8."""
    # The exporter takes its dtype from the first tensor.
    result = {"norm.weight": checkpoint["norm.weight"]} | checkpoint
    for name, weight in checkpoint.items():
        if weight.ndim != 2:
            continue
        module, (rows, columns) = name.removesuffix(".weight"), weight.shape
        is_layer = name.startswith("layers.")
        groups = weight.view(rows, -1, GROUP if is_layer else columns)
        scales = groups.abs().amax(-1) / (7 if is_layer else 127)
        result[name] = (groups / scales[..., None]).round().to(torch.int8).view_as(weight)
        result[f"{module}.scales"] = scales
        if is_layer and with_lora:
            for half, shape in ("A", (LORA_RANK, columns)), ("B", (rows, LORA_RANK)):
                result[f"{module}.adaptor.{half}.weight"] = torch.randn(shape).bfloat16() / 16
    return result


@dataclass
class Recipe:
    options: list  # As on its command line.
    params: dict = field(default_factory=dict)  # As in a params.json.
    # Of the largest logit. An activation that rounds the other way moves them by a step.
    tolerance: float = 1e-5

    def configure(self, folder):
        """Writes the model's files."""
        settings = [
            f"base.params={folder}/params.json",
            f"base.checkpoint={folder}/weights.pth",
            f"export.output_name={folder}/model.pte",
            f"export.max_seq_length={CHUNK if CACHE in self.options else CONTEXT}",
            f"export.max_context_length={CONTEXT}",
            f"quantization.group_size={GROUP}",
            *self.options,
        ]
        config = OmegaConf.to_object(OmegaConf.merge(LlmConfig, OmegaConf.from_dotlist(settings)))
        config.base.metadata = json.dumps({"get_eos_ids": [VOCABULARY]})  # So no answer ends.
        params = SIZES | self.params
        checkpoint = random_checkpoint(params)
        if config.base.preq_mode:
            checkpoint = prequantized(checkpoint, with_lora=config.base.use_lora)
            params |= {"quantization_args": {"group_size": GROUP}, "lora_args": {"rank": LORA_RANK}}
        (folder / "params.json").write_text(json.dumps(params))
        torch.save(checkpoint, folder / "weights.pth")
        return config


CACHE = "model.use_kv_cache=True"
SDPA = [CACHE, "model.use_sdpa_with_kv_cache=True"]
INT8_CACHE = "model.quantize_kv_cache=True"
STATIC = "model.enable_dynamic_shape=False"
XNNPACK, VULKAN = "backend.xnnpack.enabled=True", "backend.vulkan.enabled=True"
ONLY_LINEAR = "backend.xnnpack.extended_ops=False"
PREQUANTIZED = "base.preq_mode=preq_8da4w_out_8da8w"
INT4 = ["quantization.qmode=8da4w", "quantization.embedding_quantize='4,32'"]
WEIGHTS_IN_8 = ["quantization.qmode=int8", "quantization.embedding_quantize='8,0'"]
QWEN = {"use_hf_rope": True, "use_qk_norm": True, "attention_qkv_bias": True}
GATED_DELTA = {
    "n_layers": 2, "layer_types": ["linear_attention", "full_attention"], "use_q_gate": True,
    "linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2,
    "linear_num_value_heads": 4, "use_hf_rope": True,
}  # fmt: skip

# An export takes 5 to 20 seconds, so these few combine the most options.
FEW = {
    "spinquant_with_an_int8_cache": Recipe(
        [
            *SDPA,
            INT8_CACHE,
            XNNPACK,
            ONLY_LINEAR,
            PREQUANTIZED,
            "quantization.use_spin_quant=native",
        ],
        {"hidden_dim": 28 * 8},
        STEPS,
    ),
    "int8_on_a_ring_with_full_logits": Recipe(
        [
            *SDPA,
            *WEIGHTS_IN_8,
            "model.local_global_attention=[8]",
            "debug.generate_full_logits=True",
        ]
    ),
    "vulkan_8da4w": Recipe([*SDPA, VULKAN, *INT4], tolerance=STEPS),
}
ALL = FEW | {
    "xnnpack_8da4w": Recipe([*SDPA, XNNPACK, *INT4], tolerance=STEPS),
    "qat_with_lora": Recipe(
        [*SDPA, XNNPACK, PREQUANTIZED, "quantization.use_qat=True", f"base.use_lora={LORA_RANK}"],
        tolerance=STEPS,
    ),
    "pt2e_8_bits": Recipe(
        [*SDPA, ONLY_LINEAR, "quantization.pt2e_quantize=xnnpack_dynamic"], tolerance=STEPS
    ),
    "pt2e_4_bits": Recipe(
        [CACHE, STATIC, "quantization.pt2e_quantize=xnnpack_dynamic_qc4"], tolerance=STEPS
    ),
    "no_cache": Recipe(["quantization.embedding_quantize='2,32'"], QWEN),
    "no_cache_at_one_length": Recipe([STATIC, XNNPACK, "debug.generate_full_logits=True"]),
    "int8_cache_without_custom_sdpa": Recipe([CACHE, INT8_CACHE], tolerance=STEPS),
    "static_int8_cache": Recipe(
        [CACHE, STATIC, "model.static_quantize_kv_cache=True", "model.expand_rope_table=True"],
        {"n_kv_heads": 4},
        STEPS,
    ),
    "local_and_global": Recipe([CACHE, "model.local_global_attention=[8,0]"], {"n_layers": 2}),
    "attention_sink": Recipe([*SDPA, XNNPACK, "model.use_attention_sink='2,8'"]),
    "float16": Recipe([*SDPA, XNNPACK, "model.dtype_override=fp16"], tolerance=4 * 2**-10),
    "bfloat16": Recipe([*SDPA, "model.dtype_override=bf16"], tolerance=4 * 2**-7),
    "experts": Recipe([*SDPA, XNNPACK], {"moe": True, "num_experts": 4}),
    "short_convolutions": Recipe(SDPA, {"n_layers": 2, "layer_types": ["conv", "full_attention"]}),
    "gated_delta_rule": Recipe([CACHE, STATIC], GATED_DELTA),
    "vulkan": Recipe([*SDPA, VULKAN]),
    "vulkan_4w": Recipe([*SDPA, VULKAN, "quantization.qmode=4w"]),
}
