#include <cmath>

#include "graph/control.h"
#include "support/support.h"

namespace taper::test {
namespace {

TEST(Builder, SharesEqualNodesAndDropsUnusedOnes) {
  Case c;
  const Value x = c.input({2, 3});
  exp(x);
  EXPECT_EQ(x * 2, x * 2);
  EXPECT_EQ(reshape(x, {2, 3}), x);
  EXPECT_EQ(to_string(c.builder.finish({sum(x * 2, {-1})})),
            "%0 = input() index=0 : float32[2, 3]\n"
            "%1 = constant() 2 : float32[]\n"
            "%2 = reshape(%1) : float32[1, 1]\n"
            "%3 = mul(%0, %2) : float32[2, 3]\n"
            "%4 = reduce(%3) kind=sum axes=[1] : float32[2, 1]\n"
            "return %4\n");
}

TEST(Builder, FoldsALoopOverConstantsIfItEndsWell) {
  Case c;
  const Value one = integer(c.builder, 1);
  const auto collatz_steps = [&](Value start, int64_t divisor) {
    return loop({start > 1, {start, one - 1}}, [&](const Values& now) {
      const auto odd = [&] { return Values{(now[0] * 3) + 1}; };
      const auto even = [&] { return Values{floor_divide(now[0], scalar(one, divisor))}; };
      const Value next = branch(now[0] & one, odd, even)[0];
      return Iteration{next > 1, {next, now[1] + 1}};
    })[1];
  };
  EXPECT_EQ(splat_value(collatz_steps(one * 27, 2)), 111);
  EXPECT_FALSE(collatz_steps(c.input(integers({}, {27})), 2).is_constant());
  // These fail and never end, which only a call reports.
  EXPECT_FALSE(collatz_steps(one * 27, 0).is_constant());
  EXPECT_FALSE(collatz_steps(one * 27, 1).is_constant());
}

TEST(Builder, SaysWhatIsWrongWithANode) {
  Case c;
  const Value x = c.input({2, 3});
  EXPECT_EQ(error_of([&] { matmul(x, x); }),
            "matmul(float32[2, 3], float32[2, 3]): the inner sizes differ");
  EXPECT_THAT(error_of([&] { x + c.input({4}); }), HasSubstr("do not broadcast"));
  EXPECT_THAT(error_of([&] { x + c.input({3}, DType::Int64); }), HasSubstr("the dtypes differ"));
  EXPECT_THAT(error_of([&] { reshape(x, {5}); }), HasSubstr("does not fit [5]"));
  EXPECT_THAT(error_of([&] { slice(x, 1, 1, 2, 2); }), HasSubstr("out of range"));
  EXPECT_THAT(error_of([&] { permute(x, {0, 0}); }), HasSubstr("not a permutation"));
  EXPECT_THAT(error_of([&] { with_rank(x, 17); }), HasSubstr("the limit is 16"));
}

TEST(Builder, TypesFollowSymbols) {
  Builder builder;
  const Size n = Size::symbol("n", {4, 64});
  const Value x = builder.input({DType::Float32, {1, 3, n * 2}});
  const Value pooled =
      builder.add(prim::Pool{prim::Pool::Max, {{.size = 2, .stride = 2}}, false}, {x});
  EXPECT_EQ(to_string(flatten(concat({pooled, x}, 2), 1, 2).node().type), "float32[1, 9*n]");
  EXPECT_FALSE(iota(builder, n).is_constant());
  EXPECT_TRUE(iota(builder, 4).is_constant());
}

TEST(Verifier, CatchesEachKindOfDamage) {
  Case c;
  const Graph good = c.builder.finish({exp(-c.input({2}))});
  verify(good);
  const auto after = [&](const std::function<void(Graph&)>& damage) {
    Graph graph = good;
    damage(graph);
    return error_of([&] { verify(graph); });
  };
  EXPECT_THAT(after([](Graph& g) { g.nodes[1].operands = {2}; }),
              HasSubstr("does not come before"));
  EXPECT_THAT(after([](Graph& g) { g.nodes[2].type.shape = {3}; }),
              HasSubstr("is marked float32[3]"));
  EXPECT_THAT(after([](Graph& g) { g.nodes[2].is_constant = true; }), HasSubstr("marked constant"));
  EXPECT_THAT(after([](Graph& g) { g.outputs = {9}; }), HasSubstr("does not exist"));
  EXPECT_THAT(after([](Graph& g) { g.inputs.clear(); }), HasSubstr("is not input 0"));
}

// tests/python holds the reference kernels against PyTorch. These are the cases that it cannot.

TEST(Reference, IntegerDivisionNeverTraps) {
  Case c;
  const Value a = c.input(integers({3}, {INT64_MIN, -7, 7}));
  const Value b = c.input(integers({3}, {-1, 2, -2}));
  const Graph graph =
      c.builder.finish({binary(prim::Binary::FloorDiv, a, b), binary(prim::Binary::Mod, a, b)});
  EXPECT_TRUE(all_close(run_reference(graph, c.inputs),
                        {integers({3}, {INT64_MIN, -4, -4}), integers({3}, {0, 1, -1})}, 0));
  EXPECT_THAT(error_of([&] { run_reference(graph, {c.inputs[0], integers({3}, {1, 0, 1})}); }),
              HasSubstr("divided by zero"));
}

TEST(Reference, AMaskedRowIsZeroOnlyIfSafe) {
  Case c;
  const Value x = c.input(floats({2, 2}, {-kInfinity, -kInfinity, 0, -kInfinity}));
  const Graph graph =
      c.builder.finish({softmax(prim::Softmax::Safe, x, 1), softmax(prim::Softmax::Plain, x, 1)});
  EXPECT_TRUE(all_close(run_reference(graph, c.inputs),
                        {floats({2, 2}, {0, 0, 1, 0}), floats({2, 2}, {NAN, NAN, 1, 0})}, 0));
}

}  // namespace
}  // namespace taper::test
