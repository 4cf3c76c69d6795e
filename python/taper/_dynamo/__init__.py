"""The backend of `torch.compile(model, backend="taper")`, which PyTorch finds by its entry point.

In `graph`, AOTAutograd makes each of Dynamo's graphs functional, and applies its writes to the
inputs. `split` takes the part that computes, `program` compiles that, and `weights` knows when to
compile again.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from taper._errors import UnsupportedError

# Those modules use PyTorch's private interfaces, which differ in older releases.
_OLDEST_TORCH = "2.15"


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`mode` and `name` mean something to Inductor alone."""
    if torch.__version__ < _OLDEST_TORCH:  # It compares as a version, and not as a text.
        raise UnsupportedError(
            f"the backend needs PyTorch {_OLDEST_TORCH} or later, and this is {torch.__version__}\n"
            "  help: upgrade it, or use taper.load(taper.compile(model, (x,)))"
        )
    from taper._dynamo.graph import Graph
    from taper._dynamo.program import Options

    return Graph(module, example_inputs, Options.of(options or {})).call
