"""The calls that the sweep times, as expressions over named inputs of a side `n`."""

from collections.abc import Callable

import torch
from torch import Tensor

SIDES = {"small": 64, "large": 1024}


def boxes(count: int, side: float) -> Tensor:
    corners = torch.rand(count, 2) * side * 0.7
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * side * 0.3], 1)


def positive_definite(*shape: int) -> Tensor:
    root = torch.randn(shape)
    return root @ root.mT / shape[-1] + torch.eye(shape[-1])


INPUTS: dict[str, Callable[[int], Tensor]] = {
    # Matrices of n by n.
    **dict.fromkeys(("x", "y", "z"), lambda n: torch.randn(n, n)),
    **dict.fromkeys(("p", "q"), lambda n: torch.rand(n, n) * 0.9 + 0.05),
    **dict.fromkeys(("i", "j"), lambda n: torch.randint(1, 12, (n, n))),
    **dict.fromkeys(("mask", "flags"), lambda n: torch.rand(n, n) < 0.5),
    "index": lambda n: torch.randint(n, (n, n)),
    "i32": lambda n: torch.randint(1, 1000, (n, n), dtype=torch.int32),
    "i8": lambda n: torch.randint(-100, 100, (n, n), dtype=torch.int8),
    "u8": lambda n: torch.randint(256, (n, n), dtype=torch.uint8),
    "f64": lambda n: torch.randn(n, n, dtype=torch.float64),
    "f16": lambda n: torch.randn(n, n).half(),
    "bf16": lambda n: torch.randn(n, n).bfloat16(),
    # Vectors.
    **dict.fromkeys(("v", "w"), lambda n: torch.randn(n)),
    "rows": lambda n: torch.randint(n, (n,)),
    "order": lambda n: torch.randperm(n),
    "edges": lambda n: torch.randn(n).sort().values,
    **dict.fromkeys(("line", "other"), lambda n: torch.randn(n * n)),
    "ids": lambda n: torch.randint(n * 16, (n * 32,)),
    "offsets": lambda n: torch.arange(0, n * 32, 16),
    # Short rows, and batches of small matrices.
    **dict.fromkeys(("points", "normals"), lambda n: torch.randn(n * n // 4, 3)),
    "table": lambda n: torch.randn(n * 16, 64),
    **dict.fromkeys(("tiny", "tinier"), lambda n: positive_definite(n * n // 64, 3, 3)),
    **dict.fromkeys(("small", "smaller"), lambda n: positive_definite(n // 4, 16, 16)),
    "square": lambda n: positive_definite(n // 16, n // 16),
    "heads": lambda n: torch.randn(1, 4, n // 4, 64),
    # Signals, images and volumes.
    "sound": lambda n: torch.randn(1, n * n // 4),
    "sequence": lambda n: torch.randn(2, 64, n * 4),
    "image": lambda n: torch.randn(2, 32, n // 8, n // 8),
    "photo": lambda n: torch.randn(1, 3, n // 2, n // 2),
    "pixels": lambda n: torch.randint(256, (1, 3, n, n), dtype=torch.uint8),
    "frame": lambda n: torch.randint(256, (n, n, 3), dtype=torch.uint8),
    "volume": lambda n: torch.randn(1, 8, n // 32, n // 16, n // 16),
    "grid": lambda n: torch.rand(2, n // 8, n // 8, 2) * 2.2 - 1.1,
    "flow": lambda n: torch.rand(1, n // 2, n // 2, 2) * 2.2 - 1.1,
    "grid3": lambda n: torch.rand(1, n // 32, n // 32, n // 32, 3) * 2.2 - 1.1,
    "shifts": lambda n: torch.randn(2, 18, n // 8 - 2, n // 8 - 2),
    "boxes": lambda n: boxes(n, n / 8),
    "regions": lambda n: torch.cat([torch.zeros(n // 4, 1), boxes(n // 4, n / 8)], 1),
}

# `weight(...)` is a constant of that shape. An operator that no expression calls is tried with each of
# GENERIC_ARGUMENTS in turn.
GENERIC_ARGUMENTS = (
    *("p", "p, q", "i, j", "p, 1", "p, q, z", "p, [1]", "p, 0, 1", "p, 0.2, 0.7", "[x, y]", "p, [n, n]"),
    *("v, w", "v", "[v, w]", "n", "[n, n]", "n, n", "[n, n], 1.5", "p, [n, n], 1.5", "0, 1, n * n", "mask"),
    *("p, 0.5, False", "p, 1, False", "image, 2", "image, [4, 4]", "volume, [2, 2, 2]", "sequence, [4]"),
    *("p, q, 1", "p, q, z, x", "p, [n // 2, n // 2]", "p, -1, torch.float32", "p, None, torch.float32"),
)

EXPRESSIONS = """
x + v; x * v[:, None]; x + y.T; x[:, ::2] + y[:, 1::2]; points * points[:, :1]; points - weight(3)
tiny * tinier[:, :1]; x ** 2; p ** 2.2; 2 ** x; torch.where(mask, x, y); x.masked_fill(mask, 0); x.lerp(y, 0.3)
x.clamp(y, z); x // p; x % p; torch.fmod(x, p); torch.div(x, p, rounding_mode="trunc"); (p + 1).acosh()
i + j; i * j; i // j; i % j; i < j; i.clamp(2, 9); i32 + i32 // 7; i32 >> 2; u8 // 2 + u8; u8 > 100; mask & flags
f64 * f64 + 1; f64.exp(); f64.sum(1); f16 * f16; bf16 + bf16; f16.softmax(1); torch.polar(p, x).real
x.half(); x.bfloat16(); x.double(); x.long(); x.int(); (p * 255).byte(); x.bool(); x.view(torch.int32)
u8.float(); i.float(); i.int(); i32.long(); f16.float(); bf16.float(); f64.float(); mask.float(); i8.float()
frame.permute(2, 0, 1).float() / 255; frame.flip(2); pixels.permute(0, 2, 3, 1); image.permute(0, 2, 3, 1)
x.T; u8.T; i.T; x[:, ::2]; x.flip(0); x.flip(1); x.roll(5, 1); x.repeat(2, 2); x.rot90(); x.narrow(1, 3, n // 2)
torch.stack([x, y], -1); torch.cat([points, normals], 1); torch.cat([x, y], 1); v.expand(n, n); x.unfold(1, 4, 2)
x.repeat_interleave(2, 1); v.repeat_interleave(rows % 4); x.as_strided((n // 2, n), (2, 1)); x.select(1, 3)
x.unflatten(1, (2, -1)); x.permute(1, 0); image.dsplit(2); x.slice_scatter(y[:, : n // 2], 1, 0, n // 2)
x.select_scatter(v, 1, 3); x.diagonal_scatter(v); x.as_strided_scatter(v, (n,), (2,)); v.diag_embed()
torch.diagflat(v); torch.block_diag(x, y); torch.kron(square, square[:16, :16]); torch.vander(v, 8)
torch.linalg.vander(v, N=8); torch.combinations(v); torch.cartesian_prod(v, w); torch.meshgrid(v, w, indexing="ij")
x.sum(0); x.sum(1); points.sum(1); points.sum(0); image.sum((0, 2, 3)); image.mean((2, 3)); image.mean(1)
x.amax(0); x.amax(1); points.amax(1); x.max(0); x.max(1); x.argmax(0); x.argmax(1); points.argmin(1); image.argmax(1)
i.sum(0); i.sum(1); i.amax(1); i.argmax(1); mask.sum(); mask.any(0); mask.all(1); u8.amax(); f16.sum(1); (p + 0.5).prod(0)
x.var(0); x.std(1); image.var((0, 2, 3)); x.norm(dim=1); points.norm(dim=1); x.norm(1); x.logsumexp(0); x.logsumexp(1)
(x * y).sum(1); torch.renorm(x, 2, 0, 1); torch.linalg.matrix_norm(x); torch.cov(x); torch.corrcoef(x); x.sum_to_size(1, n)
x.cumsum(0); line.cumsum(0); points.cumsum(1); i.cumsum(1); (p + 0.5).cumprod(1); x.cummax(0); x.logcumsumexp(0)
x.softmax(0); x.softmax(1); image.softmax(1); x.log_softmax(0); x.log_softmax(1); points.softmax(1)
x.sort(0); x.sort(1); line.sort(); i.sort(1, stable=True); points.sort(1); line.argsort(descending=True)
x.topk(5); x.topk(n // 4); line.topk(100); line.topk(n * n // 16); x.topk(5, 0); points.topk(2); x.median(1).values
x.kthvalue(5); x.quantile(0.3, 1); x.nanquantile(0.3, 1); i.mode(1).values; i.unique(); i.unique(return_inverse=True)
i.unique_consecutive(); i[:, :2].unique(dim=0); torch.searchsorted(edges, x); torch.bucketize(x, edges[::8]); torch.isin(index, rows)
mask.nonzero(); torch.where(mask); x[mask]; x.masked_select(mask); x.masked_scatter(mask, y); mask.nonzero_static(size=n)
index.flatten().bincount(); x.histc(64); torch.histogram(x, 64); F.one_hot(rows, n); torch.count_nonzero(x, 1)
x[rows]; x[:, rows]; x[rows, order]; x[index, index.T]; x.index_select(1, rows); x.gather(0, index); x.gather(1, index)
table.gather(0, ids[:, None].expand(-1, 64)); x.take(index); x.take_along_dim(index, 1); points[:, [2, 0]]
F.embedding(ids, weight(n * 16, 64)); F.embedding(ids.view(-1, 16), weight(n * 16, 64)).sum(1); table[ids] - table[ids.flip(0)]
F.embedding_bag(ids, weight(n * 16, 64), offsets); F.embedding_bag(ids, weight(n * 16, 64), offsets, mode="max")
F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=line[: n * 32]); F.embedding(ids, table.clone(), max_norm=1.0)
x.scatter(1, order.expand(n, n), y); x.scatter_add(0, index, y); x.scatter_add(1, index, y); x.scatter_reduce(1, index, y, "amax")
table.scatter_add(0, ids[: n * 16, None].expand(-1, 64), table); x.scatter_reduce(0, rows[:, None].expand(n, n), y, "mean")
x.scatter_reduce(0, rows[:, None].expand(n, n), y, "amax", include_self=False); x.index_reduce(0, rows, y, "amin")
x.index_add(0, rows, y); x.index_add(1, rows, y); table.index_add(0, ids, table[ids.flip(0)] * line[: n * 32, None])
x.index_copy(0, order, y); x.index_fill(1, rows, 0); x.index_put((rows, order), v); x.index_put((index, index.T), y, True); x.put(order, v)
x @ y; x @ v; v @ x; x[:4] @ y; x[:4] @ y.T; line @ other; tiny @ tinier; tiny @ tinier[..., :1]; small @ smaller; small @ smaller.mT
points @ weight(3, 3); F.linear(x, weight(n, n), weight(n)); F.linear(table, weight(1, 64)); x.addmm(y, z); v.addmv(x, w); x.addr(v, w)
small.baddbmm(small, smaller); small[0].addbmm(small, smaller); torch.einsum("bij,bij->b", small, smaller); torch.bmm(small, smaller)
torch.einsum("bhqd,bhkd->bhqk", heads, heads); torch.tensordot(small, smaller, ([1, 2], [1, 2])); torch.cross(points, normals, 1)
torch.linalg.cross(points, normals); torch.linalg.matrix_power(square, 3); torch.linalg.multi_dot([x, y, v]); f64 @ f64; torch._int_mm(i8, i8)
F.bilinear(table[:n], table[n : 2 * n], weight(16, 64, 64)); torch.cdist(table[:n], table[n : 2 * n]); torch.cdist(points[:n], normals[:n], 1); F.pdist(table[:n])
F.scaled_dot_product_attention(heads, heads, heads); F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
torch.linalg.inv(tiny); torch.linalg.inv(small); torch.linalg.inv(square); torch.linalg.det(tiny); torch.linalg.slogdet(small); torch.logdet(small)
torch.linalg.solve(tiny, tinier); torch.linalg.solve(small, smaller); torch.linalg.cholesky(tiny); torch.linalg.cholesky(small)
torch.linalg.solve_triangular(small, smaller, upper=True); torch.cholesky_solve(small, smaller); torch.linalg.qr(tiny); torch.linalg.qr(small)
torch.linalg.svdvals(tiny); torch.linalg.svdvals(small); torch.linalg.eigvalsh(tiny); torch.linalg.eigvalsh(small); torch.linalg.pinv(tiny); tiny.matrix_exp(); small.matrix_exp()
F.conv1d(sequence, weight(64, 64, 3)); F.conv1d(sequence, weight(64, 1, 4), padding=3, groups=64); F.conv1d(sequence, weight(64, 1, 31), groups=64)
F.conv1d(sound[None], weight(1, 1, 63)); F.conv1d(sound[None], weight(1, 1, 32), stride=2); F.conv2d(photo, weight(3, 1, 5, 5), padding=2, groups=3)
F.conv2d(photo, weight(6, 1, 3, 3), groups=3); F.conv2d(photo[:, :1], weight(1, 1, 3, 3)); F.conv2d(image, weight(32, 1, 3, 3), groups=32)
F.conv2d(image, weight(32, 32, 3, 3)); F.conv3d(volume, weight(8, 8, 3, 3, 3)); F.conv_transpose1d(sequence, weight(64, 32, 4), stride=2)
F.conv_transpose2d(image, weight(32, 16, 2, 2), stride=2); F.conv_transpose3d(volume, weight(8, 4, 2, 2, 2), stride=2)
F.max_pool1d(sequence, 3, 2); F.max_pool2d(image, 2); F.max_pool2d(photo, 3, 1, 1); F.max_pool3d(volume, 2); F.avg_pool1d(sequence, 4)
F.avg_pool2d(image, 2); F.avg_pool2d(photo, 5, 1, 2); F.avg_pool3d(volume, 2); F.avg_pool1d(sound[None], 16, 8)
F.max_pool1d(sequence, 2, return_indices=True); F.max_pool2d(image, 2, return_indices=True); F.max_pool3d(volume, 2, return_indices=True)
F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2); F.max_unpool3d(*F.max_pool3d(volume, 2, return_indices=True), 2)
F.adaptive_avg_pool1d(sequence, 7); F.adaptive_avg_pool2d(image, 7); F.adaptive_avg_pool3d(volume, 2); F.adaptive_max_pool1d(sequence, 7)
F.adaptive_max_pool2d(image, 7); F.adaptive_max_pool2d(image, 1); F.adaptive_max_pool3d(volume, 2)
F.interpolate(image, scale_factor=2); F.interpolate(image, scale_factor=2, mode="bilinear"); F.interpolate(image, scale_factor=1.5, mode="nearest-exact")
F.interpolate(photo, scale_factor=0.4, mode="bilinear"); F.interpolate(photo, scale_factor=1.5, mode="bicubic"); F.interpolate(photo, scale_factor=0.4, mode="area")
F.interpolate(photo, scale_factor=0.4, mode="bilinear", antialias=True); F.interpolate(photo, scale_factor=0.4, mode="bicubic", antialias=True)
F.interpolate(photo, scale_factor=0.4, mode="lanczos", antialias=True); F.interpolate(pixels, scale_factor=0.4); F.interpolate(pixels, scale_factor=0.4, mode="bilinear")
F.interpolate(pixels, scale_factor=0.4, mode="bicubic"); F.interpolate(frame.permute(2, 0, 1)[None], scale_factor=0.3, mode="bicubic", antialias=True)
F.interpolate(sequence, scale_factor=2); F.interpolate(sequence, scale_factor=2, mode="linear"); F.interpolate(sequence, scale_factor=2, mode="nearest-exact")
F.interpolate(sound[None], scale_factor=0.7, mode="linear"); F.interpolate(volume, scale_factor=2); F.interpolate(volume, scale_factor=2, mode="trilinear")
F.interpolate(volume, scale_factor=2, mode="nearest-exact"); F.pixel_shuffle(image, 2); F.pixel_unshuffle(image, 2); F.channel_shuffle(image, 4)
F.grid_sample(image, grid, align_corners=False); F.grid_sample(photo, flow, align_corners=True); F.grid_sample(photo, flow, "nearest", "border", True)
F.grid_sample(photo, flow, "bicubic", "reflection", False); F.grid_sample(volume, grid3, align_corners=False); F.affine_grid(tiny[:2, :2], (2, 3, n // 2, n // 2), False)
ops.roi_align(image, regions, 7, sampling_ratio=2); ops.roi_align(image, regions, 7); ops.roi_pool(image, regions, 7); ops.nms(boxes, v, 0.5)
ops.ps_roi_align(image, regions, 4, sampling_ratio=2); ops.ps_roi_pool(image, regions, 4); ops.box_iou(boxes, boxes); ops.deform_conv2d(image, shifts, weight(32, 32, 3, 3))
F.pad(image, (1, 1, 1, 1)); F.pad(image, (2, 2, 2, 2), "reflect"); F.pad(image, (2, 2, 2, 2), "replicate"); F.pad(image, (2, 2, 2, 2), "circular")
F.pad(sequence, (2, 2), "reflect"); F.pad(sequence, (2, 2), "replicate"); F.pad(volume, (1,) * 6, "reflect"); F.pad(volume, (1,) * 6, "replicate")
F.unfold(image, 3); F.fold(image.flatten(2), n // 8 + 1, 2); F.prelu(image, weight(32)); F.glu(x); F.gelu(x, approximate="tanh"); F.threshold(x, 0.1, 0)
F.layer_norm(x, (n,), v, w); F.layer_norm(points, (3,)); F.rms_norm(x, (n,), v); F.group_norm(image, 4, weight(32), weight(32)); F.instance_norm(image)
F.batch_norm(image, weight(32), weight(32).abs()); F.normalize(x); F.local_response_norm(image, 5); torch._weight_norm(x, v[:, None])
F.cross_entropy(x, rows); F.nll_loss(x, rows); F.nll_loss(image, index[: n // 4, : n // 8].reshape(2, n // 8, -1)); F.multi_margin_loss(x, rows)
F.cosine_embedding_loss(x, y, v.sign()); F.poisson_nll_loss(x, p); F.triplet_margin_loss(x, y, z); F.margin_ranking_loss(x, y, z.sign())
torch.lstm(sequence.mT, [weight(1, 2, 64)] * 2, [weight(256, 64)] * 2, False, 1, 0.0, False, False, True); torch.gru(sequence.mT, weight(1, 2, 64), [weight(192, 64)] * 2, False, 1, 0.0, False, False, True)
torch.rnn_tanh(sequence.mT, weight(1, 2, 64), [weight(64, 64)] * 2, False, 1, 0.0, False, False, True); torch.rnn_relu(sequence.mT, weight(1, 2, 64), [weight(64, 64)] * 2, False, 1, 0.0, False, False, True)
torch.lstm_cell(table, [table, table], weight(256, 64), weight(256, 64)); torch.gru_cell(table, table, weight(192, 64), weight(192, 64))
fft.rfft(line); fft.rfft(x, dim=0); fft.rfft(x[:, : n - 24]); fft.rfft(x[:, : n - 3]); fft.rfft2(image); fft.irfft(fft.rfft(x)); fft.ifft2(fft.fft2(x))
torch.stft(sound, 400, 160, window=weight(400), return_complex=True).abs(); torch.istft(torch.stft(sound, 512, return_complex=True), 512)
fft.ihfft(x); fft.ihfft2(x); fft.ihfftn(x); torch.view_as_real(torch.complex(x, y) * torch.complex(y, z)); torch.complex(x, y).imag; torch.complex(x, y).angle()
torch.rand(n, n); torch.randn(n, n); torch.randint(9, (n, n)); torch.randperm(n * n); torch.multinomial(p, 1); torch.normal(x, p); torch.mvlgamma(p + 2, 2)
torch.fake_quantize_per_tensor_affine(x, 0.05, 3, -128, 127); torch.gradient(x); torch.nn.utils.rnn.pad_sequence([x, y[: n // 2]])
"""


def expressions() -> list[str]:
    return [each.strip() for each in EXPRESSIONS.replace("\n", ";").split(";") if each.strip()]
