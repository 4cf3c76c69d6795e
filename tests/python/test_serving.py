"""What a service needs of the package: memory, buffers, threads, pickles and custom operators."""

import array
import copy
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import taper
import torch
from harness import Lambda, failure
from torch.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore:.*serving::")


@torch.library.custom_op("serving::clip", mutates_args=())
def clip(x: torch.Tensor, limit: float = 2.0) -> torch.Tensor:
    return x.clamp(-limit, limit)


@torch.library.custom_op("serving::mix", mutates_args=())
def mix(
    parts: list[torch.Tensor], bias: torch.Tensor | None, rows: int, mode: str, scales: list[float]
) -> tuple[torch.Tensor, torch.Tensor]:
    total = sum(scale * part for scale, part in zip(scales, parts, strict=True))
    return total * rows, total.argmax(1)


clip.register_fake(lambda x, limit=2.0: torch.empty_like(x))
mix.register_fake(
    lambda parts, *_: (torch.empty_like(parts[0]), parts[0].new_empty(parts[0].shape[:1]).long())
)


def numpy_clip(x, limit):
    return np.clip(x, -limit, limit)


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.nn.Buffer(torch.zeros(3))

    def forward(self, x):
        self.total += x
        return self.total.clone()


@pytest.fixture(scope="module")
def clipping():
    return taper.compile(Lambda(lambda _, x: clip(x * 2) + 1), (torch.ones(3),))


@pytest.fixture(scope="module")
def doubling():
    module = Lambda(lambda _, x: {"twice": x * 2, "sum": x.sum()})
    return taper.compile(module, (torch.ones(3),), dynamic_shapes=(({0: Dim("rows", max=9)},),))


def test_every_kind_of_file_loads_from_memory_and_serves_the_tools(source, program, image, offset):
    expected = taper.load(program)(image, offset)[0]
    split = taper.compile(source, weights_out="weights.ptd")
    weights = Path("weights.ptd").read_bytes()
    for model in (
        taper.load(program.read_bytes()),
        taper.load(bytearray(source.read_bytes())),
        taper.load(memoryview(b"x" + program.read_bytes())[1:]),
        taper.load(bytes(split), weights=weights),
        taper.load(bytes(split), weights=["weights.ptd"]),
        taper.load(split, weights=[weights]),
    ):
        gc.collect()
        np.testing.assert_array_equal(model(image, offset)[0], expected)
        assert model.check((image, offset))
        assert model.inspect(model.profile(image, offset)).report["methods"]
    with pytest.raises(taper.InvalidFileError, match="the program in memory"):
        taper.load(program.read_bytes()[:100])
    with pytest.raises(TypeError, match="neither a path nor"):
        taper.load(7)


def test_memory_is_not_copied():
    module = torch.nn.Embedding(4096, 2)
    module.weight.data.fill_(3)
    contents = bytearray(bytes(taper.compile(module, (torch.tensor([0]),))))
    model = taper.load(contents)
    contents[contents.index(np.float32(3).tobytes() * 8192) + 3] = 0xC0
    np.testing.assert_array_equal(model(np.array([0])), [[-3, 3]])


def test_a_pickle_is_whole_with_its_state_and_options(clipping):
    taper.compile(Total(), (torch.ones(3),)).save("total.pte")
    model = taper.load("total.pte", threads=3)
    x = np.ones(3, np.float32)
    model(x)
    Path("total.pte").unlink()
    twin, method = pickle.loads(pickle.dumps((model, model.forward)))
    assert (twin.threads, twin(x)[0], method(x)[0], copy.deepcopy(model)(x)[0]) == (3, 2, 3, 2)
    assert model(x)[0] == 2
    clipper = taper.load(clipping, operators={"serving::clip": numpy_clip})
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(clipper))(x * 5), [3, 3, 3])


def test_a_cache_pickles_only_as_far_as_it_is_written():
    cache = torch.zeros(1001, 1000)
    module = Lambda(lambda m, x, at: m.cache.index_copy_(0, at, x).sum(0)[:2], cache=cache)
    x = torch.ones(1, 1000)
    model = taper.load(taper.compile(module, (x, torch.tensor([0]))))
    model(x, torch.tensor([7]))
    model(x, torch.tensor([1000]))
    pickled = pickle.dumps(model)
    assert len(pickled) < 40_000
    assert pickle.loads(pickled)(x, torch.tensor([8])).tolist() == [3, 3]


def test_dlpack_and_buffer_objects_are_inputs(doubling):
    class Foreign:
        def __init__(self, values):
            self.__dlpack__ = values.__dlpack__
            self.__dlpack_device__ = values.__dlpack_device__

    model = taper.load(doubling)
    for x in Foreign(torch.tensor([1.0, 2])), array.array("f", [1, 2]):
        np.testing.assert_array_equal(model(x)["twice"], [2, 4])
    with pytest.raises(taper.InvalidArgumentError, match=r"is uint8\[2\]"):
        model(b"ab")

    values = array.array("f", [1, 2])
    taper.load(taper.compile(Lambda(lambda _, x: x.add_(1).sum()), (torch.ones(2),)))(values)
    assert list(values) == [2, 3]


def test_outputs_go_to_the_callers_buffers(doubling):
    forward = taper.load(doubling).forward
    assert [output.name for output in forward.outputs] == ["twice", "sum"]
    x = np.array([1, 2], np.float32)
    exact, roomy, total = np.zeros(2, np.float32), torch.zeros(2, 2), np.zeros((), np.float32)
    assert forward.run(x, out=[exact])[0] is exact
    assert forward.run(x, out=[roomy, total])[0].tolist() == exact.tolist() == [2, 4]
    assert (roomy.tolist(), total) == ([[2, 4], [0, 0]], 3)
    assert forward.run(x, out=[x, None])[1] == 3
    assert x.tolist() == [2, 4]

    for buffer, complaint in [
        (np.zeros(1, np.float32), r"its buffer is float32\[1\]"),
        (np.zeros(2), "its buffer is float64"),
        (np.zeros(4, np.float32)[::2], "strided"),
        (np.zeros(2, ">f4"), "native byte order"),
        (np.frombuffer(bytes(8), np.float32), "not a writable"),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=complaint):
            forward.run(x, out=[buffer])
    with pytest.raises(taper.InvalidArgumentError, match="with rows from"):
        forward.run(np.ones(10, np.float32))


def test_threads_run_at_once_on_a_model_without_state(clipping):
    both_inside = threading.Barrier(2, timeout=60)

    def meet(x, limit):
        both_inside.wait()
        return numpy_clip(x, limit)

    model = taper.load(clipping, operators={"serving::clip": meet})
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(model, [np.full(3, k, np.float32) for k in (0, 5)])
    assert [result[0] for result in results] == [1, 3]


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan", "openvino"])
def test_a_kernel_gets_every_kind_of_argument(backend):
    def kernel(parts, bias, rows, mode, scales):
        assert (bias, mode, rows) == (None, "fast", len(parts[0]))
        total = scales[0] * parts[0] + scales[1] * parts[1]
        return total * rows, total.argmax(1)

    module = Lambda(
        lambda m, x: mix([m.layer(x).relu(), x], None, x.shape[0], "fast", [0.5, 2.0]),
        layer=torch.nn.Linear(4, 4),
    )
    sizes = (({0: Dim("rows", min=2, max=9)},),)
    compiled = taper.compile(module, (torch.ones(3, 4),), dynamic_shapes=sizes, backend=backend)
    for device in "cpu", "vulkan", "openvino":
        model = taper.load(compiled, device=device, operators={"serving::mix": kernel})
        for x in torch.randn(2, 4), torch.randn(7, 4):
            torch.testing.assert_close(model(x), module(x), atol=1e-4, rtol=1e-4)


def test_a_kernels_faults_are_reported(clipping):
    x = np.ones(3, np.float32)
    with pytest.raises(taper.UnsupportedError, match=r'operators=\{"serving::clip": kernel\}'):
        taper.load(clipping)
    assert "run_decompositions" not in failure("run", clipping.path)
    assert "run_decompositions" in failure("run", clipping.sources[""])
    for kernel, kind, complaint in [
        (lambda x, limit: 1 / 0, ZeroDivisionError, "division"),
        (lambda x, limit: np.negative(x, out=x), ValueError, "read-only"),
        (lambda x, limit: x[:2], taper.InvalidArgumentError, r"gave float32\[2\] as result 0"),
        (lambda x, limit: (x, x), taper.InvalidArgumentError, "gave 2 results"),
    ]:
        with pytest.raises(kind, match=complaint):
            taper.load(clipping, operators={"serving::clip": kernel})(x)

    model = taper.load(clipping, operators={"serving::clip": numpy_clip})
    assert model.check((x,))
    assert "serving::clip" in [row["kernel"] for row in model.profile(x).report["profile"]]


class Service:
    def __init__(self, program):
        self.model = taper.load(program, operators={"serving::clip": self.kernel})

    def kernel(self, x, limit):
        return self.model(x) if x[0] < 0 else x


def test_a_kernel_may_refer_to_its_model_but_not_call_it(clipping):
    x = np.ones(3, np.float32)
    model = pickle.loads(pickle.dumps(Service(clipping).model))
    assert model(x)[0] == 3
    with pytest.raises(taper.InvalidArgumentError, match="in the middle of a call"):
        model(-x)
    alive = weakref.ref(Service(clipping))
    gc.collect()
    assert alive() is None
