#include <cmath>

#include "engines/cpu/kernels/kernels.h"
#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

using prim::Window;

Window random_window(Case& c, int64_t largest) {
  return {c.between(1, largest), c.between(1, 3), c.one_of({1, 1, 1, 2, 5}), c.between(0, 6),
          c.between(0, 6)};
}

Value convolve(Case& c, const std::vector<Window>& windows, int64_t groups, int64_t inputs,
               int64_t outputs, int64_t extent) {
  Dims image = {c.one_of({1, 1, 2}), groups * inputs};
  Dims weight = {groups * outputs, inputs};
  for (const Window& window : windows) {
    image.push_back(
        std::max(c.between(1, extent), window.span() - window.pad_before - window.pad_after));
    weight.push_back(window.size);
  }
  const Values operands = {c.strided_input(image),
                           factor(c, weight, product(weight) / weight[0], c.chance(0.9)),
                           c.weight({weight[0]})};
  return with_random_epilogue(c, c.builder.add(prim::Convolution{windows, groups}, operands));
}

std::vector<Window> random_windows(Case& c, int64_t largest) {
  std::vector<Window> windows(c.one_of({1, 2, 2, 2, 3}));
  for (Window& window : windows) window = random_window(c, windows.size() == 3 ? 2 : largest);
  return windows;
}

}  // namespace

Value factor(Case& c, const Dims& shape, int64_t k_size, bool is_constant) {
  return (is_constant ? c.weight(shape) : c.strided_input(shape)) *
         (1 / std::sqrt(static_cast<double>(k_size)));
}

Value with_random_epilogue(Case& c, Value x) {
  const auto maybe_residual = [&] {
    x = c.chance(0.3) ? x + c.strided_input(fixed_dims(x.shape())) : x;
  };
  maybe_residual();
  if (c.chance(0.3)) {
    x = clamp(x, 0, c.chance() ? 6 : kInfinity);
  } else if (c.chance()) {
    x = unary(cpu::kActivations[c.between(0, std::ssize(cpu::kActivations) - 1)], x);
  }
  maybe_residual();
  return x;
}

Values random_matmul(Case& c) {
  const int64_t rows = c.between(1, c.one_of({7, 40, 500}));
  const int64_t k_size = c.between(1, rows > 40 ? 40 : c.one_of({5, 70, 1300}));
  const int64_t columns = c.between(1, c.one_of({9, 80, 300}));
  Value y =
      matmul(c.strided_input({rows, k_size}), factor(c, {k_size, columns}, k_size, c.chance(0.7)));
  if (c.chance()) y = y + c.weight({columns});
  if (c.chance()) y = reshape(y, c.chance() ? Shape{1, rows, columns} : Shape{columns, rows});
  return {with_random_epilogue(c, y)};
}

Values random_batched_matmul(Case& c) {
  const int64_t k_size = c.between(1, 30);
  const Dims a = {c.one_of({1, 2}), c.one_of({1, 3}), c.between(1, 20), k_size};
  const Dims b = {c.one_of({1, 2}), c.one_of({1, 3}), k_size, c.between(1, 70)};
  return {with_random_epilogue(c, matmul(c.strided_input(a), factor(c, b, k_size, c.chance())))};
}

Values random_convolution(Case& c) {
  const std::vector<Window> windows = random_windows(c, 4);
  const int64_t most = windows.size() == 3 ? 9 : c.one_of({4, 20, 70});
  return {convolve(c, windows, c.one_of({1, 1, 2, 3}), c.between(1, most), c.between(1, most),
                   windows.size() == 3 ? 5 : 10)};
}

Values random_pointwise_convolution(Case& c) {
  const Window window{.stride = c.between(1, 2)};
  return {
      convolve(c, {window, window}, 1, c.between(1, c.one_of({30, 700})), c.between(1, 150), 20)};
}

Values random_depthwise_convolution(Case& c) {
  const std::vector<Window> windows = random_windows(c, 7);
  return {convolve(c, windows, c.between(2, 70), 1, c.one_of({1, 1, 1, 2}),
                   windows.size() == 3 ? 5 : 24)};
}

Values random_small_groups(Case& c) {
  const int64_t channels = c.one_of({2, 4, 8, 16});
  return {convolve(c, {random_window(c, 3), random_window(c, 3)}, c.between(2, 7), channels,
                   channels, 20)};
}

Values random_inverted_block(Case& c) {
  const auto window = [&](int64_t largest) {
    const int64_t size = c.between(1, largest);
    return Window{size, c.between(1, 2), c.one_of({1, 1, 1, 2}), c.between(0, size - 1),
                  c.between(0, size - 1)};
  };
  const auto layer = [&](Value x, int64_t groups, int64_t outputs, int64_t largest) {
    const prim::Convolution op{{window(largest), window(largest)}, groups};
    return with_random_epilogue(c, convolution_layer(c, x, op, outputs));
  };
  // The widest images take several strips.
  const bool is_wide = c.chance(0.15);
  const int64_t groups = c.between(2, is_wide ? 5 : 20);
  const int64_t channels = groups * c.one_of({1, 1, 1, 2, 4});
  const Value image = c.strided_input(
      {c.between(1, 2), c.between(1, 8), c.between(24, 40), is_wide ? 1500 : c.between(24, 40)});
  return {layer(layer(image, 1, channels, c.one_of({1, 3})), groups, channels, 5)};
}

Values random_concatenations(Case& c) {
  const int64_t batch = c.between(1, 2);
  const int64_t side = c.one_of({1, 5, 16});
  const Window same{.size = 3, .pad_before = 1, .pad_after = 1};
  Values made = {c.strided_input({batch, c.between(1, 30), side, side})};
  Values outputs;
  Values dense_block;
  for (int k = 0; k < 10; ++k) {
    const auto any = [&] { return made[c.between(0, std::ssize(made) - 1)]; };
    const Value x = c.chance() ? made.back() : any();
    const int64_t channels = x.size(1).value();
    const auto convolved = [&](Window window, int64_t groups, int64_t count) {
      return with_random_epilogue(c, convolution_layer(c, x, {{window, window}, groups}, count));
    };
    switch (channels > 100 ? 0 : c.between(0, 7)) {
      case 0: made.push_back(convolved(c.chance() ? same : Window{}, 1, c.between(1, 30))); break;
      case 1: made.push_back(convolved(same, channels, channels)); break;
      case 2:
        made.push_back(c.builder.add(prim::Pool{prim::Pool::Max, {same, same}, false}, {x}));
        break;
      case 3:
        made.push_back(concat({x, c.weight({batch, c.between(0, 2), side, side}), any()}, 1));
        break;
      case 4:
      case 5:
        dense_block.push_back(convolved({}, 1, c.between(1, 12)));
        made.push_back(concat(dense_block, 1));
        break;
      case 6:
        made.push_back(c.builder.add(prim::Update{1, 0, 1}, {x, c.input({batch, 1, side, side})}));
        break;
      default:
        made.push_back(
            flatten(transpose(unflatten(concat({x, -x}, 1), 1, {2, channels}), 1, 2), 1, 2));
    }
    if (k == 9 || c.chance(0.4)) outputs.push_back(made.back());
  }
  return outputs;
}

Values random_transposed_convolution(Case& c) {
  const int64_t groups = c.between(1, 3);
  Dims image = {c.between(1, 2), groups * c.between(1, 6)};
  Dims weight = {image[1], c.between(1, 6)};
  std::vector<Window> windows(c.between(1, 3));
  for (Window& window : windows) {
    window = {c.between(1, 4), c.between(1, 3), c.between(1, 2), c.between(0, 1), c.between(-2, 1)};
    image.push_back(c.between(3, 6));
    weight.push_back(window.size);
  }
  const Values operands = {c.strided_input(image), factor(c, weight, weight[0], true),
                           c.weight({groups * weight[1]})};
  return {c.builder.add(prim::TransposedConvolution{windows, groups}, operands)};
}

Values random_attention(Case& c) {
  const int64_t batch = c.between(1, 2);
  const int64_t key_heads = c.between(1, 2);
  const int64_t heads = key_heads * c.between(1, 3);
  const int64_t queries = c.between(1, c.one_of({3, 110}));
  const int64_t keys = c.between(1, c.one_of({3, 90, 1200}));
  const int64_t head_dim = c.between(1, 40);
  const Value q = c.strided_input({batch, heads, queries, head_dim});
  const Value k = c.strided_input({batch, key_heads, keys, head_dim});
  const Value v = c.strided_input({batch, key_heads, keys, c.between(1, 80)});
  Value mask = full(q, {1, 1, 1, 1}, 0);
  if (c.chance(0.7)) {
    // The thresholds mask some keys, most of them, or all.
    const Value bias =
        c.strided_input({c.one_of<int64_t>({1, batch}), c.one_of<int64_t>({1, heads}),
                         c.one_of<int64_t>({1, queries}), c.one_of<int64_t>({1, keys, keys})});
    mask = select(bias < c.one_of({0.0, 2.5, 9.0}),
                  scalar(q, c.one_of({-kInfinity, -kInfinity, -3.4e38})), bias);
  }
  return {c.builder.add(prim::Attention{1 / std::sqrt(static_cast<double>(head_dim)), c.chance()},
                        {q, k, v, mask})};
}

Value convolution_layer(Case& c, Value x, const prim::Convolution& op, int64_t outputs) {
  Dims weight = {outputs, x.size(1).value() / op.groups};
  for (const Window& window : op.windows) weight.push_back(window.size);
  return c.builder.add(
      op, {x, factor(c, weight, product(weight) / outputs, true), c.weight({outputs})});
}

}  // namespace taper::test
