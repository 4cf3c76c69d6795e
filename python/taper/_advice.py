"""The line to write, for a value that could become an input in more than one way."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from taper._arrays import Array

Shape: TypeAlias = Sequence[int | None]
"""None stands for any size."""

MODES = {3: "RGB", 1: "L", 4: "RGBA"}
"""Pillow's, by the number of channels, with the likeliest first."""
_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_NORMALIZATION = (
    "and then normalize it as in training, which for ImageNet is\n"
    "    x = (x - np.float32({mean})) / np.float32({deviation})"
)


def is_image(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def is_image_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and Path(value).suffix.lower() in _IMAGE_SUFFIXES


def is_pixels(array: Array) -> bool:
    """Whether it is an image as OpenCV and Pillow give one, or a batch of them."""
    return array.dtype == "uint8" and array.ndim in (3, 4) and array.shape[-1] in MODES


def fits(sizes: Sequence[int], shape: Shape) -> bool:
    return len(sizes) == len(shape) and all(
        wanted in (None, size) for size, wanted in zip(sizes, shape, strict=True)
    )


def channel_axis(shape: Shape) -> int | None:
    """From the end, if the shape could be that of an image or of a batch of them."""
    axes = (-3, -1) if len(shape) in (3, 4) else ()
    return next((axis for count in MODES for axis in axes if shape[axis] == count), None)


def for_image(image: str, dtype: str, shape: Shape) -> str:
    """`image` is an expression for a Pillow image. It is "" if the input is unlike an image."""
    if (axis := channel_axis(shape)) is None:
        return ""
    height, width = shape[-2:] if axis == -3 else shape[-3:-1]
    channels = shape[axis] or 0
    image += f'.convert("{MODES[channels]}")'
    if height and width:
        image += f".resize(({width}, {height}))"
    line = f"np.asarray({image}, np.{'float32' if 'float' in dtype else dtype})"
    if channels == 1:
        line += "[None]" if axis == -3 else "[..., None]"
    elif axis == -3:
        line += ".transpose(2, 0, 1)"
    line += "[None]" * (len(shape) - 3)
    if "float" not in dtype:
        return f"pass\n    x = {line}"
    advice = f"only you know how the model's images were prepared; start from\n    x = {line} / 255"
    if channels != 3:
        return f"{advice}\n  and then normalize it as in training"
    mean, deviation = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    nest = (lambda each: [[[n]] for n in each]) if axis == -3 else list
    return f"{advice}\n  " + _NORMALIZATION.format(mean=nest(mean), deviation=nest(deviation))


def for_text(text: Any, dtype: str, shape: Shape) -> str:
    """The text may be a path, which a call never opens."""
    name = os.fspath(text)
    if is_image_file(name):
        return for_image(f"PIL.Image.open({name!r})", dtype, shape)
    if name.endswith(".npy"):
        return f"pass\n    x = np.load({name!r})"
    if name.endswith(".npz"):
        return f"write\n    model(*np.load({name!r}).values())"
    if "int" in dtype and isinstance(text, str):
        return (
            "a language model answers with model.generate(text), and any other takes tokens:\n"
            '    x = tokenizer(text, return_tensors="np").input_ids'
        )
    return ""


def for_array(array: Array, dtype: str, shape: Shape, largest: Shape) -> str:
    """For an array that a call would refuse. The lines suit torch's tensors too."""
    axis = channel_axis(shape)
    is_one_image = array.ndim < 4 and is_pixels(array[..., None] if array.ndim == 2 else array)
    if axis is not None and dtype != "uint8" and is_one_image:
        pixels = "np.asarray(x)" + ("[..., 0]" if array.shape[2:] == (1,) else "")
        return for_image(f"PIL.Image.fromarray({pixels})", dtype, largest)
    line, sizes = "x", array.shape
    if axis == -3 and array.ndim >= 3 and sizes[-1] == shape[-3] != sizes[-3]:
        line, sizes = "np.moveaxis(np.asarray(x), -1, -3)", (*sizes[:-3], sizes[-1], *sizes[-3:-1])
    if 0 < len(sizes) < len(shape):
        missing = len(shape) - len(sizes)
        line, sizes = f"{line}[{', '.join(['None'] * missing)}]", (1,) * missing + sizes
    if not fits(sizes, shape):
        return ""
    if axis is not None and "float" in dtype and array.dtype == "uint8":
        return f"scale it as in training, as by\n    x = np.asarray({line}, np.float32) / 255"
    return "" if line == "x" else f"pass\n    x = {line}"
