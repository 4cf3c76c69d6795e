// Embeddings that are pooled over bags of indices.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "graph/composite.h"

namespace taper::aten::layer {
namespace {

using prim::EmbeddingBag;

/// For each of `count` indices, the last bag that starts at or before it.
Value bag_of_each(Value offsets, const Size& count) {
  const Value starts = put_adding(full(offsets, {count + 1}, 0), 0, {offsets}, scalar(offsets, 1));
  return slice(offsets.builder().add(prim::CumSum{0}, {starts}), 0, 0, count) - 1;
}

/// Gives the pooled rows, and what the gradient would need: the bag of each index, a bag's
/// size for each offset, and the index of each maximum.
Values embedding_bag(Value table, Value indices, Value offsets, bool /*scale_grad_by_freq*/,
                     int64_t mode, bool /*sparse*/, MaybeValue weights, bool has_last_offset,
                     std::optional<int64_t> padding) {
  require(mode >= EmbeddingBag::Sum && mode <= EmbeddingBag::Max, "the mode {} is unknown", mode);
  require(table.rank() == 2 && offsets.rank() == 1, "it takes a matrix, and a vector of offsets");
  const DType index_type = promote_types(indices.dtype(), offsets.dtype());
  indices = cast(flatten(indices, 0, -1), DType::Int64);
  const Size bags = offsets.size(0) - (has_last_offset ? 1 : 0);
  offsets = cast(offsets, DType::Int64);
  const Value owners = bag_of_each(offsets, indices.size(0));
  if (padding && *padding < 0) *padding += table.size(0).value();

  // Padding goes to one more bag, which is dropped.
  Value bag = owners;
  if (padding) bag = select(equal(indices, size_like(bag, *padding)), size_like(bag, bags), bag);
  const auto real_bags = [&](Value x) { return slice(x, 0, 0, bags); };
  const Value sizes = real_bags(put_adding(full(bag, {bags + 1}, 0), 0, {bag}, scalar(bag, 1)));
  Value rows = gather(table, 0, {indices});
  if (weights) weights = flatten(*weights, 0, -1);
  if (weights) rows = rows * along_axis(*weights, 0, 2);

  const Value zeros = full(table, {bags + 1, table.size(1)}, 0);
  Value pooled = real_bags(put_adding(zeros, 0, {bag}, rows));
  Value winners = sizes;
  if (mode == EmbeddingBag::Mean)
    pooled = pooled / unsqueeze(clamp(cast(sizes, table.dtype()), 1, kInfinity), 1);
  if (mode == EmbeddingBag::Max) {
    // If each column is written in ascending order, its maximum is written last.
    const Value order = flip(argsort(rows, 0, true), 0);
    const Values places = coordinates_along(gather(bag, 0, {order}), 0);
    pooled = real_bags(put(zeros, 0, places, take_along(rows, 0, order)));
    winners = real_bags(put(cast(zeros, DType::Int64), 0, places, gather(indices, 0, {order})));
  }
  if (table.dtype() == DType::Float32) {
    Values operands = {table, indices, offsets};
    if (weights) operands.push_back(*weights);
    const EmbeddingBag op{static_cast<EmbeddingBag::Mode>(mode), padding.value_or(-1),
                          has_last_offset};
    pooled = composite(pooled, op, operands);
  }
  // PyTorch's quick way to sum does not record the bags.
  const bool is_quick = mode == EmbeddingBag::Sum && !padding &&
                        (table.dtype() == DType::Float32 || table.dtype() == DType::Float16);
  return {pooled, cast(is_quick ? slice(owners, 0, 0, 0) : owners, index_type),
          cast(pad(sizes, 0, 0, offsets.size(0) - bags), index_type), cast(winners, index_type)};
}

/// Here a negative padding index means none.
template <bool kForGradient>
Values native_embedding_bag(Value table, Value indices, Value offsets, bool scale_grad_by_freq,
                            int64_t mode, bool sparse, MaybeValue weights, bool has_last_offset,
                            int64_t padding) {
  Values results =
      embedding_bag(table, indices, offsets, scale_grad_by_freq, mode, sparse, weights,
                    has_last_offset, padding < 0 ? std::nullopt : std::optional(padding));
  if (kForGradient && has_last_offset) results[2] = pad(results[2], 0, 0, -1);
  return results;
}

}  // namespace

void add_embedding_bag_rules(Rules& rules) {
  rules.add("embedding_bag.padding_idx", embedding_bag);
  rules.add("_embedding_bag", native_embedding_bag<true>);
  rules.add("_embedding_bag_forward_only", native_embedding_bag<false>);
  rules.add("embedding_bag", [](Value table, Value indices, Value offsets, bool scale_grad_by_freq,
                                int64_t mode, bool sparse, MaybeValue weights, bool has_last) {
    return embedding_bag(table, indices, offsets, scale_grad_by_freq, mode, sparse, weights,
                         has_last, {});
  });
}

}  // namespace taper::aten::layer
