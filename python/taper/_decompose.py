"""Has PyTorch replace what taper refuses in an exported program, where it can."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram

from taper._errors import UnsupportedError

Result = TypeVar("Result")

_ADVICE = "run_decompositions("
# The parts of an operator may need decomposing in turn.
_MOST_ROUNDS = 8


def _calls_in(program: ExportedProgram) -> set[Any]:
    """The targets of its nodes, and of those in its branches, loops and regions."""
    return {
        node.target
        for module in program.graph_module.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if node.op == "call_function"
    }


def _decomposed(program: Any, refusal: UnsupportedError) -> Any:
    """The program without what was refused, or itself if decomposing changes none of that.

    Other operators stay whole, since taper's rules for them are more exact than their parts.
    """
    if not isinstance(program, ExportedProgram):
        return program
    # The error for missing operators has a line for each, which starts with its name.
    listed = {line.strip().partition(" ")[0] for line in str(refusal).splitlines()[1:]}
    calls = _calls_in(program)
    missing = {op for op in calls if isinstance(op, OpOverload) and str(op) in listed}
    defaults = torch.export.default_decompositions()
    table = {op: defaults[op] for op in missing if op in defaults}
    # Even with an empty table, tracing again undoes mutation, subclasses and function transforms.
    if not (table or _ADVICE in refusal.help or any(op._schema.is_mutable for op in missing)):
        return program
    try:
        result = program.run_decompositions(table)
    except Exception:  # It fails in many ways, as on a write inside a branch.
        return program
    return program if _calls_in(result) == calls else result


def _without_advice(refusal: UnsupportedError) -> UnsupportedError:
    """The same error, for a program that decomposing did not help."""
    if _ADVICE not in refusal.help:
        return refusal
    rest = "; ".join(part for part in refusal.help.split("; ") if _ADVICE not in part)
    text = str(refusal).rpartition("\n  help: ")[0] + (f"\n  help: {rest}" if rest else "")
    return UnsupportedError(text, refusal.location, rest)


def decomposing_as_needed(
    attempt: Callable[[Sequence[Any]], Result], programs: Sequence[Any]
) -> Result:
    """Calls `attempt` until it takes the programs, of which some may be paths."""
    for _ in range(_MOST_ROUNDS):
        try:
            return attempt(programs)
        except UnsupportedError as refusal:
            simpler = [_decomposed(each, refusal) for each in programs]
            if all(new is old for new, old in zip(simpler, programs, strict=True)):
                was_tried = all(isinstance(each, ExportedProgram) for each in programs)
                raise (_without_advice(refusal) if was_tried else refusal) from None
            programs = simpler
    return attempt(programs)
