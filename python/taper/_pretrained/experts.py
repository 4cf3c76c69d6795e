"""A mixture of experts whose shapes do not depend on the routing."""

from typing import Any

import torch
from torch.nn import functional
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

_IMPLEMENTATION = "taper"


def _is_experts(module: torch.nn.Module) -> bool:
    """Whether it has the interface that `use_experts_implementation` gives."""
    return hasattr(module, "has_gate") and hasattr(module, "down_proj")


def _project(experts: Any, name: str, chosen: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Looks the weights up as rows of one table, which is quantized as an embedding is."""
    stack = getattr(experts, name)
    stack = stack.mT if experts.is_transposed else stack
    rows = (chosen[:, None] * stack.shape[1]) + torch.arange(stack.shape[1])
    y = x @ functional.embedding(rows, stack.flatten(0, 1)).mT
    return y + getattr(experts, f"{name}_bias")[chosen, None] if experts.has_bias else y


def _forward(
    experts: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    """Runs as many experts as the tokens can have chosen, each on all tokens.

    So a step of decoding reads only its own experts, and a long prompt reads each one once.
    """
    count, tokens = experts.down_proj.shape[0], hidden_states.shape[0]
    picks = top_k_index == torch.arange(count)[:, None, None]  # [experts, tokens, k]
    chosen = picks.float().sum((1, 2)).topk(torch.sym_min(count, top_k_index.numel())).indices
    if experts.has_gate:
        y = _project(experts, "gate_up_proj", chosen, hidden_states)
        y = experts._apply_gate(y)
    else:
        y = experts.act_fn(_project(experts, "up_proj", chosen, hidden_states))
    y = _project(experts, "down_proj", chosen, y)
    if experts.has_post_expert_norm:
        y = experts._apply_post_expert_norm(y.flatten(0, 1), chosen.repeat_interleave(tokens))
        y = y.unflatten(0, (-1, tokens))
    shares = (picks * top_k_weights).sum(2)[chosen]
    return (y * shares[..., None]).sum(0)


def use_exportable_experts(model: Any) -> None:
    if any(map(_is_experts, model.modules())):
        ALL_EXPERTS_FUNCTIONS.register(_IMPLEMENTATION, _forward)
        model.set_experts_implementation(_IMPLEMENTATION)


def routers(model: torch.nn.Module) -> list[str]:
    """Patterns for the modules that choose experts. They are tiny, and rounding flips choices."""
    return [
        f"*.{path}.{name}"
        for path, block in model.named_modules()
        for experts in filter(_is_experts, block.children())
        for name, child in block.named_children()
        if hasattr(child, "weight") and child.weight.shape[0] == experts.num_experts
    ]
