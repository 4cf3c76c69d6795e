#include "aten/rules/layer/regions.h"

#include "graph/control.h"

namespace taper::aten::layer {

Value rounded_edge(Value regions, int64_t k, double scale) {
  const Value exact = region_column(regions, k) * scale;
  const Value whole = unary(prim::Unary::Trunc, exact);
  return whole + unary(prim::Unary::Trunc, (exact - whole) * 2);
}

Values for_each_place(const Place& extents, const Values& initial,
                      const std::function<Values(const Place&, const Values&)>& step) {
  const auto largest = [](Value extent) {
    const Value all = cast(flatten(only_where(extent > 0, extent), 0, -1), DType::Int64);
    return squeeze(reduce(prim::Reduce::Max, pad(all, 0, 0, 1), {0}), {0});
  };
  const Value columns = largest(extents[1]);
  const Value count = largest(extents[0]) * columns;
  Values start = initial;
  start.push_back(scalar(count, 0));
  Values last = loop({count > 0, start}, [&](const Values& now) {
    const Value done = now.back();
    const DType dtype = extents[0].dtype();
    Values next =
        step({cast(floor_divide(done, columns), dtype), cast(done % columns, dtype)}, now);
    next.push_back(done + 1);
    return Iteration{done + 1 < count, next};
  });
  last.pop_back();
  return last;
}

}  // namespace taper::aten::layer
