// Ordinary data on which plain float32 arithmetic goes wrong.
#include <cmath>

#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

Value filled(Case& c, const Dims& shape, double value) {
  return c.input(floats(shape, std::vector(product(shape), value)));
}

Value layer_norm(Value x) {
  const Shape row = {x.size(-1)};
  return x.builder().add(prim::Norm{true, 1e-5}, {x, full(x, row, 1), full(x, row, 0)});
}

}  // namespace

Values flat_norms(Case& c) {
  // The pool leaves NHWC, and the CPU engine then takes a group norm's means by channel.
  const Value image = c.builder.add(prim::Pool{prim::Pool::Max, {{}, {}}, false},
                                    {filled(c, {1, 12, 61, 67}, 200.7)});
  return {layer_norm(filled(c, {3, 65536}, 200.7)), layer_norm(filled(c, {5, 771}, -30000.3)),
          layer_norm(filled(c, {9, 7}, 200.7)),
          reshape(layer_norm(reshape(image, {1, 4, 3 * 61 * 67})), image.shape())};
}

Values offset_norms(Case& c) {
  std::vector<double> depths = widen<double>(c.random_tensor({2, 40000}));
  for (double& depth : depths) depth = std::round(30000 + (3 * depth));
  std::vector<double> rows = widen<double>(c.random_tensor({4, 512}));
  for (double& value : rows) value += 1e4;
  return {layer_norm(c.input(floats({2, 40000}, depths))),
          layer_norm(c.input(floats({4, 512}, rows)))};
}

Values long_sums(Case& c) {
  constexpr int64_t kTerms = 300'000;
  const Value x = filled(c, {2, kTerms}, 0.1);
  const Value row = slice(x, 0, 0, 1);
  const Value keys = reshape(row, {1, 1, kTerms / 4, 4});
  const auto attend = [&](int64_t queries) {
    return c.builder.add(prim::Attention{1, false}, {filled(c, {1, 1, queries, 4}, 1), keys,
                                                     keys * 7, full(x, {1, 1, 1, 1}, 0)});
  };
  return {mean(x, {1}) * 10,
          sum(reshape(x, {kTerms, 2}), {0}),
          matmul(row, transpose(x, 0, 1)),
          matmul(reshape(x, {10, kTerms / 5}), reshape(row, {kTerms / 5, 5})),
          c.builder.add(prim::CumSum{1}, {row}),
          softmax(prim::Softmax::Plain, concat({row * 2, slice(row, 1, 0, 1) * 3}, 1), 1) * kTerms,
          attend(1),
          attend(5)};
}

}  // namespace taper::test
