"""What the Python package makes of inputs that are not quite the arrays which a model takes."""

import re
from collections import UserDict
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import taper
import torch
from harness import Lambda
from numpy.testing import assert_allclose, assert_array_equal

PIXELS = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3) * 4
PHOTO = PIL.Image.fromarray(PIXELS)
PLANES = PIXELS.transpose(2, 0, 1)[None]


def identity(*shape, dtype=torch.float32):
    return taper.compile(Lambda(lambda _, x: x.clone()), torch.zeros(shape, dtype=dtype))


def advised(call, x, lines=None, **names):
    """`x` after the lines of code that refusing it gives."""
    with pytest.raises(taper.InvalidArgumentError) as caught:
        call(x)
    code = re.findall("^    (.*)", str(caught.value), re.MULTILINE)
    assert code, str(caught.value)
    names |= {"np": np, "PIL": PIL, "x": x}
    exec("\n".join(code[:lines]), names)
    return names["x"]


def test_a_mask_is_not_dropped(program, image, offset):
    model = taper.load(program)
    with pytest.raises(taper.InvalidArgumentError, match=r"input 0 \('image'\) has masked"):
        model(np.ma.masked_less(image, 2), offset)
    assert_array_equal(model(np.ma.array(image), offset)[0], model(image, offset)[0])


def test_lists_and_wider_or_narrower_numbers_are_converted(program, image, offset):
    model = taper.load(program)
    wanted = model(image, offset)[0]
    for x, y in [
        (image.tolist(), offset.tolist()),
        ((range(3), range(3, 6)), offset.astype(np.int32)),
        (image.astype(np.float64), list(offset)),
    ]:
        assert_array_equal(model(x, y)[0], wanted, strict=True)
    torch.testing.assert_close(model(list(torch.tensor(image)), offset)[0], torch.tensor(wanted))
    for x, y, message in [
        (image, (offset + 0.5).tolist(), "has 10.5, which is no int64"),
        (image.astype(np.float64) + 1e300, offset, "has 1e[+]300, which is no float32"),
        (image, [[1, 2, 3], [4]], "differ in size.*\n.*padding=True"),
        (image, [[1, 2, 3], [4, None, 6]], "holds other things than int64"),
        ([image[0], torch.ones(3).bfloat16()], offset, "items differ in dtype"),
        ([image[0], np.ones(3, np.uint8)], offset, "items differ in dtype"),
        ([[1.0] * 3, torch.ones(3).bfloat16()], offset, "both numbers and tensors"),
        (image, image, r"is float32\[2, 3\], but int64\[2, 3\]"),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=message):
            model(x, y)


def test_a_number_must_fit():
    model = taper.load(identity(dtype=torch.float16))
    assert [model(x) for x in (3, 0.5, -np.inf)] == [3, 0.5, -np.inf]
    for x in 70000, -1e9:
        with pytest.raises(taper.InvalidArgumentError, match="which is no float16"):
            model(x)


def test_a_list_cannot_be_written_back():
    model = taper.load(taper.compile(Lambda(lambda _, x: x.add_(1) * 2), torch.ones(2)))
    for x in [1.0, 2.0], np.ones(2):
        with pytest.raises(taper.InvalidArgumentError, match=r"is a list|is float64"):
            model(x)


def test_images_for_floats_get_the_lines_that_prepare_them():
    model, scaled = taper.load(identity(1, 3, 4, 5)), PLANES / np.float32(255)
    PHOTO.save("photo.png")
    rgba = PHOTO.convert("RGBA")
    for x in PHOTO, rgba, PIXELS, torch.tensor(PIXELS), "photo.png", Path("photo.png"):
        assert_array_equal(model(advised(model, x, lines=1)), scaled)
    for x in PIXELS[None], PLANES, PLANES[0]:
        assert_array_equal(model(advised(model, x)), scaled)
    red = model(advised(model, PHOTO))[0, 0]
    assert_allclose(red, (scaled[0, 0] - 0.485) / 0.229, rtol=1e-6)
    for shape in (1, 3, 8, 6), (1, 1, 6, 7), (1, 6, 7, 3), (3, 2, 2):
        model = taper.load(identity(*shape))
        assert model(advised(model, PHOTO)).shape == shape


def test_a_model_that_takes_bytes_takes_an_image():
    for wanted in PLANES, PIXELS, PIXELS[None]:
        model = taper.load(identity(*wanted.shape, dtype=torch.uint8))
        assert_array_equal(model(PHOTO), wanted)
        assert_array_equal(model(advised(model, PHOTO.convert("RGBA"))), wanted)
    assert_array_equal(model([PHOTO]), wanted)
    assert model(advised(model, PHOTO.resize((2, 2)))).shape == wanted.shape


def test_missing_axes_and_paths_get_their_lines():
    model, wanted = taper.load(identity(1, 3, 4, 5)), PLANES.astype(np.float32)
    np.save("x.npy", wanted)
    for x in wanted[0], torch.tensor(wanted[0]), wanted[0].tolist(), PIXELS / 1.0, "x.npy":
        assert_array_equal(model(advised(model, x)), wanted)


def test_a_line_is_given_only_if_it_helps():
    shapes = (({1: torch.export.Dim("length", max=9)},),)
    double = Lambda(lambda _, x: x * 2)
    model = taper.load(taper.compile(double, torch.ones(1, 4, 2), dynamic_shapes=shapes))
    assert model(advised(model, np.ones((3, 2)))).shape == (1, 3, 2)
    with pytest.raises(taper.InvalidArgumentError) as caught:
        model(np.ones((3, 1)))
    assert caught.value.help == ""


class Encoder(torch.nn.Module):
    def forward(self, input_ids, attention_mask):
        return input_ids * attention_mask.bool()


def test_what_a_tokenizer_gives():
    from checkpoints import make_tokenizer

    tokenizer = make_tokenizer()
    batch = tokenizer(["the sky"])
    model = taper.load(taper.compile(Encoder(), batch))
    for each in batch, dict(batch), tokenizer("the sky", return_tensors="pt"):
        assert model(each).tolist() == batch.input_ids
    more = UserDict(**batch, token_type_ids=0)
    with pytest.raises(taper.InvalidArgumentError, match="got 'token_type_ids' too") as caught:
        model(more)
    line = caught.value.help.splitlines()[-1].strip()
    assert eval(line, {"model": model, "x": more}).tolist() == batch.input_ids
    call = lambda x: model(input_ids=x, attention_mask=batch.attention_mask)  # noqa: E731
    tokens = advised(call, "the sky", tokenizer=tokenizer, text="the sky")
    assert call(tokens).tolist() == batch.input_ids


def test_examples_and_samples():
    layer, x = torch.nn.Linear(32, 32), np.random.default_rng(0).random((1, 32))
    for example in x, (x.tolist(),), x[0].tolist():
        assert taper.load(taper.compile(layer, example)).forward.inputs[0].dtype == "float32"
    sizes = taper.compile(Lambda(lambda _, x, shape: x.view(shape)), (x, [2, 16]))
    assert taper.load(sizes)(x, [2, 16]).dtype == np.float64

    convolution = torch.nn.Conv2d(3, 64, 3)
    for each in PHOTO, PIXELS:
        example = advised(lambda x: taper.compile(convolution, x), each)
    torch.export.save(torch.export.export(convolution, (torch.tensor(example),)), "model.pt2")
    fit = lambda x: bytes(taper.compile("model.pt2", quantize="int8", calibrate=[x]))  # noqa: E731
    assert fit(example.tolist()) == fit(example.astype(np.float64)) == fit(advised(fit, PHOTO))
    assert fit(example) != fit(example * 2)
    PHOTO.save("photo.png")
    assert_array_equal(advised(fit, "photo.png"), example)
