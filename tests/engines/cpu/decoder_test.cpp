// The patterns of a language model's layers, which the CPU engine has kernels for.
#include <cmath>

#include "engines/cpu/fusion.h"
#include "engines/cpu/harness.h"
#include "graph/quant_params.h"
#include "passes/used_rows.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::Not;
using ::testing::SizeIs;

std::vector<std::string> kernels_of(Case& c, const Values& outputs) {
  Session session(program_of(c.builder.finish(outputs)), {.threads = 1});
  std::vector<std::string> names;
  for (const auto& row : session.profile(std::vector<TensorView>(c.inputs.begin(), c.inputs.end())))
    names.push_back(row.kernel);
  return names;
}

Value linear(Case& c, Value x, int64_t columns) {
  const int64_t k = x.size(1).value();
  if (c.chance()) return matmul(x, factor(c, {k, columns}, k, true));
  std::vector<double> levels(k * columns);
  for (double& level : levels) level = static_cast<double>(c.between(-127, 127));
  const Value stored = c.builder.constant(narrow(levels, DType::Int8, {k, columns}));
  const float scale = 1 / (73 * std::sqrt(static_cast<float>(k)));
  return matmul(x, dequantize(stored, per_tensor_quant(stored, {scale, 0})));
}

Values gated_unit_and_more(Case& c) {
  const Value x = c.input({c.between(1, c.one_of({3, 130})), 8 * c.between(3, 90)});
  const int64_t columns = c.between(16, 300);
  const bool gate_comes_first = c.chance();
  const Value first = linear(c, x, columns);
  const Value other = linear(c, x, c.between(16, 100));
  const Value second = linear(c, x, columns) + c.weight({columns});
  const auto [gate, up] = gate_comes_first ? std::pair(first, second) : std::pair(second, first);
  return {unary(prim::Unary::Silu, gate) * up, other};
}

TEST(Decoder, LayersOnOneInputShareAKernelWithTheirGate) {
  EXPECT_THAT(check_random_graphs(16, kSumTolerance, gated_unit_and_more), Not(Contains("mul")));
  check_random_graphs(16, 2e-3, gated_unit_and_more, Precision::Float32, 16);
  Case c;
  const Graph graph = c.builder.finish(gated_unit_and_more(c));
  EXPECT_THAT(cpu::fuse(graph), ElementsAre(::testing::Field(&cpu::Group::siblings, SizeIs(2))));
}

TEST(Decoder, SiblingsMayHaveAnyFormats) {
  check_random_graphs(30, kSumTolerance, random_weight_only_siblings);
  check_random_graphs(12, 2e-3, random_weight_only_siblings, Precision::Float32, 16);
  check_random_graphs(12, 8e-2, random_weight_only_siblings, Precision::Float32, 8);
}

TEST(Decoder, AProfileListsEachSibling) {
  Case c;
  const Value x = c.input({40, 32});
  EXPECT_THAT(kernels_of(c, {matmul(x, c.weight({32, 16})), matmul(x, c.weight({32, 48}))}),
              ElementsAre("matmul [40, 32] x [32, 16]", "matmul [40, 32] x [32, 48]"));
}

// Every layer's keys for cross-attention would else be in memory at once.
TEST(Decoder, ALayerDoesNotMoveUpPastOtherLayers) {
  Case c;
  const Value memory = c.input({40, 32});
  Value x = c.input({40, 32});
  for (int layer = 0; layer < 3; ++layer)
    x = linear(c, softmax(prim::Softmax::Plain, linear(c, memory, 32), 1) * x, 32);
  for (const cpu::Group& group : cpu::fuse(c.builder.finish({x})))
    EXPECT_THAT(group.siblings, SizeIs(0));
}

TEST(Decoder, ALayerWaitsForAResidualThatComesAfterItsSibling) {
  check_random_graphs(4, kSumTolerance, [](Case& c) -> Values {
    const Value x = c.input({5, 32});
    const Value late = softmax(prim::Softmax::Plain, linear(c, x, 32), 1);
    return {linear(c, x, 32) + late};
  });
}

TEST(Decoder, RotaryEmbeddingsAreOneKernel) {
  const auto kernels = check_random_graphs(24, kTolerance, [](Case& c) -> Values {
    const int64_t half = c.one_of<int64_t>({8, 32, c.between(2, 40)});
    const int64_t tokens = c.between(2, 40);
    const Dims shape = {c.between(1, 2), 3, tokens, 2 * half};
    const Value x = c.chance() ? c.input(shape) : c.strided_input(shape);
    const auto table = [&](int64_t length) { return c.input({1, 1, tokens, length}); };
    const int64_t form = c.between(0, 2);
    const int64_t step = form == 2 ? 2 : 1;
    const Value a = slice(x, 3, 0, half, step);
    const Value b = slice(x, 3, form == 2 ? 1 : half, half, step);
    if (form == 0) return {(x * table(2 * half)) + (concat({-b, a}, 3) * table(2 * half))};
    const Value cos = table(half);
    const Value sin = table(half);
    const Values parts = {(a * cos) - (b * sin), (a * sin) + (b * cos)};
    return {form == 1 ? concat(parts, 3)
                      : concat({unsqueeze(parts[0], 4), unsqueeze(parts[1], 4)}, 4)};
  });
  EXPECT_THAT(kernels, Contains("rotary"));
  EXPECT_THAT(kernels, Not(Contains("mul")));
}

TEST(Decoder, HalvesThatAreNotSwappedAreNoRotation) {
  const auto kernels = check_random_graphs(1, kTolerance, [](Case& c) -> Values {
    const Value x = c.input({1, 2, 3, 16});
    const Value kept = concat({-slice(x, 3, 0, 8), slice(x, 3, 8, 8)}, 3);
    return {(x * c.input({1, 1, 3, 16})) + (kept * c.input({1, 1, 3, 16}))};
  });
  EXPECT_THAT(kernels, Not(Contains("rotary")));
}

TEST(Decoder, RowsAreNarrowedOnTheirWayIntoACache) {
  const auto kernels = check_random_graphs(12, 0, [](Case& c) -> Values {
    const DType dtype = c.one_of({DType::Float32, DType::Float16, DType::BFloat16});
    const int64_t axis = c.between(1, 2);
    Dims shape = {c.between(1, 2), 3, 3, c.between(16, 70)};
    shape[axis] = 10;
    const Value cache = c.input(shape, dtype);
    shape[axis] = c.between(1, 60);
    const Value positions = c.input({shape[axis]}, DType::Int64);
    return {c.builder.add(prim::Scatter{axis, true, false},
                          {cache, cast(c.strided_input(shape), dtype), positions})};
  });
  EXPECT_THAT(kernels, Contains("cache"));
  EXPECT_THAT(kernels, Not(Contains("cast")));
}

TEST(Decoder, ACacheIsPutBackIfTheCallFails) {
  Case c;
  const Value rows = c.input({1, 2, 3, 16});
  const Value positions = c.input(integers({3}, {4, 1, 4}));
  const Value look_up = c.input(integers({1}, {5}));
  std::vector<double> old = widen<double>(c.random_tensor({1, 2, 5, 16}));
  std::fill_n(old.begin() + 16, 16, 0);
  const Tensor before = narrow(old, DType::Float16, {1, 2, 5, 16});
  const Value cache = c.builder.add(
      prim::Scatter{2, false, false},
      {c.builder.input({DType::Float16, {1, 2, 5, 16}}), cast(rows, DType::Float16), positions});
  Session session(
      program_of(c.builder.finish({gather(cache, 2, {look_up}), cache}), {{"cache", before}}));
  EXPECT_THAT(error_of([&] { run(session, c.inputs); }), HasSubstr("out of range"));
  EXPECT_TRUE(all_close({session.snapshot().at("cache")}, {before}, 0));
}

TEST(Decoder, AttentionOverASlidingWindowOfACache) {
  const auto build = [](Case& c) -> Values {
    const int64_t keys = c.between(300, 700);
    const int64_t queries = c.one_of<int64_t>({1, 1, 3, c.between(5, 150)});
    const int64_t groups = c.between(1, 3);
    const Value q = c.input({1, groups * c.between(1, 7), queries, 64});
    const auto cache = [&] {
      return cast(c.input({1, groups, keys, 64}, DType::Float16), DType::Float32);
    };
    const Value newest =
        unsqueeze(iota(c.builder, queries), 1) + integer(c.builder, c.between(0, keys - queries));
    const Value age = with_rank(newest - with_rank(iota(c.builder, keys), 2), 4);
    const Value hidden = (age < 0) | (integer(c.builder, c.between(0, keys)) < age);
    // An input keeps the mask from being constant.
    const Value zero = c.chance() ? scalar(q, 0) : c.input(floats({}, {0}));
    return {c.builder.add(prim::Attention{0.125, false},
                          {q, cache(), cache(), select(hidden, scalar(q, -3.4e38), zero)})};
  };
  check_random_graphs(14, kSumTolerance, build);
  check_random_graphs(8, 2e-3, build, Precision::Float16);
}

TEST(Decoder, ATiedEmbeddingIsLookedUpInThePackedHead) {
  const auto build = [](Case& c) -> Values {
    const DType dtype = c.one_of({DType::Float32, DType::BFloat16, DType::Int8, DType::Int8});
    const Dims shape = {c.between(16, 200), c.between(24, 1100)};
    std::vector<double> levels(product(shape));
    for (double& level : levels) level = static_cast<double>(c.between(-127, 127));
    const Value table = c.builder.constant(narrow(levels, dtype, shape));
    const Value columns = transpose(table, 0, 1);
    const Value head = dtype == DType::Int8 ? dequantize(columns, per_tensor_quant(columns, {1, 0}))
                                            : cast(columns, DType::Float32);
    std::vector<int64_t> tokens(c.between(1, 20));
    for (int64_t& token : tokens) token = c.between(0, shape[0] - 1);
    const Value rows = gather(table, 0, {c.input(integers({std::ssize(tokens)}, tokens))});
    return {c.chance() ? rows : cast(rows, DType::Float64) * 2,
            matmul(c.input({std::ssize(tokens), shape[1]}), head)};
  };
  check_random_graphs(16, kSumTolerance, build);
  check_random_graphs(16, 2e-3, build, Precision::Float32, 16);
}

/// A layer's attention and feed-forward block, and a head.
Value logits_of(Case& c, int64_t tokens) {
  const Value x = c.input({tokens, 32});
  const auto heads = [&] { return transpose(reshape(linear(c, x, 32), {1, tokens, 4, 8}), 1, 2); };
  const Value attended = c.builder.add(
      prim::Attention{0.3, false}, {heads(), heads(), heads(), c.input({1, 1, tokens, tokens})});
  const Value h = x + reshape(transpose(attended, 1, 2), {tokens, 32});
  const Value normed = c.builder.add(prim::Norm{false, 1e-5}, {h, c.weight({32}), c.weight({32})});
  return reshape(linear(c, h + linear(c, normed, 32), 50), {1, tokens, 50});
}

TEST(Decoder, OnlyTheLogitsThatAreKeptAreComputed) {
  check_random_graphs(4, kSumTolerance, [](Case& c) -> Values {
    return {slice(logits_of(c, 9), 1, c.between(0, 8), 1)};
  });
  Case c;
  const std::vector<std::string> kernels = kernels_of(c, {slice(logits_of(c, 9), 1, 8, 1)});
  EXPECT_THAT(kernels, Contains(HasSubstr("[1, 32] x [32, 50]")));
  EXPECT_THAT(kernels, Contains(HasSubstr("attention [1, 4, 1, 8]")));
}

TEST(Decoder, TwoRowsThatAreKeptApartNeedTheWhole) {
  Case c;
  const Value logits = logits_of(c, 9);
  const Graph graph = c.builder.finish({slice(logits, 1, 8, 1), slice(logits, 1, 0, 1)});
  EXPECT_EQ(to_string(compute_used_rows(graph)), to_string(graph));
}

}  // namespace
}  // namespace taper::test
