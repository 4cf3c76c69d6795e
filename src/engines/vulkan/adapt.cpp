#include "engines/vulkan/adapt.h"

#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/storage.h"
#include "passes/convolutions.h"
#include "passes/decompose.h"
#include "passes/patterns.h"
#include "passes/simplify_quantized.h"

namespace taper::vulkan {
namespace {

using namespace prim;

/// Joins the results of `piece(start, length)`, each from a slice of a weight that fits.
Value in_pieces(Value weight, int64_t axis, int64_t result_axis, const Traits& traits,
                const std::function<Value(int64_t, int64_t)>& piece) {
  const int64_t size = weight.size(axis).value();
  int64_t length =
      std::max<int64_t>(traits.largest_buffer / (stored_bytes(weight.node().type) / size), 1);
  if (length > kThreads) length -= length % kThreads;
  Values pieces;
  for (int64_t start = 0; start < size; start += length)
    pieces.push_back(piece(start, std::min(length, size - start)));
  return concat(pieces, result_axis);
}

/// A weight beyond the device's buffer range is cut along an axis that the result keeps.
Rewritten split_weight(Value x, const Traits& traits) {
  const auto is_too_large = [&](Value weight) {
    return weight.is_constant() && stored_bytes(weight.node().type) > traits.largest_buffer;
  };
  const Values in = x.operands();
  if (x.as<MatMul>() != nullptr && is_too_large(in[1])) {
    return in_pieces(in[1], -1, -1, traits, [&](int64_t start, int64_t length) {
      return matmul(in[0], slice(in[1], -1, start, length));
    });
  }
  if (const auto* op = x.as<Convolution>();
      op != nullptr && op->groups == 1 && is_too_large(in[1])) {
    return in_pieces(in[1], 0, 1, traits, [&](int64_t start, int64_t length) {
      return x.builder().add(
          *op, {in[0], slice(in[1], 0, start, length), slice(in[2], 0, start, length)});
    });
  }
  if (const auto* op = x.as<Gather>();
      op != nullptr && is_too_large(in[0]) && op->axis + std::ssize(in) <= in[0].rank()) {
    return in_pieces(in[0], -1, -1, traits, [&](int64_t start, int64_t length) {
      return gather(slice(in[0], -1, start, length), op->axis, {in.begin() + 1, in.end()},
                    op->wraps);
    });
  }
  return std::nullopt;
}

Rewritten adapt_node(Value x, const Uses& uses, const Traits& traits) {
  if (x.is_constant()) return view_before_dequantizing(x);
  if (x.node().op.is_quantization()) return decompose(x);
  if (element_count(x.shape()) == 0) return std::nullopt;
  if (const Rewritten rows = gather_before_dequantizing(x)) return rows;
  if (const Value plain = plain_convolution(x); plain != x) return plain;
  if (const auto* op = x.as<Concat>(); op != nullptr && std::ssize(x.node().operands) > kMostInputs)
    return join_in_runs(x.operands(), op->axis, kMostInputs);
  if (x.as<Attention>() != nullptr &&
      !attention_fits(x.operand(0).size(3).value(), x.size(3).value(), traits))
    return decompose(x);
  if (const Rewritten split = split_weight(x, traits)) return split;
  return simplify_view(x, uses);
}

}  // namespace

Graph adapt(Graph graph, const Traits& traits) {
  return rewrite(std::move(graph),
                 [&](Value x, const Uses& uses) { return adapt_node(x, uses, traits); });
}

}  // namespace taper::vulkan
