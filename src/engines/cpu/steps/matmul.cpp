#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/tied_table.h"
#include "engines/cpu/steps/unpacked_gemm.h"
#include "engines/cpu/steps/wide_matmul.h"

namespace taper::cpu {
namespace {

/// Without its batch axes.
Gemm float_matmul(Planner& planner, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place a = planner.in_rows(operands[0]);
  const PackedMatrices b = pack_for_gemm(planner, operands[1], {}, a.shape().end()[-2]);
  return {planner.label("matmul {} x {}", a.shape(), planner.shape(operands[1])),
          matrix_rows(planner, a, a.shape().back(), b), b,
          Destination(planner, group, group.bias, row_major_order(a.layout.rank()))};
}

void plan_batched_matmul(Planner& planner, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(group.head());
  const SmallDims b_shape = planner.shape(operands[1]);
  const Gemm gemm = float_matmul(planner, group);
  const Dims inputs = batch_offsets(planner.in_rows(operands[0]).layout, shape);
  const Dims matrices = leading_offsets(Layout::contiguous({b_shape.begin(), b_shape.end() - 2})
                                            .expand({shape.begin(), shape.end() - 2}),
                                        std::ssize(shape) - 2);
  std::vector<BatchItem> batch(inputs.size());
  for (int64_t k = 0; k < std::ssize(inputs); ++k)
    batch[k] = {inputs[k], matrices[k], k * shape.end()[-2] * shape.back()};
  add_gemm(planner, gemm.name, gemm.rows, gemm.weights, std::move(batch), gemm.to);
}

}  // namespace

void plan(Planner& planner, const prim::MatMul& /*op*/, const Group& group) {
  const Graph& graph = planner.graph();
  const TensorType& type = graph[group.head()].type;
  if (!QuantizedWeight::of_layer(graph, group.head())) {
    if (type.dtype != DType::Float32) return plan_wide_matmul(planner, group);
    if (group.siblings.empty() && try_unpacked_matmul(planner, group)) return;
    if (type.rank() > 2) return plan_batched_matmul(planner, group);
  }
  std::vector<Gemm> gemms;
  const auto describe = [&](const Group& layer) {
    const auto weight = QuantizedWeight::of_layer(graph, layer.head());
    gemms.push_back(weight ? quantized_matmul(planner, *weight, layer)
                           : float_matmul(planner, layer));
    TiedTable::offer(planner, graph[layer.head()].operands[1], gemms.back().weights);
  };
  describe(group);
  std::ranges::for_each(group.siblings, describe);
  add_gemms(planner, group, std::move(gemms));
}

}  // namespace taper::cpu
