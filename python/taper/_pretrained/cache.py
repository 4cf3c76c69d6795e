"""A KV cache that is state of the program, behind transformers' `Cache` interface."""

from typing import Any

import torch
from transformers import cache_utils

from taper._errors import UnsupportedError

# Other text may give larger values than the probe did.
_FLOAT16_HEADROOM = 64
_ATTENTION_LAYERS = (
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.DummyLayer,
)


class KVCache(torch.nn.Module):
    """Keys and values for `length` positions, so that nothing wraps: a sliding window is a mask.

    `probe` is a `DynamicCache` after a call, which shows what each layer keeps.
    """

    def __init__(self, probe: Any, length: int, is_narrow: bool) -> None:
        super().__init__()
        for layer in probe.layers:
            if type(layer) not in _ATTENTION_LAYERS:
                raise UnsupportedError(f"it keeps a {type(layer).__name__}, which is no KV cache")
        seen = {
            f"{part}_{k}": getattr(layer, part)
            for k, layer in enumerate(probe.layers)
            for part in ("keys", "values")
            if getattr(layer, part) is not None
        }
        if not seen:
            raise UnsupportedError("it keeps no KV cache")
        self.length, self.layer_count = length, len(probe.layers)
        self.dtype = _narrow_dtype(list(seen.values())) if is_narrow else torch.float32
        for name, each in seen.items():
            shape = (1, each.shape[1], length, each.shape[3])
            self.register_buffer(name, torch.zeros(shape, dtype=self.dtype))

    def at(self, positions: torch.Tensor) -> Any:
        """The cache for one call, whose tokens have these consecutive positions."""
        return cache_utils.Cache([_Layer(each, positions, self.length) for each in self._layers()])

    def clear(self) -> None:
        for buffer in self.buffers():
            buffer.zero_()

    def _layers(self) -> list[tuple[Any, Any]]:
        """A layer that shares another's keys and values has none."""
        return [
            (getattr(self, f"keys_{k}", None), getattr(self, f"values_{k}", None))
            for k in range(self.layer_count)
        ]


class CrossAttentionCache(KVCache):
    """The keys and values of an encoder's output, which may be shorter if it `is_padded`."""

    used: torch.Tensor | None

    def __init__(self, probe: Any, length: int, is_narrow: bool, is_padded: bool) -> None:
        super().__init__(probe, length, is_narrow)
        self.register_buffer("used", torch.zeros(1, dtype=torch.int64) if is_padded else None)

    def fill(self, cache: Any) -> None:
        for buffers, layer in zip(self._layers(), cache.layers, strict=True):
            for buffer, new in zip(buffers, (layer.keys, layer.values), strict=True):
                if self.used is None:
                    buffer.copy_(new)
                else:
                    buffer.index_copy_(2, torch.arange(new.shape[2]), new.to(buffer.dtype))
        if self.used is not None:
            self.used.fill_(cache.get_seq_length())

    def filled(self) -> Any:
        pairs = [(keys.float(), values.float()) for keys, values in self._layers()]
        return cache_utils.DynamicCache(pairs)

    def mask(self) -> torch.Tensor | None:
        return None if self.used is None else torch.arange(self.length)[None] < self.used


def _narrow_dtype(tensors: list[torch.Tensor]) -> torch.dtype:
    largest = max(float(each.abs().max()) for each in tensors)
    fits = largest * _FLOAT16_HEADROOM < torch.finfo(torch.float16).max
    return torch.float16 if fits else torch.bfloat16


class _Layer(cache_utils.CacheLayerMixin):  # type: ignore[misc]
    is_compileable = True

    def __init__(self, buffers: tuple[Any, Any], positions: torch.Tensor, length: int) -> None:
        super().__init__()
        self.is_initialized = True
        self._buffers, self._positions, self._length = buffers, positions, length
        self._filled = positions[0]

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        pass

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys, self.values = (
            buffer.index_copy_(2, self._positions, new.to(buffer.dtype)).float()
            for buffer, new in zip(self._buffers, (key_states, value_states), strict=True)
        )
        self._filled = self._filled + key_states.shape[2]
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._length, 0

    def get_seq_length(self) -> torch.Tensor:
        return self._filled

    def get_max_length(self) -> int:
        return self._length
