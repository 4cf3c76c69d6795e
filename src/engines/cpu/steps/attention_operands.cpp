#include "engines/cpu/steps/attention_operands.h"

#include "base/elements.h"
#include "engines/cpu/steps/packing.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

/// A mask that is this far below another entry hides its key as surely as minus infinity does.
/// Models often use the lowest float, -3.4e38. A query whose every key has that attends to them
/// all.
constexpr float kHiddenBelow = 1e37F;
constexpr int64_t kVisibleKeysWords = sizeof(VisibleKeys) / sizeof(int64_t);

VisibleKeys visible_keys(std::span<const float> row) {
  const auto best = static_cast<float>(reduce_floats(prim::Reduce::Max, row));
  const float hidden = std::min(best, 0.0F) - kHiddenBelow;
  const int64_t begin = count_within(row, hidden, true);
  const std::span not_negative = row.subspan(begin, count_within(row.subspan(begin), 0, false));
  const Interval plain{begin, begin + count_within(not_negative, 0, true)};
  int64_t end = std::ssize(row);
  if (count_within(row.subspan(plain.end), hidden, true) == end - plain.end) return {plain, plain};
  while (row[end - 1] <= hidden) --end;
  return {{begin, end}, plain};
}

/// `rows` are the offsets of the mask's rows.
void find_visible_keys(const Frame& frame, const float* mask, const Dims& rows, int64_t keys,
                       void* result) {
  frame.for_each_range(std::ssize(rows), keys, [&](Interval range, int /*thread*/) {
    for (int64_t k = range.begin; k < range.end; ++k)
      static_cast<VisibleKeys*>(result)[k] = visible_keys(std::span(mask + rows[k], keys));
  });
}

Place place_visible_keys(Planner& planner, NodeId id) {
  SmallDims shape = planner.shape(id);
  const int64_t keys = std::exchange(shape[3], kVisibleKeysWords);
  if (planner.graph()[id].is_constant) {
    return planner.constant(planner.cached(id, {"visible keys"}, [&] {
      const Tensor mask = contiguous(evaluate_constant(planner.graph(), id));
      Tensor result(DType::Int64, Dims(shape.begin(), shape.end()));
      find_visible_keys({{}, planner.pool()}, static_cast<const float*>(mask.data()),
                        leading_offsets(Layout::of(mask), 3), keys, result.mutable_data());
      return result;
    }));
  }
  return planner.derived(id, "visible keys", [&] {
    const Place mask = planner.in_rows(id);
    const Place result = planner.allocate(DType::Int64, shape, {0, 1, 2, 3});
    planner.add_step(planner.label("visible keys {}", mask.shape()),
                     [=, rows = leading_offsets(mask.layout, 3)](const Frame& frame) {
                       find_visible_keys(frame, frame.floats(mask), rows, keys, frame.base(result));
                     });
    return result;
  });
}

bool is_all_zeros(Planner& planner, NodeId id) {
  return planner.cached(id, {"is zeros"}, [&] {
    const auto* constant = planner.graph()[id].op.as<prim::Constant>();
    return constant != nullptr && std::ranges::all_of(widen<double>(constant->tensor),
                                                      [](double bias) { return bias == 0; });
  });
}

/// A panel of queries loads its entries as vectors. A constant is kept only in that order. The mask
/// of a long cache is mostly never read, so there each task transposes what it needs.
Place place_mask(Planner& planner, NodeId id, int64_t queries) {
  const SmallDims shape = planner.shape(id);
  const auto needs_copy = [&] {
    const Place mask = planner.place(id);
    const bool is_of_cache = mask.strides()[3] == 1 && shape[3] > 2 * queries;
    return mask.strides()[2] != 0 && mask.strides()[2] != 1 && !is_of_cache;
  };
  const bool transposes =
      queries > kFewQueries && shape[2] > 1 && (planner.graph()[id].is_constant || needs_copy());
  return transposes ? planner.dense(id, {0, 1, 3, 2}) : planner.place(id);
}

}  // namespace

VisibleKeys VisibleKeys::with(const VisibleKeys& other) const {
  const Interval both{std::min(any.begin, other.any.begin), std::max(any.end, other.any.end)};
  return {any.size() == 0         ? other.any
          : other.any.size() == 0 ? any
                                  : both,
          {std::max(plain.begin, other.plain.begin), std::min(plain.end, other.plain.end)}};
}

AttentionOperands::AttentionOperands(Planner& planner, const prim::Attention& attention,
                                     const Group& group)
    : op(attention) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const auto stored = [&](NodeId id) {
    return planner.in_rows(group.feeder ? planner.graph()[id].operands[0] : id);
  };
  q = planner.in_rows(operands[0]);
  k = stored(operands[1]);
  v = stored(operands[2]);
  const auto for_each_query = [&](const Place& place, int64_t columns) {
    return place.with(place.layout.expand({q.shape()[0], q.shape()[1], queries(), columns}));
  };
  if (const NodeId id = operands[3]; !is_all_zeros(planner, id)) {
    mask = for_each_query(place_mask(planner, id, queries()), keys());
    if (planner.shape(id)[3] > 1)
      visible = for_each_query(place_visible_keys(planner, id), kVisibleKeysWords);
  }
  // Heads lie side by side, as the projection that usually follows wants them.
  output = planner.result(group.result(), {0, 2, 1, 3});
}

std::byte* AttentionOperands::start(const Frame& frame, const Place& place, int64_t head) const {
  const int64_t heads = q.shape()[1];
  const int64_t own = head % heads / (heads / place.shape()[1]);
  return frame.bytes(place) + (((head / heads * place.strides()[0]) + (own * place.strides()[1])) *
                               element_size(place.dtype));
}

VisibleKeys AttentionOperands::visible_to(const Frame& frame, int64_t head,
                                          Interval some_queries) const {
  if (!visible) return {{0, keys()}, {0, mask ? 0 : keys()}};
  const auto* rows = reinterpret_cast<const VisibleKeys*>(start(frame, *visible, head));
  if (visible->strides()[2] == 0) return *rows;
  VisibleKeys all = rows[some_queries.begin];
  for (int64_t query = some_queries.begin + 1; query < some_queries.end; ++query)
    all = all.with(rows[query]);
  return all;
}

KeyBlock AttentionOperands::key_block(const Frame& frame, int64_t group, Interval some_keys) const {
  const auto first_of = [&](const Place& place) {
    return start(frame, place, group * group_size()) +
           (some_keys.begin * place.strides()[2] * element_size(place.dtype));
  };
  return {.count = some_keys.size(),
          .dtype = k.dtype,
          .keys = first_of(k),
          .key_stride = k.strides()[2],
          .values = first_of(v),
          .value_stride = v.strides()[2],
          .scale = static_cast<float>(op.scale),
          .mask_stride = mask ? mask->strides()[3] : 0,
          .mask_varies = mask && mask->strides()[2] != 0};
}

const float* AttentionOperands::mask_at(const Frame& frame, int64_t head, int64_t query,
                                        int64_t key) const {
  return matrix(frame, mask.value(), head).row(query) + (key * mask->strides()[3]);
}

}  // namespace taper::cpu
