"""Families of layers, each as a small function that uses many of them."""

import torch
import torch.nn.functional as F
import torchvision
from harness import Lambda, case
from torch import fft, nn, rand, randint, randn, view_as_complex, view_as_real

aten = torch.ops.aten


def as_real(results):
    """Arrays cross the border of a program as reals."""
    return [view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]


def recurrent_networks():
    def f(m, x, h, c):
        return m.lstm(x, (h, c)), m.gru(x), m.tanh(x[0]), m.relu(x[:1])

    layers = {
        "lstm": nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True, proj_size=3),
        "gru": nn.GRU(4, 5, 2, bidirectional=True),
        "tanh": nn.RNN(4, 3, bias=False),
        "relu": nn.RNN(4, 3, nonlinearity="relu"),
    }
    return case(Lambda(f, **layers), randn(2, 3, 4), randn(4, 2, 3), randn(4, 2, 6))


def recurrent_cells():
    def f(m, x, h):
        return m.lstm(x, (h, -h)), m.gru(x, h), m.tanh(x[0]), m.relu(x, h)

    cells = {
        "lstm": nn.LSTMCell(4, 5),
        "gru": nn.GRUCell(4, 5),
        "tanh": nn.RNNCell(4, 5),
        "relu": nn.RNNCell(4, 5, bias=False, nonlinearity="relu"),
    }
    return case(Lambda(f, **cells), randn(2, 4), randn(2, 5))


def integer_images():
    def f(x, w):
        return (
            F.conv2d(x, w, padding=1), F.conv_transpose2d(x, w, stride=2), F.max_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, True, divisor_override=4),
        )  # fmt: skip

    images, weight = randint(-99, 99, (2, 2, 6, 5)), randint(-9, 9, (2, 2, 3, 2))
    return case(f, images, weight, all_on_cpu=False)


def patches():
    def f(x, w):
        window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}
        columns = F.unfold(x, **window)
        return (
            columns, F.fold(columns, (6, 7), **window), F.fold(F.unfold(x[0], 2), (6, 7), 2),
            torch.conv_tbc(x[0], w, w[0, 0], 1),
        )  # fmt: skip

    return case(f, randn(2, 3, 6, 7), randn(2, 7, 4))


def image_gradients():
    def f(x, w):
        results = []
        for transposed in (False, True):
            options = [2, 3], [1, 0], [1, 2], transposed, [int(transposed), 0], 2
            y = aten.convolution(x, w, None, *options)
            results += aten.convolution_backward(y, x, w, [4], *options, [True] * 3)
        y, indices = F.max_pool2d(x, 3, 1, return_indices=True)
        window = [3, 3], [1, 1], [0, 0], [1, 1], False
        return results, aten.max_pool2d_with_indices_backward(y, x, *window, indices)

    return case(f, randn(2, 4, 8, 9), randn(4, 2, 3, 2), all_on_cpu=False)


def uneven_pools():
    def f(x):
        y, indices = F.max_pool2d(x[1], 2, return_indices=True)
        return (
            F.adaptive_max_pool2d(x, (3, 9), True), F.adaptive_max_pool3d(x, (2, 4, 1), True),
            F.adaptive_max_pool1d(x[0], 4, True), F.max_unpool2d(y, indices, 2, output_size=(7, 6)),
            F.avg_pool2d(x[1], 3, 2, 1, True, False, 5),
        )  # fmt: skip

    x = randint(4, (2, 3, 7, 6)).float()
    x[0, 0, 1, :2] = torch.nan
    return case(f, x, all_on_cpu=False)


def antialiasing():
    def f(x):
        targets = [
            {"size": (4, 20)}, {"size": (11, 1), "align_corners": True}, {"scale_factor": 0.37},
            {"size": (5, 6), "align_corners": True},
        ]  # fmt: skip
        modes = "bilinear", "bicubic", "lanczos"
        return [
            F.interpolate(x, mode=mode, antialias=True, **target)
            for mode in modes
            for target in targets
            if mode != "lanczos" or "align_corners" not in target
        ]

    return case(f, randn(1, 2, 11, 13))


def antialiased_uint8():
    def f(x):
        modes, sizes = ("bilinear", "bicubic"), ((4, 20), (11, 3))
        return [F.interpolate(x, size, mode=m, antialias=True) for m in modes for size in sizes]

    image = randint(256, (1, 3, 11, 13), dtype=torch.uint8)
    return case(f, image, all_on_cpu=False)


def grids():
    def f(x, volume, theta):
        results = []
        for align, padding in (True, "zeros"), (False, "border"), (False, "reflection"):
            grid = F.affine_grid(theta[:, :2, :3], (2, 3, 4, 3), align)
            for mode in "bilinear", "nearest", "bicubic":
                results.append(F.grid_sample(x, grid, mode, padding, align))
            grid = F.affine_grid(theta, (2, 1, 2, 1, 3), not align)
            results.append(F.grid_sample(volume, grid, "bilinear", padding, not align))
        return results

    return case(
        f, randn(2, 3, 5, 6), randn(2, 2, 3, 4, 1), randn(2, 3, 4), executorch_compiles=False
    )


def shrinks_and_native_norms():
    def f(x, odd, mean):
        statistics = None, mean, mean, mean.abs()
        return (
            F.threshold(odd, 0.5, 7), F.hardshrink(odd), F.softshrink(odd, 0.3), F.rrelu(x),
            aten.log_sigmoid_forward(x)[0], aten._prelu_kernel(x, mean[:, None]),
            aten.native_batch_norm(x, *statistics, False, 0.1, 1e-3)[0],
            aten.native_batch_norm(x, mean, None, None, None, True, 0.1, 1e-3),
            aten._native_batch_norm_legit_functional(x, *statistics, False, 0.1, 1e-3)[0],
            torch.norm_except_dim(x, 2, 1), aten._fused_rms_norm(x, [3, 4], None, 1e-3),
        )  # fmt: skip

    odd = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.5, -0.5, 0.2, 0.6])
    return case(f, randn(2, 3, 4), odd, randn(3), executorch_compiles=False)


def more_matmuls():
    def f(a, b, v):
        m = b[0, :3]
        return (
            torch.addbmm(v, a, b, beta=2, alpha=3), torch.addr(m, v, v, beta=0), torch.inner(a, a),
            torch.inner(v[0], a), torch.vdot(v, v), torch.tensordot(a, b, ([0, 2], [0, 1])),
            torch.tensordot(v, m, 0), F.bilinear(a[0], m, b, v[:2]), torch.cross(m, m.t(), 0),
            torch.linalg.cross(b, v[None, None]), torch.linalg.multi_dot([v, a[0], b[0], v]),
            torch.linalg.matrix_power(m, 5), torch.linalg.vecdot(b, v),
            torch.einsum("ii", m), torch.einsum("ba,Ac", m, a[0]),
            torch.einsum("iji,j", b[:, :3, :2], v), torch.einsum("...ij,...jk", a, b[:, :1]),
        )  # fmt: skip

    return case(f, randn(2, 3, 4), randn(2, 4, 3), randn(3))


def fused_attention():
    def f(m, x, hidden):
        layer, heads = m.layer, m.layer.self_attn
        attention = 8, 2, heads.in_proj_weight, heads.in_proj_bias, *heads.out_proj.parameters()
        parts = layer.norm1, layer.norm2, layer.linear1, layer.linear2
        rest = [weight for part in parts for weight in part.parameters()]
        q = x.view(2, 2, 3, 4)
        return (
            aten._native_multi_head_attention(x, x, x, *attention, hidden, True, True, 1),
            aten._transformer_encoder_layer_fwd(x, *attention, True, False, 1e-5, *rest, hidden, 1),
            aten._transformer_encoder_layer_fwd(x, *attention, False, True, 1e-5, *rest),
            aten._scaled_dot_product_flash_attention_for_cpu(q, q, -q, is_causal=True),
            aten._scaled_dot_product_attention_math(q, q, -q, x[0, :, :3], scale=0.3),
        )

    module = Lambda(f, layer=nn.TransformerEncoderLayer(8, 2, 12)).requires_grad_(False)
    hidden = torch.tensor([[False, False, True], [False, True, False]])
    return case(module, randn(2, 3, 8), hidden, executorch_compiles=False)


def distances():
    def f(a, b):
        return (
            [torch.cdist(a, b[:4], p) for p in (0, 0.5, 1, 2, torch.inf)], torch.cdist(a, b),
            F.pdist(b), F.pdist(a[0], 3), F.cosine_similarity(a, b[:3, :1], -1),
            F.pairwise_distance(a, b[0], keepdim=True), torch.dist(a, b[0], 1.5),
            torch.renorm(a, 2, 1, 3.0),
        )  # fmt: skip

    return case(f, randn(2, 3, 5), randn(27, 5) + 3)


def embedding_bags():
    def f(table, indices, offsets, weights):
        return (
            [F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=padding)
             for mode in ("sum", "mean", "max") for padding in (None, -2)],
            F.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights),
            F.embedding_bag(indices, table, offsets, mode="max", include_last_offset=True),
            F.embedding_bag(indices.view(2, 3), table),
        )  # fmt: skip

    indices, offsets = torch.tensor([3, 1, 1, 3, 0, 4]), torch.tensor([0, 1, 1, 4, 6])
    return case(f, randn(5, 3), indices, offsets, randn(6), all_on_cpu=False)


def losses():
    def f(x, y, labels, weights):
        p, sign, row = y.sigmoid(), y.sign(), labels[:, 1]
        a, b = x[..., 0], y[..., 0]
        results = []
        for reduction in "none", "mean", "sum":
            how = {"reduction": reduction}
            results += [
                F.mse_loss(x, y, **how), F.l1_loss(x, y, **how), F.huber_loss(x, y, delta=2, **how),
                F.smooth_l1_loss(x, y, beta=0.5, **how), F.kl_div(x, y.relu(), **how),
                F.nll_loss(a, row, weights, ignore_index=1, **how), F.nll_loss(a[0], row[0], **how),
                F.cross_entropy(x, labels, weights, ignore_index=2, label_smoothing=0.2, **how),
                F.cross_entropy(x, p, weights, label_smoothing=0.1, **how),
                F.binary_cross_entropy(x.sigmoid(), p, weights[:2], **how),
                F.binary_cross_entropy_with_logits(x, p, pos_weight=weights[:2], **how),
                F.poisson_nll_loss(x, 3 * p, full=True, **how), F.soft_margin_loss(x, sign, **how),
                F.margin_ranking_loss(x, y, sign, 0.3, **how),
                F.hinge_embedding_loss(x, sign, **how),
                F.multi_margin_loss(a, row, 2, 0.7, weights, **how),
                F.cosine_embedding_loss(a, b, sign[:, 0, 0], -0.2, **how),
                F.triplet_margin_loss(a, b, x[..., 1], swap=True, **how),
            ]  # fmt: skip
        return results

    labels = torch.tensor([[0, 1], [2, 3], [1, 2]])
    return case(f, randn(3, 4, 2), randn(3, 4, 2), labels, rand(4))


def rotary_embedding():
    def f(x, angles):
        turned = view_as_complex(x.view(2, 3, 4, 2)) * torch.polar(torch.ones_like(angles), angles)
        return view_as_real(turned).flatten(2)

    return case(f, randn(2, 3, 8), randn(3, 4))


def complex_arithmetic():
    def f(pairs, x, index):
        z, w = view_as_complex(pairs), torch.complex(x, x.flip(0))
        return as_real((
            z + w, 2 - z, z - x, z * w, z * 2j, x * z, z / w, x / z, -z, z.abs(), z.angle(),
            z.conj() * w, z.exp(), z.log(), z.sqrt(), z**2, z**1.5, z.real, z.imag, z.sgn(),
            z @ z.mH, z.sum(0), z.mean(), z.t()[1:], z[index], torch.cat([z, x[None]]), z == w,
            F.pad(z, (1, 0)), torch.where(x > 0, z, 1.5), torch.einsum("ij,j->i", z, w),
            x.to(torch.complex64) + 1j, torch.zeros_like(z) + w, torch.linalg.vector_norm(z),
        ))  # fmt: skip

    inputs = randn(2, 3, 2), randn(3), torch.tensor([1, 1, 0])
    return case(f, *inputs, executorch_compiles=False, all_on_cpu=False)


def fourier_transforms():
    def f(x):
        z = torch.complex(x, x.flip(1))
        return as_real((
            fft.fft(x), fft.ifft(z, 4, 1, "ortho"), fft.rfft(x, 9), fft.irfft(z), fft.irfft(z, 5),
            fft.hfft(z, norm="forward"), fft.ihfft(x), fft.fft2(z), fft.ifftn(z, (3, -1)),
            fft.rfftn(x), fft.irfft2(z, (4, 15)), fft.hfft2(z), fft.ihfftn(x, dim=(2, 0)),
            fft.fftshift(z), fft.ifftshift(x, 1), fft.fftfreq(5, 0.1), fft.rfftfreq(6),
        ))  # fmt: skip

    return case(f, randn(2, 5, 6))


def long_fourier_transforms():
    def f(x):
        # A square, a small and a large prime, twice that prime, and two levels of factors.
        spectra = [fft.rfft(x, n) for n in (400, 131, 521, 1042, 20000)]
        return as_real([*spectra, fft.ifft(spectra[3], 521), fft.irfft(spectra[0])])

    return case(f, randn(2, 1000))


def spectrograms():
    def f(x, window):
        z = torch.stft(x, 16, 3, 12, window, return_complex=True)
        both = torch.stft(x[0], 12, window=window, normalized=True, onesided=False, center=False,
                          return_complex=True)  # fmt: skip
        return as_real((
            z, both, torch.istft(z, 16, 3, 12, window),
            torch.istft(z, 16, 3, 12, window, length=31),
            torch.istft(both, 12, window=window, normalized=True, return_complex=True),
        ))  # fmt: skip

    return case(f, randn(2, 40), rand(12) + 0.5)


def boxes(count, extent):
    corners = extent * rand(count, 2) - 2
    return torch.cat([corners, corners + extent * rand(count, 2)], 1)


def non_maximum_suppression():
    def f(boxes, scores):
        return [torchvision.ops.nms(boxes, scores, threshold) for threshold in (0.1, 0.5)]

    return case(
        f, boxes(60, 20), randint(20, (60,)).float(), executorch_compiles=False, all_on_cpu=False
    )


def regions():
    def f(x, regions):
        align = torch.ops.torchvision.roi_align
        return (
            align(x, regions, 0.5, 2, 3, 2, False), align(x, regions, 0.7, 3, 2, -1, True),
            torch.ops.torchvision.roi_pool(x, regions, 0.6, 2, 3),
        )  # fmt: skip

    regions = torch.cat([randint(2, (9, 1)), boxes(9, 18)], 1)
    return case(f, randn(2, 3, 8, 9), regions, executorch_compiles=False)


def position_sensitive_regions():
    def f(x, regions):
        align = torch.ops.torchvision.ps_roi_align
        return (
            align(x, regions, 0.5, 2, 3, 2), align(x, regions, 0.7, 3, 2, -1),
            torch.ops.torchvision.ps_roi_pool(x, regions, 0.6, 2, 3),
        )  # fmt: skip

    regions = torch.cat([randint(2, (9, 1)), boxes(9, 18)], 1)
    return case(f, randn(2, 12, 8, 9), regions, executorch_compiles=False)


def deformable_convolution():
    def f(x, offsets, weight, mask):
        deform = torchvision.ops.deform_conv2d
        window = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 2)}
        return (
            deform(x, offsets, weight, weight[:, 0, 0, 0], mask=mask, **window),
            deform(x, offsets[:, :12], weight, **window),
        )

    inputs = randn(2, 4, 5, 6), randn(2, 24, 3, 4), randn(6, 2, 3, 2), rand(2, 12, 3, 4)
    return case(f, *inputs, executorch_compiles=False)


CASES = [
    recurrent_networks, recurrent_cells, integer_images, patches, image_gradients, uneven_pools,
    antialiasing, antialiased_uint8, grids, shrinks_and_native_norms, more_matmuls,
    fused_attention, distances, embedding_bags, losses, rotary_embedding, complex_arithmetic,
    fourier_transforms, long_fourier_transforms, spectrograms, non_maximum_suppression, regions,
    position_sensitive_regions, deformable_convolution,
]  # fmt: skip
