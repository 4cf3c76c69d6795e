#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/unpacked_gemm.h"
#include "engines/cpu/steps/wide_matmul.h"

namespace taper::cpu {

void plan(Planner& planner, const prim::MatMul& /*op*/, const Group& group) {
  if (const auto weight = QuantizedWeight::of_layer(planner.graph(), group.head()))
    return plan_quantized_matmul(planner, *weight, group);
  if (planner.graph()[group.head()].type.dtype != DType::Float32)
    return plan_wide_matmul(planner, group);
  if (try_unpacked_matmul(planner, group)) return;
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(group.head());
  const int64_t batch_axes = std::ssize(shape) - 2;
  const Place a = planner.in_rows(operands[0]);
  const int64_t rows = shape[batch_axes];
  const PackedMatrices b = pack_for_gemm(planner, operands[1], {}, rows);
  const Destination to(planner, group, group.bias, row_major_order(std::ssize(shape)));

  const SmallDims b_shape = planner.shape(operands[1]);
  const int64_t columns = shape.back();
  std::vector<BatchItem> batch(1);
  if (batch_axes > 0) {
    const Dims inputs = batch_offsets(a.layout, shape);
    const Dims matrices = leading_offsets(Layout::contiguous({b_shape.begin(), b_shape.end() - 2})
                                              .expand({shape.begin(), shape.end() - 2}),
                                          batch_axes);
    batch.resize(inputs.size());
    for (int64_t k = 0; k < std::ssize(inputs); ++k)
      batch[k] = {inputs[k], matrices[k], k * rows * columns};
  }
  add_gemm(planner, planner.label("matmul {} x {}", a.shape(), b_shape),
           matrix_rows(planner, a, a.shape().back(), b), b, std::move(batch), to);
}

}  // namespace taper::cpu
