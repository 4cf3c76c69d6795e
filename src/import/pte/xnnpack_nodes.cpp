#include "import/pte/xnnpack_nodes.h"

#include <algorithm>

#include "aten/operator.h"
#include "base/check.h"
#include "base/layout.h"
#include "formats/xnnpack_kinds.h"
#include "graph/ops.h"

namespace taper::xnn {
namespace {

using prim::Window;
using Inputs = std::vector<Imported>;

Dims to_channels_last() { return {0, 2, 3, 1}; }

/// So that a node ends in the very graph that its source does.
Value call(std::string_view name, const std::vector<aten::Argument>& arguments) {
  Builder& builder = arguments[0].as<Value>()->builder();
  return aten::Operator::find(name).value().apply(builder, arguments)[0];
}

/// The value's axis that the payload knows by this number.
int64_t axis_of(const Imported& x, int64_t axis) {
  require(axis < x.value.rank(), "there is no axis {} in {}", axis, to_string(x.value.node().type));
  return x.is_channels_last ? to_channels_last()[axis] : axis;
}

/// The inputs, all in the same layout, and what is made of them.
Imported alike(const Inputs& inputs, const auto& combine) {
  const bool are_images =
      std::ranges::any_of(inputs, &Imported::is_channels_last) &&
      std::ranges::all_of(inputs, [](const Imported& x) { return x.value.rank() <= 4; });
  Values values;
  values.reserve(inputs.size());
  for (const Imported& x : inputs)
    values.push_back(are_images ? Imported{with_rank(x.value, 4), x.is_channels_last}.image()
                                : x.stored());
  return {combine(values), are_images};
}

Value elementwise(const Node& node, const Values& x) {
  for (const auto& [stored, kind] : kUnaryKinds) {
    if (node.kind == stored) return unary(kind, x[0]);
  }
  for (const auto& [stored, kind] : kBinaryKinds) {
    if (node.kind == stored) return binary(kind, x[0], x[1]);
  }
  switch (node.kind) {
    case Kind::Square: return x[0] * x[0];
    case Kind::LeakyReLU: return call("leaky_relu", {{x[0]}, {node.number}});
    case Kind::ELU: return call("elu", {{x[0]}, {node.number}, {1.0}, {1.0}});
    case Kind::PReLU: return call("_prelu_kernel", {{x[0]}, {x[1]}});
    default: return x[0];  // A copy, a conversion, or a clamp to the node's limits.
  }
}

// Moving data

void require_one_for_each_axis(const Node& node, const Imported& x) {
  require(std::ssize(node.first) == x.value.rank() && node.second.size() == node.first.size(),
          "it has {} and {} numbers for {}", node.first.size(), node.second.size(),
          to_string(x.value.node().type));
}

Imported sliced(const Node& node, Imported x) {
  require_one_for_each_axis(node, x);
  for (int64_t k = 0; k < x.value.rank(); ++k) {
    const int64_t axis = axis_of(x, k);
    // A size of 0 takes a whole axis, but only from its start.
    const Size length =
        node.second[k] == 0 && node.first[k] == 0 ? x.value.size(axis) : node.second[k];
    x.value = slice(x.value, axis, node.first[k], length);
  }
  return x;
}

Imported padded(const Node& node, const Imported& x) {
  require_one_for_each_axis(node, x);
  prim::Pad pad{Shape(node.first.size()), Shape(node.first.size()), node.number};
  for (int64_t k = 0; k < x.value.rank(); ++k) {
    pad.before[axis_of(x, k)] = node.first[k];
    pad.after[axis_of(x, k)] = node.second[k];
  }
  return {x.value.builder().add(pad, {x.value}), x.is_channels_last};
}

Value reshaped(const Node& node, Value x) {
  std::vector<aten::Argument> sizes;
  sizes.reserve(node.first.size());
  for (const int64_t size : node.first) sizes.push_back({Size(size == 0 ? -1 : size)});
  return call("view", {{x}, {std::move(sizes)}});
}

Imported concatenated(const Node& node, const Inputs& parts) {
  const auto first_image = std::ranges::find_if(parts, &Imported::is_channels_last);
  const Imported& model = first_image == parts.end() ? parts[0] : *first_image;
  for (const Imported& part : parts)
    require(part.value.rank() == model.value.rank(), "its parts differ in rank");
  return alike(parts,
               [&](const Values& values) { return concat(values, axis_of(model, node.axis)); });
}

// Matmuls and convolutions

Value fully_connected(const Node& node, const Inputs& inputs) {
  Value weight = inputs[1].stored();
  if ((node.flags & kTransposesWeights) != 0) weight = permute(weight, {1, 0});
  return call("linear",
              {{inputs[0].stored()},
               {weight},
               inputs.size() > 2 ? aten::Argument{inputs[2].stored()} : aten::Argument{}});
}

Value batched_product(const Node& node, Value a, Value b) {
  return matmul(a, (node.flags & kTransposesWeights) != 0 ? transpose(b, -2, -1) : b);
}

/// A filter is [O, H, W, I / groups], but a depthwise one [1, H, W, O].
Value convolution(const Node& node, const Inputs& inputs) {
  const Value x = inputs[0].image();
  Value filter = inputs[1].image();
  if (node.kind == Kind::DepthwiseConv2d) filter = transpose(filter, 0, 1);
  const Value bias = inputs.size() > 2 ? inputs[2].stored() : full(x, {filter.size(0)}, 0);
  if (node.kind != Kind::ConvTranspose2d)
    return x.builder().add(prim::Convolution{node.windows, node.groups}, {x, filter, bias});
  require(node.groups > 0, "it has no groups");
  const Value grouped = unflatten(filter, 0, {node.groups, floor_div(filter.size(0), node.groups)});
  return x.builder().add(prim::TransposedConvolution{node.windows, node.groups},
                         {x, flatten(transpose(grouped, 1, 2), 0, 1), bias});
}

// Pools

Value pool(prim::Pool::Kind kind, const std::vector<Window>& windows, bool ceil, Value x) {
  return x.builder().add(prim::Pool{kind, windows, ceil}, {x});
}

/// ExecuTorch spells `ceil_mode` as more padding at the end, which needs no copy if it is
/// recognized.
Value max_pool(const std::vector<Window>& windows, Value x) {
  std::vector<Window> even = windows;
  std::vector<Window> bare = windows;
  Value wide = x;
  bool is_usual = true;
  for (const int64_t k : {0, 1}) {
    const Window& window = windows[k];
    even[k].pad_after = window.pad_before;
    bare[k].pad_before = bare[k].pad_after = 0;
    wide = pad(wide, 2 + k, window.pad_before, window.pad_after, -kInfinity);
    is_usual = is_usual && 2 * window.pad_before <= window.span();
  }
  if (is_usual && even == windows) return pool(prim::Pool::Max, even, false, x);
  const Value spelt_out = pool(prim::Pool::Max, bare, false, wide);
  if (!is_usual) return spelt_out;
  const Value rounded_up = pool(prim::Pool::Max, even, true, x);
  return rounded_up.shape() == spelt_out.shape() ? rounded_up : spelt_out;
}

/// XNNPACK's mean does not count padding, which is uneven only where it stands for `ceil_mode`.
Value mean_pool(const std::vector<Window>& windows, Value x) {
  std::vector<Window> even = windows;
  for (Window& window : even) window.pad_after = window.pad_before;
  const Value pooled = pool(prim::Pool::Mean, even, even != windows, x);
  for (const int64_t k : {0, 1}) {
    const Window& window = windows[k];
    const Size padded = x.size(2 + k) + window.pad_before + window.pad_after;
    if (even != windows &&
        floor_div(padded - window.span(), window.stride) + 1 != pooled.size(2 + k))
      unsupported("its padding is uneven");
  }
  return pooled;
}

/// ExecuTorch writes this for `max(dim)` alone, so the window is a whole row or column.
std::vector<Imported> indexed_max(const std::vector<Window>& windows, Value x) {
  const int64_t along = windows[0].size == x.size(2) && windows[1].size == 1 ? 0 : 1;
  const Window whole{x.size(2 + along).value(), x.size(2 + along).value()};
  if (windows[along] != whole || windows[1 - along] != Window())
    unsupported("its window is not a whole row or column");
  return {{reduce(prim::Reduce::Max, x, {2 + along}), true},
          {x.builder().add(prim::ArgReduce{true, 2 + along}, {x}), true}};
}

Imported global_mean(const Node& node, Value x) {
  const Value means = mean(x, {2, 3});
  return (node.flags & kKeepsAxes) != 0 ? Imported{means, true} : Imported{squeeze(means, {2, 3})};
}

Value resized(const Node& node, Value x) {
  const prim::Resize resize{
      prim::Resize::Linear, to_shape(node.first), {0, 0}, (node.flags & kAlignsCorners) != 0};
  return x.builder().add(resize, {x});
}

/// Another flag would change what the node means, as TensorFlow's kinds of padding do.
uint32_t known_flags(Kind kind) {
  switch (kind) {
    using enum fb::xnn::Kind;
    case FullyConnected:
    case BatchMatrixMultiply: return kTransposesWeights;
    case StaticResizeBilinear2D: return kAlignsCorners;
    case AvgPooling2d:
    case MaxPooling2d:
    case GlobalAvgPooling2d: return kKeepsAxes;
    default: return 0;
  }
}

/// Nodes that only move data, and so keep the dtype.
std::optional<Imported> move(const Node& node, const Inputs& inputs) {
  switch (node.kind) {
    using enum fb::xnn::Kind;
    case Copy: return inputs[0];
    case StaticTranspose: return inputs[0].transposed(node.first);
    case StaticReshape: return Imported{reshaped(node, inputs[0].stored())};
    case StaticSlice: return sliced(node, inputs[0]);
    case StaticConstantPad: return padded(node, inputs[0]);
    case Concatenate2:
    case Concatenate3:
    case Concatenate4:
    case Concatenate5: return concatenated(node, inputs);
    default: return std::nullopt;
  }
}

std::vector<Imported> compute(const Node& node, const Inputs& inputs) {
  const Imported& x = inputs[0];
  switch (node.kind) {
    using enum fb::xnn::Kind;
    case FullyConnected: return {{fully_connected(node, inputs)}};
    case BatchMatrixMultiply: return {{batched_product(node, x.stored(), inputs[1].stored())}};
    case Conv2d:
    case DepthwiseConv2d:
    case ConvTranspose2d: return {{convolution(node, inputs), true}};
    case MaxPooling2d: return {{max_pool(node.windows, x.image()), true}};
    case AvgPooling2d: return {{mean_pool(node.windows, x.image()), true}};
    case ArgMaxPooling2d: return indexed_max(node.windows, x.image());
    case GlobalAvgPooling2d: return {global_mean(node, x.image())};
    case StaticResizeBilinear2D: return {{resized(node, x.image()), true}};
    case Softmax: return {{softmax(prim::Softmax::Plain, x.stored(), -1)}};
    default:
      return {alike(inputs, [&](const Values& values) { return elementwise(node, values); })};
  }
}

}  // namespace

Value Imported::stored() const {
  return is_channels_last ? permute(value, to_channels_last()) : value;
}

Value Imported::image() const {
  require(value.rank() == 4, "{} is not an image", to_string(value.node().type));
  return is_channels_last ? value : permute(value, {0, 3, 1, 2});
}

Imported Imported::transposed(const Dims& order) const {
  require(std::ssize(order) == value.rank() && is_permutation(order), "its order does not suit {}",
          to_string(value.node().type));
  const Dims whole = is_channels_last ? permuted(to_channels_last(), order) : order;
  return whole == to_channels_last() ? Imported{value, true} : Imported{permute(value, whole)};
}

std::vector<Imported> apply(const Node& node, std::vector<Imported> inputs) {
  if ((node.flags & ~known_flags(node.kind)) != 0)
    unsupported("it has the flags {:#x}", node.flags);
  if (const std::optional<Imported> moved = move(node, inputs)) return {*moved};
  for (Imported& input : inputs) input.value = cast(input.value, DType::Float32);
  std::vector<Imported> results = compute(node, inputs);
  Value& result = results[0].value;
  if (node.limits && *node.limits != prim::Clamp{-kInfinity, kInfinity})
    result = clamp(result, node.limits->low, node.limits->high);
  return results;
}

}  // namespace taper::xnn
