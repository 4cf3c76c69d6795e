// Weights and caches that are stored as float16 or bfloat16.
#include <cmath>

#include "engines/cpu/harness.h"
#include "passes/excess_precision.h"

namespace taper::test {
namespace {

using ::testing::Contains;

DType either_half(Case& c) { return c.one_of({DType::Float16, DType::BFloat16}); }
Value widened(Value x) { return cast(x, DType::Float32); }

Value half_weight(Case& c, const Dims& shape, int64_t k_size, DType dtype) {
  return widened(cast(factor(c, shape, k_size, true), dtype));
}

TEST(HalfModels, WeightsAreMultipliedAsTheyAreStored) {
  const auto kernels = check_random_graphs(60, kSumTolerance, [](Case& c) -> Values {
    const int64_t k = c.between(1, c.one_of({9, 1300}));
    const int64_t columns = c.between(5, 150);
    const Value weight = transpose(half_weight(c, {columns, k}, k, either_half(c)), 0, 1);
    const Value image = c.strided_input({1, 10, 7, c.between(3, 9)});
    Value filter = half_weight(c, {70, 5, 2, 2}, 20, either_half(c));
    if (c.chance()) filter = filter * c.weight({70, 1, 1, 1});  // A folded batch norm.
    const prim::Window window{.size = 2, .pad_before = 1};
    return {with_random_epilogue(
                c, matmul(c.strided_input({c.between(1, c.one_of({4, 30})), k}), weight) +
                       c.weight({columns})),
            c.builder.add(prim::Convolution{{window, window}, 2}, {image, filter, c.weight({70})})};
  });
  EXPECT_THAT(kernels, ::testing::IsSupersetOf({"float16", "bfloat16"}));
}

TEST(HalfModels, AttentionReadsItsCacheWhereItLies) {
  const auto kernels = check_random_graphs(30, kSumTolerance, [](Case& c) -> Values {
    const DType dtype = either_half(c);
    const int64_t keys = c.between(2, 300);
    const int64_t head_dim = c.between(2, 70);
    const auto cache = [&] {
      return transpose(widened(c.input({1, keys, 2, head_dim}, dtype)), 1, 2);
    };
    const Value q = c.input({1, 4, c.one_of({1, 2, 21}), head_dim});
    const Value is_empty =
        integer(c.builder, c.between(0, keys)) < with_rank(iota(c.builder, keys), 4);
    return {
        c.builder.add(prim::Attention{1 / std::sqrt(head_dim), false},
                      {q, cache(), cache(), select(is_empty, scalar(q, -INFINITY), scalar(q, 0))})};
  });
  EXPECT_THAT(kernels, Contains("attention"));
  EXPECT_THAT(kernels, ::testing::Not(Contains("cast")));
}

TEST(HalfModels, OnlyWhatFollowsALayerSkipsItsRounding) {
  Case c;
  const auto rounded = [](Value x) { return cast(x, DType::Float16); };
  const auto layer = [&](Value x) {
    return rounded(matmul(widened(x), half_weight(c, {8, 8}, 8, DType::Float16)));
  };
  const Value before = rounded(c.input({8, 8}) * 3);
  const Graph graph = c.builder.finish({layer(transpose(layer(before), 0, 1))});
  EXPECT_EQ(computing_nodes(graph), "mul cast cast matmul cast cast matmul cast");
  EXPECT_EQ(computing_nodes(allow_excess_precision(graph).value()),
            "mul cast cast matmul matmul cast");
}

TEST(HalfModels, AValueThatIsComparedIsRoundedForAllItsReaders) {
  Case c;
  const Value sums = matmul(widened(cast(c.input(floats({1, 2}, {1, -1e-4})), DType::Float16)),
                            c.builder.constant(floats({2, 1}, {1, 1})));
  const Value x = cast(sums, DType::Float16);
  const Value root = unary(prim::Unary::Sqrt, widened(x) - 1);
  const Graph graph = c.builder.finish({select(flatten(x, 0, -1) < 1, scalar(root, 5), root)});
  EXPECT_TRUE(all_close(run_reference(allow_excess_precision(graph).value(), c.inputs),
                        {floats({1, 1}, {0})}, 0));
}

TEST(HalfModels, AFloat32ModelKeepsTheRoundingThatItAsksFor) {
  Case c;
  const Value y = matmul(widened(c.input({8, 8}, DType::Float16)), c.weight({8, 8}));
  const Value z = matmul(y, c.weight({8, 8}));
  EXPECT_FALSE(allow_excess_precision(c.builder.finish({z - widened(cast(z, DType::Float16))})));
}

}  // namespace
}  // namespace taper::test
