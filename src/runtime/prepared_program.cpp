#include "runtime/prepared_program.h"

#include <algorithm>

#include "passes/excess_precision.h"
#include "passes/optimize.h"
#include "passes/states.h"

namespace taper {
namespace {

int64_t expected_packed_bytes(const Model& model) {
  int64_t stored = 0;
  for (const Bytes& file : model.files) stored += file.size();
  return 2 * stored;  // Winograd's filters are four times as large, and the rest much the same.
}

bool draws_random_numbers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<prim::Random>() ||
           std::ranges::any_of(node.op.bodies(),
                               [](const prim::Body& body) { return draws_random_numbers(*body); });
  });
}

}  // namespace

PreparedProgram::PreparedProgram(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      cpu_weights_(std::make_shared<cpu::WeightStore>(expected_packed_bytes(*model_))),
      methods_(model_->methods.size()) {}

/// A slot is filled by one store of a pointer, so a forked child finds it empty or whole.
template <typename T, typename Make>
const T& PreparedProgram::once(std::unique_ptr<const T>& slot, const Make& make) {
  const std::scoped_lock lock(mutex_);
  if (slot == nullptr) slot = std::make_unique<const T>(while_unchanged(model_->files, make));
  return *slot;
}

const PreparedProgram::Settled& PreparedProgram::settled() {
  return once(settled_, [&] {
    Settled made{model_->methods, {}};
    made.states = settle_states(made.methods);
    made.has_history = !made.states.empty() ||
                       std::ranges::any_of(made.methods, draws_random_numbers, &Method::graph);
    return made;
  });
}

const Method& PreparedProgram::method(size_t index, FusedKernels kernels) {
  const Method& plain = settled().methods[index];
  return once(methods_[index][kernels == FusedKernels::Yes ? 1 : 0], [&] {
    Graph graph = optimize(resolve_composites(plain.graph, kernels));
    if (auto wide = kernels == FusedKernels::Yes ? allow_excess_precision(graph) : std::nullopt)
      graph = optimize(std::move(*wide));
    return Method{plain.name, plain.interface, std::move(graph)};
  });
}

}  // namespace taper
