"""Small networks of the usual kinds, and modules that mutate, alias and nest."""

import math

import torch
import torch.nn.functional as F
from harness import Case, Lambda, case
from torch import nn, randint, randn


def conv_block(inputs, outputs, size, activation, **options):
    norm = nn.BatchNorm2d(outputs)
    for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(statistic, 0.5, 1.5)
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    return nn.Sequential(convolution, norm, activation)


def residual_network():
    def f(m, x):
        x = F.max_pool2d(m.stem(x), 3, 2, 1)
        y = m.body(x)
        y += x
        return m.head(F.adaptive_avg_pool2d(y.relu_(), 1).flatten(1))

    stem = conv_block(3, 32, 7, nn.ReLU(inplace=True), stride=2)
    body = nn.Sequential(conv_block(32, 32, 3, nn.ReLU()), conv_block(32, 32, 3, nn.Identity()))
    return case(Lambda(f, stem=stem, body=body, head=nn.Linear(32, 10)), randn(1, 3, 96, 96))


def mobile_network():
    def f(m, x):
        y = m.depthwise(m.expand(x))
        y = y * F.hardsigmoid(m.excite(y.mean((2, 3), keepdim=True)))
        return F.interpolate(m.project(y) + x, scale_factor=2, mode="bilinear")

    parts = {
        "expand": conv_block(12, 40, 1, nn.Hardswish(inplace=True)),
        "depthwise": conv_block(40, 40, 5, nn.SiLU(inplace=True), groups=40),
        "excite": nn.Conv2d(40, 40, 1),
        "project": conv_block(40, 12, 1, nn.ReLU6()),
    }
    return case(Lambda(f, **parts), randn(2, 12, 9, 9))


def language_model():
    def f(m, ids, mask):
        x = m.embed(ids)
        q, k, v = (t.view(2, 6, 4, 8).transpose(1, 2) for t in m.qkv(m.norm(x)).split(32, -1))
        attended = F.scaled_dot_product_attention(q, k, v, mask[:, None, None].bool())
        x = x + m.out(attended.transpose(1, 2).reshape(2, 6, 32))
        h = m.up(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * m.gain)
        h = 0.5 * h * (1 + torch.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h.pow(3))))
        return F.linear(x + m.down(h), m.embed.weight)

    parts = {
        "embed": nn.Embedding(200, 32),
        "norm": nn.LayerNorm(32),
        "qkv": nn.Linear(32, 96),
        "out": nn.Linear(32, 32),
        "gain": nn.Parameter(randn(32)),
        "up": nn.Linear(32, 64),
        "down": nn.Linear(64, 32, bias=False),
    }
    mask = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]])
    return case(Lambda(f, **parts), randint(0, 200, (2, 6)), mask)


def transformer_layers():
    layers = nn.Transformer(16, 2, 1, 1, 32, batch_first=True)
    return case(layers, randn(2, 5, 16), randn(2, 3, 16))


def channels_last():
    module = conv_block(4, 6, 3, nn.GELU()).to(memory_format=torch.channels_last)
    # ExecuTorch's runtime then wants the input in that order too.
    x = randn(1, 4, 5, 5).contiguous(memory_format=torch.channels_last)
    return case(Lambda(lambda m, x: m.block(x).flatten(1), block=module), x)


def writes_through_views():
    def f(x):
        y = x.clone()
        earlier = y.t()[1:]
        y[0].mul_(2)
        y[:, ::2] += 1
        y.view(-1)[5] = 7
        y.split(2, 1)[1].zero_()
        y[y > 1.5] = 0.5
        torch.add(x[0], 1, out=y[2])
        flat = y.unsqueeze_(0).flatten()
        flat.sub_(3)
        return y, earlier + 0

    return case(f, randn(3, 4))


def aliases_only_where_pytorch_does():
    def f(x):
        y = x * 1
        copies = y.t().reshape(-1), y.t().contiguous(), y.to(y.dtype, copy=True), y.half()
        views = y.reshape(-1), y.contiguous(), y.to(y.dtype), y.detach()
        for k, tensor in enumerate(copies + views):
            tensor.add_(2**k)
        return y, copies[:3]

    return case(f, randn(3, 4))


def no_grad_region():
    def f(m, x):
        with torch.no_grad():
            y = m.linear(x)
            y[0] = 1
        return y * m.linear.bias

    return case(Lambda(f, linear=nn.Linear(3, 3)), randn(2, 3))


def mutated_input():
    def f(x, y):
        before = x + y
        x[1:].mul_(y[1:])
        return before, x.sum()

    return case(f, randn(4), randn(4))


def buffers_keep_their_writes():
    def f(m, x, position):
        before = m.cache.view(2, 6) * 2
        m.cache[position] = x
        m.cache.index_copy_(0, 2 - position, -x)
        m.count += 1
        return before, m.cache.view(-1)[:6] * m.count

    module = Lambda(f, cache=randn(3, 4), count=torch.tensor(5))
    return Case(module, [(randn(1, 4), torch.tensor([k])) for k in (0, 2, 0)])


def nested_and_repeated_values():
    def f(m, batch, factor):
        y = batch["a"] * factor + batch["b"][0]
        return {"twice": (y, y), "input": batch["a"], "weight": m.weight, "none": None}

    inputs = {"a": randn(3), "b": [randn(3), randn(2)]}
    return case(Lambda(f, weight=randn(2)), inputs, 3)


NETWORKS = [residual_network, mobile_network, language_model]
CASES = [
    *NETWORKS, transformer_layers, channels_last, writes_through_views,
    aliases_only_where_pytorch_does, no_grad_region, mutated_input, buffers_keep_their_writes,
    nested_and_repeated_values,
]  # fmt: skip
