// Factorizations and solves. Threads share out the matrices of a batch.
#include "engines/cpu/kernels/linear_algebra.h"

#include "base/memory_limit.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// Adds a step that calls `kernel(task)`. The operands are read where they lie.
void add_matrix_step(Planner& planner, const Group& group, std::string_view name, int64_t gram_side,
                     const auto& kernel) {
  const Node& node = planner.graph()[group.head()];
  MatrixTask sizes{};
  std::array<Address, 3> operands;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    const Place place = planner.place(node.operands[k]);
    operands[k] = Address::of(place);
    sizes.operands[k] = {nullptr, place.shape()[1], place.shape()[2], {}};
    std::ranges::copy(place.strides(), sizes.operands[k].strides.begin());
  }
  const Place result = planner.result(group.result(), row_major_order(node.type.rank()));
  const int64_t batch = result.shape()[0];
  sizes.dtype = result.dtype;
  sizes.result_size = result.layout.element_count() / batch;
  const double needed = sizes.scratch_size(gram_side);
  require_memory(needed, sizeof(double));
  const int64_t room = round_up(static_cast<int64_t>(needed), MatrixTask::kPadding);
  const Address scratch = Address::of(
      planner.allocate(DType::Float64, {batch == 1 ? 1 : planner.machine().threads, room}, {0, 1}));
  planner.add_step(
      planner.label("{} {}", name, planner.shape(node.operands[0])),
      [=, output = Address::of(result), count = node.operands.size()](const Frame& frame) {
        frame.for_each_range(batch, room, [&](Interval items, int thread) {
          MatrixTask task = sizes;
          for (size_t k = 0; k < count; ++k) task.operands[k].data = frame.bytes(operands[k]);
          task.items = items;
          task.output = frame.bytes(output);
          task.scratch = reinterpret_cast<double*>(frame.bytes(scratch)) + (thread * room);
          kernel(task);
        });
      });
}

}  // namespace

void plan(Planner& planner, const prim::Factorize& op, const Group& group) {
  const SmallDims shape = planner.shape(planner.graph()[group.head()].operands[0]);
  const int64_t side =
      op.kind == prim::Factorize::SingularValues ? std::min(shape[1], shape[2]) : shape[2];
  add_matrix_step(planner, group, to_string(op.kind),
                  op.kind >= prim::Factorize::Eigenvalues ? std::max<int64_t>(side, 1) : 0,
                  [op](const MatrixTask& task) { factorize_matrices(op.kind, task); });
}

void plan(Planner& planner, const prim::ApplyFactors& op, const Group& group) {
  add_matrix_step(planner, group, to_string(op.kind), 0,
                  [op](const MatrixTask& task) { apply_matrix_factors(op.kind, task); });
}

}  // namespace taper::cpu
