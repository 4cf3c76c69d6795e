"""The caller's arrays, tensors and numbers as the native module takes them, and back."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taper._errors import InvalidArgumentError

Array: TypeAlias = NDArray[Any]

# NumPy lacks bfloat16, so its bits cross as this type, which taper lacks.
BFLOAT16 = np.dtype(np.uint16)
_DTYPES = frozenset(map(np.dtype, ("?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8")))


def loaded_torch() -> Any:
    """PyTorch, or None unless the caller has imported it. Nothing here imports it."""
    return sys.modules.get("torch")


def is_torch(value: object) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(value, torch.Tensor)


def _from_torch(tensor: Any, label: str) -> Array:
    torch = loaded_torch()
    if tensor.device.type != "cpu":
        raise InvalidArgumentError(f"{label} is on {tensor.device}\n  help: pass its .cpu()")
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.resolve_neg().view(torch.uint16).numpy())
    try:
        return _from_numpy(tensor.numpy(force=True), label)
    except TypeError as error:
        raise InvalidArgumentError(f"{label} cannot be read: {error}") from None


def _from_numpy(array: Array, label: str) -> Array:
    if array.dtype in _DTYPES and array.flags.aligned:
        return array
    if array.dtype.name == "bfloat16":  # From ml_dtypes, as JAX has it.
        return np.require(array.view(BFLOAT16), requirements="A")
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
    if isinstance(value, np.ndarray | np.generic | bool | int | float) or is_torch(value):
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

    `dtype` is the one expected. Only a Python number is converted to it, and float32 to bfloat16.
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
    elif isinstance(value, bool | int | float):
        array = _from_numpy(np.asarray(value), label)
        if "float" in dtype and not isinstance(value, bool):
            array = array.astype("float32" if dtype == "bfloat16" else dtype)
        elif "int" in dtype and type(value) is int and array.astype(dtype) == value:
            array = array.astype(dtype)
    else:
        return to_array(adopt(value, label), dtype, label)
    return _round_to_bfloat16(array) if dtype == "bfloat16" and array.dtype == np.float32 else array


def _round_to_bfloat16(array: Array) -> Array:
    bits = array.view(np.uint32).astype(np.uint64)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, nearest).astype(BFLOAT16)


def from_array(array: Array, as_torch: bool) -> Any:
    """It shares the array's memory, except that NumPy gets bfloat16 as float32."""
    if as_torch:
        tensor = loaded_torch().from_numpy(array)
        return tensor.view(loaded_torch().bfloat16) if array.dtype == BFLOAT16 else tensor
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32)


def overwrite(target: Any, array: Array) -> None:
    if is_torch(target):
        target.detach().copy_(from_array(array, as_torch=True))
    else:
        target[...] = from_array(array, as_torch=False)
