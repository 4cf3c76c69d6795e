// What the layer rules need beyond graph/ops.h.
#pragma once

#include <optional>
#include <string_view>

#include "graph/ops.h"

namespace taper::aten::layer {

using MaybeValue = std::optional<Value>;

inline Value power(Value x, double n) { return binary(prim::Binary::Pow, x, scalar(x, n)); }
inline Value square(Value x) { return x * x; }
inline Value relu(Value x) { return clamp(x, 0, kInfinity); }
inline Value log_sigmoid(Value x) { return clamp(x, -kInfinity, 0) - log1p(exp(-abs(x))); }
/// x where the condition holds, and zero elsewhere, even in place of a NaN.
inline Value only_where(Value condition, Value x) { return select(condition, x, scalar(x, 0)); }

/// 0, 1, ..., length - 1 in the same dtype as `like`.
Value iota_like(Value like, const Size& length);
/// x at one position of an axis, without that axis.
Value pick(Value x, int64_t axis, const Size& position);
/// Reads the sizes from `first` on. A negative one counts from the end.
Shape sizes_from(Value x, int64_t first);
/// The inverse of `gather`. The updates broadcast. Of repeated indices, the last wins.
Value put(Value x, int64_t axis, const Values& indices, Value updates);
/// The same, but it adds to x.
Value put_adding(Value x, int64_t axis, const Values& indices, Value updates);

/// The axes stay, with size 1. An infinite p gives an extreme, and 0 counts what is not zero.
Value p_norm(Value x, double p, const Dims& axes);
/// PyTorch's `matmul`: a vector serves as a row on the left and as a column on the right.
Value torch_matmul(Value a, Value b);
Value linear(Value x, Value weight, MaybeValue bias = {});
/// Normalizes the last axis: a layer norm if `centered`, else an RMS norm.
Value normalize(Value x, bool centered, double epsilon, MaybeValue weight = {},
                MaybeValue bias = {});

/// Refuses a layer that is in training mode, and says what it does there.
[[noreturn]] void refuse_training(std::string_view behavior);

}  // namespace taper::aten::layer
