"""`taper.compile` of a module tries the sizes 0 and 1, which export never traces."""

import random

import numpy as np
import pytest
import taper
import torch
import torch.nn.functional as F
import transformers
from harness import Lambda, failure
from torch.export import Dim

ROWS = {0: Dim("n", max=8)}


def load(module, *example, sizes=(ROWS,)):
    if not isinstance(module, torch.nn.Module):
        module = Lambda(lambda _, *inputs, f=module: f(*inputs))
    taper.compile(module, example, dynamic_shapes=(sizes,)).save("m.pte")
    return taper.load("m.pte")


def only_many(x):
    assert x.shape[0] > 1
    return x + 1


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (lambda x: x * 2 if x.shape[0] > 1 else x, torch.float32),
        (lambda x: x * 2 if x.shape[0] > 1 else x, torch.int64),
        (lambda x: x if x.shape[0] > 1 else x & False, torch.bool),
        (lambda x: x + 1 if x.shape[0] > 1 else x[0] + 1, torch.float32),
        (lambda x: (x + 1, x + 2) if x.shape[0] > 1 else x + 1, torch.float32),
        (lambda x: F.pad(x + (x.shape[0] > 1 and 1), (0, 1), value=-1e30), torch.float32),
        (only_many, torch.float32),
    ],
    ids=["floats", "integers", "bools", "shape", "count", "beside a mask", "raises"],
)
def test_another_branch_at_size_one_is_refused_though_the_example_is_zeros(f, dtype):
    model, x = load(f, torch.zeros(4, 3, dtype=dtype)), torch.ones(2, 3, dtype=dtype)
    torch.testing.assert_close(model(x), f(x))
    with pytest.raises(taper.InvalidArgumentError, match=r"inputs_0.size\(0\) is 1, the module"):
        model(x[:1])


def test_the_saved_file_refuses_and_says_what_to_do():
    sizes = ({0: Dim("n", min=2, max=8)},)
    load(lambda x: x * 2 if x.shape[0] > 1 else x, torch.ones(4), sizes=sizes)
    np.save("one.npy", np.ones(1, np.float32))
    assert "compile it again with an example of that size" in failure(
        "run", "m.pte", "-i", "one.npy"
    )


def test_an_inferred_size_is_tried_at_zero():
    model = load(
        lambda x: x.sum(0) + (1 if x.shape[0] == 0 else 0), torch.ones(4), sizes=({0: Dim.AUTO},)
    )
    assert model(torch.ones(1)) == 1
    with pytest.raises(taper.InvalidArgumentError, match=r"size\(0\) is 0, the module"):
        model(torch.ones(0))


def test_only_the_sizes_that_differ_are_refused():
    def f(x):
        if x.shape[0] == 0:
            return x.new_ones(())
        return x.sum() * (3 if x.shape[0] == 1 and x.shape[1] == 1 else 2)

    model = load(f, torch.ones(4, 3), sizes=({0: Dim("n", max=8), 1: Dim("m", max=8)},))
    assert [model(torch.ones(shape)) for shape in [(1, 2), (2, 1), (2, 0)]] == [4, 4, 0]
    for shape in [(1, 1), (0, 2)]:
        with pytest.raises(taper.InvalidArgumentError, match="acts differently"):
            model(torch.ones(shape))


class Attention(torch.nn.Module):
    def __init__(self, prompts_see_the_cache):
        super().__init__()
        self.embed, self.cache = torch.nn.Embedding(5, 4), torch.nn.Buffer(torch.zeros(8, 4))
        self.prompts_see_the_cache = prompts_see_the_cache

    def forward(self, tokens, positions):
        x = self.embed(tokens)
        self.cache.index_copy_(0, positions, x)
        if tokens.shape[0] == 1:
            past = self.cache[: positions[0] + 1]
            return (x @ past.T / 2).softmax(-1) @ past
        if not self.prompts_see_the_cache:
            return F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True)[0]
        mask, past = torch.arange(8) <= positions[:, None], self.cache[None]
        return F.scaled_dot_product_attention(x[None], past, past, mask)[0]


@pytest.mark.parametrize("prompts_see_the_cache", [True, False])
def test_a_step_is_refused_only_if_the_graph_of_prompts_forgets_the_cache(prompts_see_the_cache):
    module = Attention(prompts_see_the_cache).requires_grad_(False)
    prompt, step = (
        (torch.tensor([4, 1, 3]), torch.arange(3)),
        (torch.tensor([2]), torch.tensor([3])),
    )
    model = taper.load(taper.compile(module, prompt, dynamic_shapes=(ROWS, ROWS)))
    torch.testing.assert_close(model(*prompt), module(*prompt))
    if prompts_see_the_cache:
        torch.testing.assert_close(model(*step), module(*step))
    else:
        with pytest.raises(taper.InvalidArgumentError, match="acts differently"):
            model(*step)


def test_a_hugging_face_decoder_takes_prompts_and_steps():
    widths = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 32}
    config = transformers.LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **widths)
    llama = transformers.LlamaForCausalLM(config).eval()
    llama.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 16},
    )
    cached = transformers.TorchExportableModuleWithStaticCache(llama)
    module = Lambda(lambda m, ids, at: m.cached(input_ids=ids, cache_position=at), cached=cached)
    ids, at, length = torch.tensor([[3, 31, 7, 9]]), torch.arange(4), Dim("length", max=15)
    with torch.no_grad():
        model = load(module, ids[:, :3], at[:3], sizes=({1: length}, {0: length}))
        steps = [model(ids[:, :3], at[:3]), model(ids[:, 3:], at[3:])]
        torch.testing.assert_close(torch.cat(steps, 1), llama(ids, use_cache=False).logits)


def test_a_difference_in_state_alone_is_refused():
    def f(m, x):
        m.count.add_(2 if x.shape[0] > 1 else 1)
        return x + 1

    with pytest.raises(taper.InvalidArgumentError, match="acts differently"):
        load(Lambda(f, count=torch.zeros(())), torch.ones(4))(torch.ones(1))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + 0 * torch.randn_like(x).sign() + (torch.rand_like(x) > 2),
        lambda x: x + random.random() * 0.25,
        lambda x: torch.cond(x.sum() > 0, torch.abs, torch.neg, (x,)),
    ],
    ids=["torch's random numbers", "Python's", "cond"],
)
def test_what_size_one_does_not_cause_is_not_refused(f):
    assert load(f, torch.ones(4))(torch.ones(1)).floor().tolist() == [1]


def test_random_results_are_compared_from_one_seed():
    assert load(lambda x: x * torch.rand_like(x), torch.ones(4))(torch.ones(1)) < 1
    with pytest.raises(taper.InvalidArgumentError, match="acts differently"):
        load(lambda x: torch.rand_like(x) + (x.shape[0] > 1 and 1), torch.ones(4))(torch.ones(1))


def test_the_trials_leave_no_trace():
    def f(m, x):
        m.total.add_(x.sum())
        if x.shape[0] == 1:
            m.weight.mul_(2)
            m.steps.append(x)
            m.last = m.last + 1
        return x.add_(m.weight) + torch.rand_like(x)

    weight = torch.nn.Parameter(torch.ones(()))
    module = Lambda(f, total=torch.zeros(()), last=torch.zeros(()), weight=weight, steps=[])
    x, state = torch.ones(4), torch.get_rng_state()
    load(module, x)
    assert (module.total, module.last, module.weight, module.steps) == (0, 0, 1, [])
    assert x.tolist() == [1] * 4
    assert torch.equal(torch.get_rng_state(), state)


def test_a_loop_that_never_ends_at_size_zero_does_not_hang_the_compiler():
    def doubled(x):
        return torch.while_loop(lambda v: v.sum() < 100, lambda v: (v * 2,), (x,))[0]

    def nested(x):
        return torch.cond(x.sum() >= 0, doubled, torch.clone, (x,))

    for f in doubled, nested:
        assert load(f, torch.ones(4, 3))(torch.ones(1, 3)).tolist() == [[64] * 3]
