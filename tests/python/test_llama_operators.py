"""Compares the `llama::` operators with ExecuTorch's kernels, over several steps of decoding."""

import copy

import pytest
import torch
from executorch import exir
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401 (registers them)
from harness import Case, Lambda, assert_match, export, pytorch_results, run, taper
from torch import rand, randn

llama = torch.ops.llama
ROOM = 8


def decoder(step, batch=2):
    """Four query heads on a KV cache of two heads (GQA), with two tokens in each call."""

    def f(m, q, k, v, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start + 2 <= ROOM)
        return step(m, q, k, v, start, position + torch.arange(2))

    caches = {name: torch.zeros(batch, ROOM, 2, 4) for name in ("k", "v")}
    calls = [
        (randn(batch, 2, 4, 4), randn(batch, 2, 2, 4), randn(batch, 2, 2, 4), torch.tensor([start]))
        for start in (0, 2, 4, 3)
    ]
    return Case(Lambda(f, **caches), calls)


def causal_attention():
    def step(m, q, k, v, start, _):
        llama.update_cache(k, m.k, start)
        llama.update_cache(v, m.v, start)
        return llama.custom_sdpa(q, m.k, m.v, start, None, 0, True)

    return decoder(step)


def attention_that_updates_its_caches():
    def step(m, q, k, v, start, _):
        return llama.sdpa_with_kv_cache(q, k, v, m.k, m.v, start, 2, None, 0, False, 0.3)

    return decoder(step)


def masked_attention_on_a_ring(batch=2):
    def step(m, q, k, v, start, positions):
        places = (positions % 5).expand(batch, 2).contiguous()
        llama.update_cache_with_indices(k, m.k, start, places)
        llama.update_cache_with_indices(v, m.v, start, places)
        mask = torch.where(torch.arange(ROOM) <= positions[:, None], 0.0, -torch.inf)
        return llama.custom_sdpa(q, m.k, m.v, start, mask)

    return decoder(step, batch)


def one_sequence_on_a_ring():
    return masked_attention_on_a_ring(batch=1)


def quantized_attention():
    def operand(positions, heads):
        def integers(channels):
            return torch.randint(-128, 128, (2, positions, heads, channels), dtype=torch.int8)

        return integers(4), integers(1), rand(2, positions, heads, 1) / 100

    def f(_, mask, *operands):
        def attend(tensors, mask, heads_first):
            q, k, v = tensors[0:3], tensors[3:6], tensors[6:9]
            options = 3, mask, 0, mask is None, None
            quant = *q[1:], *k[1:], *v[1:]
            return llama.custom_quantized_sdpa(q[0], k[0], v[0], *options, *quant, heads_first)

        transposed = [x.transpose(1, 2).contiguous() for x in operands]
        return attend(operands, mask, False), attend(transposed, None, True)

    return Case(Lambda(f), [(randn(3, ROOM), *operand(3, 4), *operand(ROOM, 2), *operand(ROOM, 2))])


def hadamard_transform():
    def f(_, *rows):
        return [llama.fast_hadamard_transform(x) for x in rows]

    return Case(Lambda(f), [(randn(8), randn(2, 3, 2048), randn(2, 28), randn(2, 28 * 64))])


def gated_delta_rule():
    def f(_, q, k, v, decay, rate, state):
        decays = decay, decay[..., 0].contiguous()
        return [llama.gated_delta_rule(q, k, v, each, rate, state) for each in decays]

    keys = torch.nn.functional.normalize(randn(2, 2, 3, 5), dim=-1)
    rest = randn(2, 2, 3, 6), rand(2, 2, 3, 5), rand(2, 2, 3), randn(2, 2, 5, 6)
    return Case(Lambda(f), [(randn(2, 4, 3, 5), keys, *rest)])


CASES = [
    causal_attention, attention_that_updates_its_caches, masked_attention_on_a_ring,
    one_sequence_on_a_ring, quantized_attention, hadamard_transform, gated_delta_rule,
]  # fmt: skip


def archive(source):
    return source


def functional_archive(source):
    functional = source.with_name("functional.pt2")
    torch.export.save(torch.export.load(source).run_decompositions({}), functional)
    return functional


def our_program(source):
    taper("compile", source, "-o", source.with_suffix(".pte"))
    return source.with_suffix(".pte")


def program_of_executorch(source):
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    edge = exir.to_edge(torch.export.load(source), compile_config=config)
    keep_state = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])
    source.with_suffix(".pte").write_bytes(edge.to_executorch(keep_state).buffer)
    return source.with_suffix(".pte")


@pytest.mark.parametrize(
    "convert", [archive, functional_archive, our_program, program_of_executorch]
)
@pytest.mark.parametrize("make", CASES)
def test_we_match_the_kernels_of_executorch(make, convert, tmp_path):
    torch.manual_seed(0)
    case = make()
    file = convert(export(case.module, case.calls[0], tmp_path / "model.pt2"))
    module = copy.deepcopy(case.module)
    expected = [pytorch_results(module, call) for call in case.calls]
    assert_match(run(file, case.calls, tmp_path)[0], expected)
