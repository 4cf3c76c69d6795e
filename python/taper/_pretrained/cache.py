"""Caches that are state of the program, behind transformers' `Cache` interface."""

from typing import Any

import torch
from transformers import cache_utils

from taper._errors import UnsupportedError

# Other text may give larger values than the probe did.
_FLOAT16_HEADROOM = 64
_KNOWN_LAYERS = (
    cache_utils.DummyLayer,
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer,
)


class DecoderCache(torch.nn.Module):
    """Keys and values for `length` positions, and the states of convolutional and recurrent layers.

    Nothing wraps, so a sliding window is a mask. `probe` is a `DynamicCache` after a call, which
    shows what each layer keeps.
    """

    def __init__(self, probe: Any, length: int, is_narrow: bool) -> None:
        super().__init__()
        self.length = length
        self.dtype = _narrow_dtype(probe) if is_narrow else torch.float32
        self.layers: Any = torch.nn.ModuleList(
            _Buffers(layer, length, self.dtype) for layer in probe.layers
        )
        if not list(self.buffers()):
            raise UnsupportedError("it keeps no cache")

    @property
    def can_rewind(self) -> bool:
        return not any(layer.conv or layer.recurrent for layer in self.layers)

    @property
    def is_recurrent(self) -> bool:
        return any(layer.recurrent for layer in self.layers)

    def at(self, positions: torch.Tensor) -> Any:
        """The cache for one call, whose tokens have these consecutive positions."""
        return cache_utils.Cache([layer.at(positions) for layer in self.layers])

    def clear(self) -> None:
        for buffer in self.buffers():
            buffer.zero_()


class CrossAttentionCache(DecoderCache):
    """The keys and values of an encoder's output, which may be shorter if it `is_padded`."""

    used: torch.Tensor | None

    def __init__(self, probe: Any, length: int, is_narrow: bool, is_padded: bool) -> None:
        super().__init__(probe, length, is_narrow)
        self.register_buffer("used", torch.zeros(1, dtype=torch.int64) if is_padded else None)

    def fill(self, cache: Any) -> None:
        for own, layer in zip(self.layers, cache.layers, strict=True):
            for buffer, new in ((own.keys, layer.keys), (own.values, layer.values)):
                if self.used is None:
                    buffer.copy_(new)
                else:
                    buffer.index_copy_(2, torch.arange(new.shape[2]), new.to(buffer.dtype))
        if self.used is not None:
            self.used.fill_(cache.get_seq_length())

    def filled(self) -> Any:
        pairs = [(layer.keys.float(), layer.values.float()) for layer in self.layers]
        return cache_utils.DynamicCache(pairs)

    def mask(self) -> torch.Tensor | None:
        return None if self.used is None else torch.arange(self.length)[None] < self.used


def _keys_and_values(layer: Any) -> dict[str, torch.Tensor]:
    """A layer that shares another's has none."""
    names = ("keys", "values")
    return {name: each for name in names if (each := getattr(layer, name, None)) is not None}


def _narrow_dtype(probe: Any) -> torch.dtype:
    tensors = [each for layer in probe.layers for each in _keys_and_values(layer).values()]
    largest = max((float(each.abs().max()) for each in tensors), default=0)
    fits = largest * _FLOAT16_HEADROOM < torch.finfo(torch.float16).max
    return torch.float16 if fits else torch.bfloat16


class _Buffers(torch.nn.Module):
    """What one layer keeps. `conv` and `recurrent` name such states, by their indices."""

    def __init__(self, probe: Any, length: int, dtype: torch.dtype) -> None:
        super().__init__()
        if type(probe) not in _KNOWN_LAYERS:
            raise UnsupportedError(f"taper has no cache like its {type(probe).__name__}")
        self.length = length
        for name, each in _keys_and_values(probe).items():
            shape = (1, each.shape[1], length, each.shape[3])
            self.register_buffer(name, torch.zeros(shape, dtype=dtype))
        self.conv = self._add_states("conv", getattr(probe, "conv_states", {}))
        self.recurrent = self._add_states("recurrent", getattr(probe, "recurrent_states", {}))

    def _add_states(self, kind: str, states: dict[int, Any]) -> dict[int, str]:
        names = {k: f"{kind}_{k}" for k, state in states.items() if state is not None}
        for k, name in names.items():
            self.register_buffer(name, torch.zeros(states[k].shape))
        return names

    def at(self, positions: torch.Tensor) -> Any:
        if not (self.conv or self.recurrent):
            return _AttentionLayer(self, positions)
        return (_HybridLayer if hasattr(self, "keys") else _StateLayer)(self, positions)


class _AttentionLayer(cache_utils.CacheLayerMixin):  # type: ignore[misc]
    is_compileable = True

    def __init__(self, buffers: Any, positions: torch.Tensor) -> None:
        cache_utils.CacheLayerMixin.__init__(self)
        self.is_initialized = True
        self._buffers, self._positions, self._filled = buffers, positions, positions[0]

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        pass

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys = self._write(self._buffers.keys, key_states)
        self.values = self._write(self._buffers.values, value_states)
        self._filled = self._filled + key_states.shape[2]
        return self.keys, self.values

    def _write(self, buffer: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        return buffer.index_copy_(2, self._positions, new.to(buffer.dtype)).float()

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_max_length(), 0

    def get_seq_length(self) -> torch.Tensor:
        return self._filled

    def get_max_length(self) -> int:
        return int(self._buffers.length)


class _StateLayer(cache_utils.LinearAttentionLayer):  # type: ignore[misc]
    """A text starts from zeros, and a runner says that one starts only by position 0."""

    def __init__(self, buffers: Any, positions: torch.Tensor) -> None:
        count = 1 + max(buffers.conv | buffers.recurrent)
        cache_utils.LinearAttentionLayer.__init__(self, number_of_states=count)
        self.cumulative_length_linear = positions[0].clone()
        for k, name in buffers.conv.items():
            self.conv_states[k] = getattr(buffers, name).masked_fill_(positions[0] == 0, 0)
            self.conv_kernel_size[k] = self.conv_states[k].shape[-1]
            self.is_conv_states_initialized[k] = self.has_previous_state[k] = True
        for k, name in buffers.recurrent.items():
            self.recurrent_states[k] = getattr(buffers, name).masked_fill_(positions[0] == 0, 0)
            self.is_recurrent_states_initialized[k] = self.has_previous_state[k] = True


class _HybridLayer(_AttentionLayer, _StateLayer):
    def __init__(self, buffers: Any, positions: torch.Tensor) -> None:
        _AttentionLayer.__init__(self, buffers, positions)
        _StateLayer.__init__(self, buffers, positions)
