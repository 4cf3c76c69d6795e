#include "graph/fold_loop.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "graph/evaluate.h"
#include "graph/work.h"

namespace taper {
namespace {

/// These bound the time that an endless loop wastes. They let a matrix of 1,000 rows be inverted.
constexpr int64_t kMostFoldedIterations = 1 << 16;
constexpr double kMostFoldedOperations = 2e10;

bool is_foldable(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const Node& node) {
    return node.op.has_fixed_sizes() &&
           !node.op.is<prim::Random, prim::Opaque, prim::BindSymbol>() &&
           std::ranges::all_of(node.op.bodies(),
                               [](const prim::Body& body) { return is_foldable(*body); });
  });
}

bool is_all_true(const Tensor& flags) { return std::ranges::count(widen<int64_t>(flags), 0) == 0; }

/// Runs control flow on the reference kernels, and throws once it has done too much.
class LoopFolder {
 public:
  using Tensors = std::vector<Tensor>;

  Tensors run_loop(const Graph& body, const Tensors& operands) {
    const int64_t carried = std::ssize(body.outputs) - 1;
    Tensors inputs(operands.begin() + 1, operands.end());
    Tensors values(body.size());
    for (bool goes_on = is_all_true(operands[0]), is_first = true; goes_on; is_first = false) {
      require(++iterations_ <= kMostFoldedIterations, "it has too many iterations");
      const Tensors outputs = run(body, inputs, values, is_first);
      goes_on = is_all_true(outputs[0]);
      std::copy(outputs.begin() + 1, outputs.end(), inputs.end() - carried);
    }
    return {inputs.end() - carried, inputs.end()};
  }

 private:
  Tensors run_branch(const prim::If& op, const Tensors& operands) {
    const auto middle = operands.begin() + 1 + std::ssize(op.bodies[0]->inputs);
    const bool takes_first = is_all_true(operands[0]);
    const Graph& body = *op.bodies[takes_first ? 0 : 1];
    Tensors values(body.size());
    return run(
        body, takes_first ? Tensors(operands.begin() + 1, middle) : Tensors(middle, operands.end()),
        values, true);
  }

  /// `values` keeps the constants from the first run for the next.
  Tensors run(const Graph& graph, const Tensors& inputs, Tensors& values, bool is_first) {
    std::map<NodeId, Tensors> results;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.is_constant && !is_first) continue;
      poll_cancellation();
      const Tensors operands = permuted(values, node.operands);
      if (const auto* input = node.op.as<prim::Input>()) {
        values[id] = inputs.at(input->index);
      } else if (const auto* result = node.op.as<prim::Result>()) {
        values[id] = results.at(node.operands[0]).at(result->index);
      } else if (const auto* choice = node.op.as<prim::If>()) {
        results[id] = run_branch(*choice, operands);
      } else if (const auto* inner = node.op.as<prim::Loop>()) {
        results[id] = run_loop(*inner->bodies[0], operands);
      } else {
        count_work(graph, node);
        values[id] = evaluate(node, operands);
      }
    }
    return permuted(values, graph.outputs);
  }

  void count_work(const Graph& graph, const Node& node) {
    if (node.op.is_view() || node.op.is<prim::Constant>()) return;
    operations_ += static_cast<double>(element_count(node.type.shape).value());
    operations_ += multiply_adds(graph, node);
    require(operations_ <= kMostFoldedOperations, "it has too many operations");
  }

  int64_t iterations_ = 0;
  double operations_ = 0;
};

}  // namespace

bool is_loop_over_constants(const Graph& body, const Values& operands) {
  return std::ranges::all_of(operands, &Value::is_constant) && is_foldable(body);
}

std::optional<Values> fold_loop(const Graph& body, const Values& operands) {
  Builder& builder = operands[0].builder();
  std::vector<NodeId> ids;
  ids.reserve(operands.size());
  for (const Value& operand : operands) ids.push_back(operand.id());
  try {
    Values results;
    for (Tensor& result : LoopFolder().run_loop(body, evaluate(builder.graph(), ids)))
      results.push_back(builder.constant(std::move(result)));
    return results;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    return std::nullopt;
  }
}

}  // namespace taper
