"""`torch.compile(model, backend="taper")`. A graph that is left to PyTorch warns, and so fails."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import Lambda
from taper import UnsupportedError
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error:.*taper")


@pytest.fixture(autouse=True)
def built(monkeypatch):
    """Weak references to the programs that the test has compiled."""
    from taper._dynamo import program

    def load(*args):
        references.append(weakref.ref(model := original(*args)))
        return model

    references, original = [], program._load
    monkeypatch.setattr(program, "_load", load)
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield references


def compiled(model, **options):
    return torch.compile(model, backend="taper", **options)


def test_layers_across_a_graph_break(built):
    def forward(self, x):
        y = self.stem(x).flatten(2).transpose(1, 2)
        torch._dynamo.graph_break()
        scores = nn.functional.scaled_dot_product_attention(*[y[:, None]] * 3)
        return self.head(scores * torch.tensor([1.0, 2, 3, 4])), y.shape[1], None

    stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
    model = Lambda(forward, stem=stem, head=nn.Linear(4, 2)).eval()
    for x in torch.randn(2, 1, 3, 6, 6):
        assert_close(compiled(model)(x), model(x))
    assert [len(each().forward.inputs) for each in built] == [1, 1]  # The weights are constants.


def test_weights_are_never_stale(built):
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    fast = compiled(layer)

    def step():
        layer.weight.grad = torch.ones(3, 3)
        torch.optim.Adam([layer.weight], lr=1, fused=True).step()

    def swap():
        layer.weight.data = other.weight.data

    def through_numpy():
        view = layer.bias.detach().numpy()
        fast(x)
        view += 1

    def through_dlpack():
        view = torch.from_dlpack(layer.weight.detach())
        fast(x)
        view += 1
        layer.weight.data_ptr()  # As the manual asks.

    other = nn.Linear(3, 3)
    assert_close(compiled(other)(x), other(x))
    changes = [
        lambda: None,
        lambda: layer.load_state_dict(nn.Linear(3, 3).state_dict()),
        step,
        lambda: layer.weight.data[1].mul_(2),
        swap,
        through_numpy,
        through_dlpack,
    ]
    for count, change in enumerate(changes, 2):
        change()
        for _ in range(10):
            assert_close(fast(x), layer(x))
            layer.weight.data_ptr()  # It could be for a write, but is not.
        assert len(built) == count


def test_weights_that_share_a_storage(built):
    flat, x = torch.randn(20), torch.randn(2, 3)
    square = flat[1:10].view(3, 3)
    weights = {"a": square, "b": square.T, "c": flat[11:17:2]}
    model = Lambda(lambda self, x: x @ self.a @ self.b + self.c, **weights)
    for place in 19, 15, 2:
        assert_close(compiled(model)(x), model(x))
        flat[place] += 1
    assert len(built) == 2


def test_each_instance_has_a_program_for_as_long_as_it_lives(built):
    layers, x = [nn.Linear(3, 3) for _ in range(3)], torch.randn(2, 3)
    for _ in range(2):
        assert_close([compiled(each)(x) for each in layers], [each(x) for each in layers])
    del layers[1]
    gc.collect()
    assert [each() is not None for each in built] == [True, False, True]


def test_a_weight_that_keeps_changing_becomes_an_input(built):
    with torch.inference_mode(), pytest.warns(UserWarning, match="no longer packs"):  # noqa: PT031
        layer, x = nn.Linear(3, 3), torch.randn(2, 3)
        for _ in range(6):
            layer.bias.add_(1)
            assert_close(compiled(layer)(x), layer(x))
    assert len(built) == 3
    assert len(built[-1]().forward.inputs) == 2


def test_short_lived_instances_warn_and_a_reset_packs_again(built):
    x = torch.randn(2, 3)
    for _ in range(2):
        compiled(nn.Linear(3, 3))(x)
        gc.collect()
    layer = nn.Linear(3, 3)
    with pytest.warns(UserWarning, match=r"torch.compiler.reset\(\)"):
        assert_close(compiled(layer)(x), layer(x))
    torch.compiler.reset()
    assert_close(compiled(layer)(x), layer(x))
    assert len(built[-1]().forward.inputs) == 1


def test_a_compiled_model_can_be_copied_and_shared():
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    fast = compiled(layer)
    wanted = fast(x)
    copies = copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))
    layer.share_memory().bias.add_(1)
    assert_close([each(x) for each in (*copies, fast)], [wanted, wanted, wanted + 1])


def test_an_old_pytorch_is_refused(monkeypatch):
    from taper._dynamo import backend

    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.8.0+cpu"))
    with pytest.raises(UnsupportedError, match=r"2.15 or later, and this is 2.8.0"):
        backend(torch.fx.symbolic_trace(nn.ReLU()), [])


def test_weights_in_foreign_memory_are_compared_in_each_call():
    array = np.ones((600, 600), np.float32)
    model, x = Lambda(lambda self, x: x @ self.w, w=torch.from_numpy(array)), torch.ones(1, 600)
    with pytest.warns(UserWarning, match=r"model = copy.deepcopy\(model\)"):  # noqa: PT031
        for _ in range(2):
            array[-1, -1] += 1
            assert_close(compiled(model)(x), model(x))
    assert_close(compiled(copy.deepcopy(model))(x), model(x))


def test_dynamic_sizes_and_numbers_share_one_program(built):
    def function(x, k, scale):
        return (x.repeat(2, 1).cumsum(0)[k:] * scale + k).reshape(-1), x.shape[0] * 2

    fast = compiled(function, dynamic=True)
    for rows, k, scale in (5, 2, 0.5), (9, 3, 1.5), (700, 4, 2.5):
        x = torch.rand(rows, 3)
        assert_close(fast(x, k, scale), function(x, k, scale))
    assert len(built) == 1
    assert_close(fast(x[:1], 0, 1.0), function(x[:1], 0, 1.0))


def test_sizes_and_branches_that_depend_on_data():
    def function(x):
        return x[x > 0] * 2, torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), x.argmax().item()

    for x in torch.tensor([[1.0, -2, 3], [-1, -2, -3]]):
        assert_close(compiled(function, fullgraph=True)(x), function(x))


def test_writes_reach_inputs_and_buffers(built):
    def forward(self, x):
        self.total.add_(x.sum(0))
        x[0].mul_(2)
        return self.total * self.gain

    model = Lambda(forward, total=torch.zeros(3), gain=torch.rand(3))
    twin, x = copy.deepcopy(model), torch.rand(3, 2).T
    y = x.clone()
    for _ in range(3):
        assert_close((compiled(model)(x), x, model.total), (twin(y), y, twin.total))
    assert len(built) == 1


def test_outputs_have_the_strides_and_the_aliases_of_pytorch():
    def forward(self, x):
        y = x * 2
        views = y[:, 1], y.transpose(0, 3), y[:1].expand(3, -1, -1, -1), x[1], *y.split(1)
        return y, *views, x * 2, x.clone(), self.w.clone(), self.w[1:]

    def aliases(tensors):
        storages = [each.untyped_storage().data_ptr() for each in tensors]
        return [
            (storages.index(s), t.storage_offset()) for s, t in zip(storages, tensors, strict=True)
        ]

    model = Lambda(forward, w=torch.rand(3))
    x = torch.rand(2, 4, 5, 3).permute(0, 3, 1, 2)
    for _ in range(2):
        got, wanted = compiled(model)(x), model(x)
        assert_close(got, wanted, check_stride=True)
        assert aliases([x, model.w, *got]) == aliases([x, model.w, *wanted])
        got[-2].zero_()


def test_autocast():
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    with torch.autocast("cpu"):
        assert_close(compiled(layer)(x), layer(x), atol=2**-7, rtol=2**-7)
        assert_close(compiled(layer)(x.bfloat16()), layer(x), atol=2**-7, rtol=2**-7)


def test_random_numbers_follow_the_seed_of_pytorch():
    draw, x = compiled(lambda x: x + torch.rand_like(x)), torch.zeros(9)
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        runs.append([draw(x), draw(x)])
    assert_close(*runs)
    assert not torch.equal(*runs[0])


def test_threads_compile_and_call_at_once():
    layer, inputs = nn.Linear(16, 16).requires_grad_(False), torch.randn(200, 2, 16)
    with ThreadPoolExecutor(4) as pool:
        assert_close(torch.stack(list(pool.map(compiled(layer), inputs))), layer(inputs))


def test_options(built):
    layer = nn.Linear(128, 128)
    fast = compiled(layer, dynamic=True, options={"quantize": "int8", "threads": 1})
    for rows in 2, 8, 50:  # The last passes the bounds of the first program.
        x = torch.randn(rows, 128)
        assert 1e-4 < (fast(x) - layer(x)).abs().max() < 0.05
    assert (len(built), built[-1]().threads) == (2, 1)
    for options, message in [
        ({"speed": 1}, "no option 'speed', but device, threads"),
        ({"precision": "fp8"}, "precision is 'fp8'"),
        ({"device": "abacus"}, "abacus"),
    ]:
        with pytest.raises(Exception, match=message):
            compiled(layer, options=options)(x)


def test_a_forgotten_no_grad_runs_in_taper_and_keeps_the_gradients(built):
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1)), torch.randn(2, 3)
    gradients = lambda y: torch.autograd.grad(y.sum(), [*model.parameters()])  # noqa: E731
    with torch.enable_grad():
        assert_close(y := compiled(model)(x), model(x))
        assert len(built[0]().forward.outputs) == 1
        with pytest.warns(UserWarning, match="taper does not train"):
            assert_close(gradients(y), gradients(model(x)))
        model[0].bias.data += 1
        assert_close(gradients(compiled(model)(x)), gradients(model(x)))
    assert len(built) == 1


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(8)], ids=["random", "writing"])
def test_training_is_pytorchs_own(layer, built):
    model, x, results = nn.Sequential(nn.Linear(8, 8), layer), torch.randn(4, 8), []
    twin = copy.deepcopy(model)
    with torch.enable_grad(), pytest.warns(UserWarning, match="call eval"):  # noqa: PT031
        for each, call in (model, compiled(model)), (twin, twin):
            torch.manual_seed(1)
            call(x).pow(3).sum().backward()
            results.append((each[0].weight.grad, [*each.buffers()]))
    assert_close(*results)
    assert built == []


def test_what_taper_lacks_is_decomposed_or_runs_in_pytorch():
    x = torch.rand(3, 3)
    assert_close(compiled(lambda x: torch.special.entr(x) + 1)(x), torch.special.entr(x) + 1)
    with pytest.warns(UserWarning, match=r"not in taper: 1 operator.*\n.*linalg_eig"):
        assert_close(compiled(lambda x: torch.linalg.eig(x)[0])(x), torch.linalg.eig(x)[0])
    with pytest.warns(UserWarning, match="as_strided"):
        assert_close(compiled(lambda x: x.as_strided((2,), (1,), 0) + 1)(x[1]), x[0, :2] + 1)
    with pytest.raises(RuntimeError, match="no more than 9"):
        compiled(lambda x: (torch._assert(x.sum() > 9, "no more than 9"), x + 1))(x)
    with pytest.raises(IndexError):
        compiled(nn.Embedding(2, 2))(torch.tensor([2]))
