#include "import/pt2/expression.h"

#include "graph/control.h"
#include "graph/evaluate.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// The integer that the text gives where the symbol n is 37. It is read with n unknown.
int64_t value_at_37(const std::string& text) {
  Builder builder;
  Size n = Size::symbol("n", {2, 100});
  builder.input({DType::Float32, {n}});
  const aten::Argument value =
      pt2::evaluate_expression(builder, text, {.symbol = [&](std::string_view) { return n; }});
  const Value result = cast(unpack(builder, value, aten::As<Value>{}), DType::Int64);
  const Graph graph = specialize(builder.finish({result}), {{"n", 37}});
  return widen<int64_t>(evaluate_constant(graph, graph.outputs[0]))[0];
}

// The answers are Python's.
TEST(SizeExpression, ReadsWhatPyTorchWrites) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {"TruncToInt(FloatTrueDiv(ToFloat({0}), Float('2.5', precision=53)))", 14},
      {"CeilToInt(FloatPow(ToFloat({0}), Float('1.5', precision=53)))", 226},
      {"RoundToInt(IntTrueDiv({0}, Integer(2)))", 18},
      {"TruncToInt(Mul(Integer(10), TruncToFloat(IntTrueDiv({0}, Integer(-10)))))", -30},
      {"RoundToInt(Mul(Integer(100), RoundDecimal(IntTrueDiv({0}, Integer(7)), Integer(1))))", 530},
      {"TruncToInt(OpaqueUnaryFn_sqrt(ToFloat({0})))", 6},
      {"FloorToInt(OpaqueUnaryFn_exp(OpaqueUnaryFn_asinh(ToFloat({0}))))", 74},
      {"BitwiseFn_bitwise_xor(BitwiseFn_bitwise_and({0}, Integer(12)), Integer(1))", 5},
      {"Where(StrictLessThan({0}, Integer(37)), Integer(1), Identity({0}))", 37},
      {"ModularIndexing({0}, Integer(4), Integer(5))", 4},
      {"Piecewise(ExprCondPair(Integer(1), GreaterThan({0}, Integer(38))), "
       "ExprCondPair(Integer(2), Equality({0}, Integer(37))), ExprCondPair(Integer(3), true))",
       2},
      {"math.ceil(math.log2(({0} - 5) * 2**24))", 29},
      {"-math.inf < {0} and {0} < math.inf", 1},
      {"round(({0} - 34) / 20, 1) == 0.1", 1},
      {"round(({0} - 32) / 20, 1) == 0.2", 1},
      {"round({0} - 12, -1) + round({0} - 2, -1)", 60},
      {"({0} - 1) // 2 <= 9223372036854775807 + (-1)*(({0} - 1) // 2)", 1},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(value_at_37(fmt::format(fmt::runtime(text), "Symbol('n')")), expected) << text;
}

}  // namespace
}  // namespace taper::test
