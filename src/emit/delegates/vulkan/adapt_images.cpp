#include "base/integers.h"
#include "emit/delegates/vulkan/images.h"
#include "emit/delegates/vulkan/layouts.h"
#include "passes/decompose.h"

namespace taper::emit::vulkan {
namespace {

/// Each group costs two dispatches, so more of them are better left to the CPU.
constexpr int64_t kMostSeparateGroups = 64;

/// Pads a batch's images and convolves them as one tall image, so that the filter is packed once.
Rewritten stack_batch(prim::Convolution op, Value x, const Specs& specs) {
  const Value images = x.operand(0);
  if (!images.size(2).is_fixed()) return std::nullopt;
  prim::Window& rows = op.windows[0];
  const int64_t height = images.size(2).value();
  const int64_t pitch = round_up(rows.pad_before + height + rows.pad_after, rows.stride);
  const Value padded = pad(images, 2, rows.pad_before, pitch - height - rows.pad_before);
  rows.pad_before = rows.pad_after = 0;
  const Value stacked = unsqueeze(flatten(transpose(padded, 0, 1), 1, 2), 0);
  // With these last rows, every image has as many windows.
  const Value tall = pad(stacked, 2, 0, std::max<int64_t>(rows.span() - rows.stride, 0));
  const Value result = x.builder().add(op, {tall, x.operand(1), x.operand(2)});
  if (!fits(tall.node().type, kImage, specs) || !fits(result.node().type, kImage, specs))
    return std::nullopt;
  const Value split = reshape(result, {x.size(1), x.size(0), pitch / rows.stride, x.size(3)});
  return transpose(slice(split, 2, 0, x.size(2)), 0, 1);
}

Rewritten regroup(const prim::Convolution& op, Value x) {
  const Value image = x.operand(0);
  const Value filter = x.operand(1);
  const Value bias = x.operand(2);
  const Size& inputs = filter.size(1);
  const Size outputs = floor_div(filter.size(0), op.groups);
  if (inputs == 1) {
    return x.builder().add(prim::Convolution{op.windows, filter.size(0).value()},
                           {repeat_each(image, 1, outputs), filter, bias});
  }
  if (op.groups > kMostSeparateGroups) return std::nullopt;
  Values parts;
  for (int64_t group = 0; group < op.groups; ++group) {
    const auto share = [&](Value weight) { return slice(weight, 0, outputs * group, outputs); };
    parts.push_back(
        x.builder().add(prim::Convolution{op.windows, 1},
                        {slice(image, 1, inputs * group, inputs), share(filter), share(bias)}));
  }
  return concat(parts, 1);
}

/// Convolves with strides equal to the dilations, and drops the surplus results.
Rewritten stride_afterwards(const prim::Convolution& op, Value x) {
  prim::Convolution dense = op;
  for (prim::Window& window : dense.windows) {
    if (window.stride % window.dilation != 0) return std::nullopt;
    window.stride = window.dilation;
  }
  Value result = x.builder().add(dense, x.operands());
  for (const int64_t axis : {2, 3}) {
    const prim::Window& window = op.windows[axis - 2];
    result = slice(result, axis, 0, x.size(axis), window.stride / window.dilation);
  }
  return result;
}

Rewritten adapt_convolution(const prim::Convolution& op, Value x, const Specs& specs) {
  if (x.size(0) != 1) return stack_batch(op, x, specs);
  const Dims filter = fixed_dims(x.operand(1).shape());
  if (!has_usable_groups(op, filter)) return regroup(op, x);
  if (!has_usable_strides(op, filter)) return stride_afterwards(op, x);
  return has_usable_padding(op, filter, x.operand(0).shape()) ? std::nullopt : decompose(x);
}

/// Adaptive pooling is ordinary pooling where the sizes divide.
Rewritten adapt_area(Value x) {
  prim::Pool pool{prim::Pool::Mean, {}, false};
  for (const int64_t axis : {2, 3}) {
    const int64_t from = x.operand(0).size(axis).value();
    const int64_t to = x.size(axis).value();
    if (from % to != 0) return std::nullopt;
    pool.windows.push_back({.size = from / to, .stride = from / to});
  }
  return x.builder().add(pool, {x.operand(0)});
}

}  // namespace

Rewritten adapt_image(Value x, const Specs& specs) {
  if (x.rank() == 3) return as_two_dimensional(x);
  if (x.rank() != 4) return std::nullopt;
  if (const auto* resize = x.as<prim::Resize>()) {
    if (!is_fixed(x.shape()) || !is_fixed(x.operand(0).shape())) return std::nullopt;
    return resize->kind == prim::Resize::Area ? adapt_area(x) : decompose(x);
  }
  if (!x.operand(1).is_constant() || !x.operand(2).is_constant()) return std::nullopt;
  const auto* convolution = x.as<prim::Convolution>();
  return convolution != nullptr ? adapt_convolution(*convolution, x, specs) : decompose(x);
}

}  // namespace taper::emit::vulkan
