// Operators that give Python numbers, and assertions.
#include "aten/rules/extensions/families.h"

namespace taper::aten {
namespace {

using std::optional;

Values constrain_range(Operand size, optional<int64_t> lowest, optional<int64_t> highest) {
  const Bounds bounds{lowest.value_or(-kUnbounded), highest.value_or(kUnbounded)};
  const Value x = size.as(DType::Int64);
  check(binary(prim::Binary::And, integer(x.builder(), bounds.min) <= x,
               x <= integer(x.builder(), bounds.max)),
        "a size must be " + to_string(bounds));
  return {};
}

Values assertion(Operand condition, const std::string& message) {
  check(condition.as(DType::Bool), message);
  return {};
}

}  // namespace

void add_query_rules(Rules& rules) {
  rules.add("sym_size.int size.int",
            [](Value x, int64_t dim) { return integer(x.builder(), x.size(dim)); });
  rules.add("sym_numel", [](Value x) { return integer(x.builder(), element_count(x.shape())); });
  rules.add("item _local_scalar_dense", [](Value x) { return reshape(x, {}); });
  rules.add("is_nonzero", [](Value x) { return cast(reshape(x, {}), DType::Bool); });

  rules.add("_assert_scalar _assert_async.msg", assertion);
  rules.add("_assert_async",
            [](Operand condition) { return assertion(condition, "an assertion fails"); });
  rules.add("sym_constrain_range", constrain_range);
  rules.add("sym_constrain_range_for_size",
            [](Operand size, optional<int64_t> lowest, optional<int64_t> highest) {
              return constrain_range(size, lowest.value_or(0), highest);
            });
}

}  // namespace taper::aten
