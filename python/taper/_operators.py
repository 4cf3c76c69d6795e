"""The caller's kernels for custom operators, as the native module calls them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from taper._arrays import Array, from_array, to_array
from taper._errors import InvalidArgumentError

Kernel: TypeAlias = Callable[..., Any]


def _to_numpy(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_to_numpy, argument))
    if isinstance(argument, np.ndarray):
        argument = from_array(argument, as_torch=False)
        argument.flags.writeable = False  # A write would be lost, and so must fail.
    return argument


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _leaves(item)
    elif result is not None:
        yield result


def adapt_kernel(
    name: str, kernels: Mapping[str, Kernel]
) -> Callable[[list[Any], list[str]], list[Array]]:
    """From `kernels[name](*arguments)` to a function of those and of the results' dtypes."""

    def call(arguments: list[Any], dtypes: list[str]) -> list[Array]:
        results = list(_leaves(kernels[name](*map(_to_numpy, arguments))))
        if len(results) != len(dtypes):
            raise InvalidArgumentError(
                f"the kernel of {name} gave {len(results)} results, but {len(dtypes)} are expected"
            )
        return [
            to_array(result, dtype, f"result {k} of {name}")
            for k, (result, dtype) in enumerate(zip(results, dtypes, strict=True))
        ]

    return call
