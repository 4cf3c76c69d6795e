"""The caller's arrays, tensors and numbers as the native module takes them, and back."""

import functools
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taper import _native
from taper._errors import InvalidArgumentError

Array: TypeAlias = NDArray[Any]

_DTYPES = frozenset(
    map(np.dtype, ("?", "u1", "u2", "u4", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"))
)
# NumPy lacks these dtypes. Their bits cross as integers, whose dtype's metadata names the true one.
_TRUE_DTYPE = "taper"
BITS = {
    name: np.dtype("u2" if name == "bfloat16" else "u1", metadata={_TRUE_DTYPE: name})
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
}


def loaded_torch() -> Any:
    """PyTorch, or None unless the caller has imported it. Nothing here imports it."""
    return sys.modules.get("torch")


def is_torch(value: object) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(value, torch.Tensor)


@functools.cache
def _bits_of(torch_dtype: Any) -> "np.dtype[Any] | None":
    return BITS.get(str(torch_dtype).removeprefix("torch."))


def _from_torch(tensor: Any, label: str) -> Array:
    if not tensor.is_cpu:
        raise InvalidArgumentError(f"{label} is on {tensor.device}\n  help: pass its .cpu()")
    if (bits := _bits_of(tensor.dtype)) is not None:
        integers = tensor.resolve_neg().view(getattr(loaded_torch(), bits.name))
        return np.asarray(integers.numpy()).view(bits)
    try:
        return _from_numpy(tensor.numpy(force=True), label)
    except TypeError as error:
        raise InvalidArgumentError(f"{label} cannot be read: {error}") from None


def _from_numpy(array: Array, label: str) -> Array:
    if array.dtype in _DTYPES and array.flags.aligned:
        return array
    if array.dtype.name in BITS:  # From ml_dtypes, as JAX has it.
        return np.require(array.view(BITS[array.dtype.name]), requirements="A")
    if (native := array.dtype.newbyteorder("=")) not in _DTYPES:
        raise InvalidArgumentError(f"{label} has the dtype {array.dtype}, which no model takes")
    return array.astype(native)


def as_buffer(value: Any) -> memoryview | None:
    try:
        return memoryview(value)
    except TypeError:
        return None


def adopt(value: Any, label: str) -> Any:
    """A NumPy view of a DLPack or buffer object. What taper takes as it is stays as it is."""
    if isinstance(value, np.ndarray | np.generic | bool | int | float | complex) or is_torch(value):
        return value
    try:
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        if (buffer := as_buffer(value)) is not None:
            return np.asarray(buffer)
    except (BufferError, RuntimeError, ValueError) as error:
        raise InvalidArgumentError(f"{label} cannot be read: {error}") from None
    kind = type(value).__name__
    raise InvalidArgumentError(f"{label} is a {kind}, not an array, a tensor or a number")


def to_output_buffer(value: Any, label: str) -> Array:
    """A view of the value's own memory, which must be writable."""
    value = adopt(value, label)
    if isinstance(value, np.ndarray) or is_torch(value):
        array = to_array(value, "", label)
        address = value.data_ptr() if is_torch(value) else value.ctypes.data
        if array.flags.writeable and (array.ctypes.data == address or array.size == 0):
            return array
    raise InvalidArgumentError(f"{label} is not a writable, aligned array in native byte order")


def to_array(value: object, dtype: str, label: str) -> Array:
    """A view of the value's memory, unless that is misaligned or of the other byte order.

    `dtype` is the one expected. Only a Python number is converted to it, and float32 to a dtype
    that NumPy lacks.
    """
    if is_torch(value):
        return _from_torch(value, label)
    if isinstance(value, np.ndarray | np.generic):
        if type(value) is not np.ndarray and np.ma.is_masked(value):
            raise InvalidArgumentError(
                f"{label} has masked elements, and a model takes no mask\n"
                "  help: pass its .filled(value)"
            )
        array = _from_numpy(np.asarray(value), label)
    elif isinstance(value, bool | int | float | complex):
        array = _from_numpy(np.asarray(value), label)
        if ("complex" in dtype or ("float" in dtype and type(value) is not complex)) and type(
            value
        ) is not bool:
            array = array.astype("float32" if dtype in BITS else dtype)
        elif "int" in dtype and type(value) is int and array.astype(dtype) == value:
            array = array.astype(dtype)
    else:
        return to_array(adopt(value, label), dtype, label)
    return _native.convert(array, dtype) if dtype in BITS and array.dtype == np.float32 else array


def from_array(array: Array, as_torch: bool) -> Any:
    """It shares the array's memory, except that NumPy gets the dtypes that it lacks as float32."""
    metadata = array.dtype.metadata
    name = None if metadata is None else metadata.get(_TRUE_DTYPE)
    if as_torch:
        tensor = loaded_torch().from_numpy(array)
        return tensor if name is None else tensor.view(getattr(loaded_torch(), name))
    return array if name is None else _native.convert(array, "float32")


def overwrite(target: Any, array: Array) -> None:
    if is_torch(target):
        target.detach().copy_(from_array(array, as_torch=True))
    else:
        target[...] = from_array(array, as_torch=False)
