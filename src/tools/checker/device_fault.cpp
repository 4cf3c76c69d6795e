#include "tools/checker/device_fault.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "base/elements.h"
#include "graph/evaluate.h"
#include "tools/checker/decisions.h"
#include "tools/checker/excerpt.h"

namespace taper::checker {
namespace {

std::vector<NodeId> computed_ancestors(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<NodeId> found = ancestors(graph, roots);
  std::erase_if(found, [&](NodeId id) { return !is_computed(graph[id]); });
  return found;
}

/// Where a sum cancels, no kernel can be near it in relative terms. A kernel is then right if it
/// is no farther off than operands that are off by a hundredth of the tolerance would put it.
bool is_within_conditioning(const Node& node, std::vector<Tensor> operands, const Tensor& exact,
                            const Difference& found, double tolerance) {
  if (node.op.is_elementwise() || node.op.is_view() || !is_float(node.type.dtype)) return false;
  std::mt19937 generator(0);
  std::normal_distribution<double> factor(1, tolerance / 100);
  for (Tensor& operand : operands) {
    if (!is_float(operand.dtype())) continue;
    std::vector<double> values = widen<double>(operand);
    for (double& value : values) value *= factor(generator);
    operand = narrow(values, operand.dtype(), operand.shape());
  }
  const double spread = difference(evaluate(node, operands), exact, tolerance).absolute;
  return std::isfinite(spread) && found.absolute <= spread;
}

Fault fault_at(Fault::Kind kind, const BlockRun& block_run, NodeId id, const Excerpt& excerpt,
               Difference found) {
  const Node& node = (*block_run.graph)[id];
  return {kind,
          block_run.call,
          node.origins,
          node.origins,
          std::string(node.op.name()),
          excerpt.engine(),
          std::move(found)};
}

class ContextSearch {
 public:
  ContextSearch(const Trace& trace, const BlockRun& block_run, const Engines& engines,
                double tolerance)
      : trace_(trace),
        block_run_(block_run),
        graph_(*block_run.graph),
        engines_(engines),
        tolerance_(tolerance) {}

  /// `whole` is the block run's graph.
  std::optional<Fault> run(Excerpt& whole) const {
    const std::vector<Tensor> outputs = whole.run(trace_, block_run_);
    for (size_t k = 0; k < outputs.size(); ++k) {
      const NodeId id = graph_.outputs[k];
      const Difference found = compare(outputs[k], id);
      if (found.wrong == 0) continue;
      if (is_computed(graph_[id]) && is_wrong(id)) return judge(earliest_wrong(id));
      Fault fault = fault_at(Fault::Device, block_run_, id, whole, found);
      fault.details.emplace_back(
          "It is wrong only beside the other outputs, or where state is updated in place.");
      return fault;
    }
    return std::nullopt;
  }

 private:
  Difference compare(const Tensor& value, NodeId id) const {
    return difference(value, trace_.value_of(block_run_, id), tolerance_);
  }
  Excerpt up_to(const std::vector<NodeId>& outputs) const {
    return {graph_, computed_ancestors(graph_, outputs), outputs, engines_};
  }
  bool is_wrong(NodeId id) const {
    return compare(up_to({id}).run(trace_, block_run_)[0], id).wrong > 0;
  }

  /// Bisects its ancestors, as one would a history of commits.
  NodeId earliest_wrong(NodeId wrong) const {
    std::vector<NodeId> open = computed_ancestors(graph_, {&wrong, 1});
    for (open.pop_back(); !open.empty();) {
      const NodeId middle = open[open.size() / 2];
      const std::vector<NodeId> before = ancestors(graph_, {&middle, 1});
      const bool lies_before = is_wrong(middle);
      if (lies_before) wrong = middle;
      std::erase_if(open, [&](NodeId id) {
        return id == middle || std::ranges::binary_search(before, id) != lies_before;
      });
    }
    return wrong;
  }

  /// Holds the node against the reference on the operands that the engines gave it.
  Fault judge(NodeId id) const {
    const Node& node = graph_[id];
    Excerpt excerpt = up_to({id});
    const Tensor value = excerpt.run(trace_, block_run_)[0];
    const std::vector<Tensor> operands = up_to(node.operands).run(trace_, block_run_);
    const Tensor exact = evaluate(node, operands);
    const Difference own = difference(value, exact, tolerance_);
    const bool is_right =
        own.wrong == 0 || is_within_conditioning(node, operands, exact, own, tolerance_);

    Fault fault = is_right ? fault_at(Fault::Rounding, block_run_, id, excerpt, compare(value, id))
                           : fault_at(Fault::Device, block_run_, id, excerpt, own);
    for (size_t k = 0; k < operands.size(); ++k)
      fault.error_before =
          std::max(fault.error_before, compare(operands[k], node.operands[k]).error);
    const std::vector<NodeId> members = fewest_that_fail(id);
    if (!is_right)
      fault.details.push_back(
          fmt::format("It is right alone, and wrong after the {} node{} before it.",
                      members.size() - 1, members.size() == 2 ? "" : "s"));
    fault.reproducer = reproducer_of(trace_, block_run_, members, trace_.value_of(block_run_, id));
    return fault;
  }

  /// Within a factor of two.
  std::vector<NodeId> fewest_that_fail(NodeId id) const {
    std::vector<NodeId> all = computed_ancestors(graph_, {&id, 1});
    for (int64_t count = 2; count < std::ssize(all); count *= 2) {
      std::vector<NodeId> members(all.end() - count, all.end());
      if (compare(Excerpt(graph_, members, {id}, engines_).run(trace_, block_run_)[0], id).wrong >
          0)
        return members;
    }
    return all;
  }

  const Trace& trace_;
  const BlockRun& block_run_;
  const Graph& graph_;
  const Engines& engines_;
  double tolerance_;
};

}  // namespace

std::optional<Fault> find_wrong_kernel(const Trace& trace, LoneNodes& device, double tolerance) {
  double largest = 0;
  for (StepId step = 0; step < std::ssize(trace.steps); ++step) {
    const Node& node = trace.node_of(step);
    if (!is_computed(node)) continue;
    const BlockRun& block_run = trace.block_run_of(step);
    const NodeId id = trace.steps[step].id;
    // The trace may have resolved a tie for other operands than its own.
    const Tensor exact = is_decision(trace, step) ? trace.recompute(step) : trace.steps[step].value;
    Excerpt& excerpt = device.excerpt_of(trace, step);
    Difference own;
    try {
      own = difference(excerpt.run(trace, block_run)[0], exact, tolerance);
    } catch (const Error& error) {
      if (!is_failure_of_call(error)) throw;
      own = {INFINITY, INFINITY, 1, "it fails: " + error.message()};
    }
    if (own.wrong == 0) largest = std::max(largest, own.error);
    if (own.wrong == 0 ||
        is_within_conditioning(node, trace.operand_values(step), exact, own, tolerance))
      continue;
    Fault fault = fault_at(Fault::Device, block_run, id, excerpt, own);
    fault.error_before = largest;
    fault.reproducer = reproducer_of(trace, block_run, {id}, exact);
    return fault;
  }
  return std::nullopt;
}

std::optional<Fault> find_wrong_in_context(const Trace& trace, const Engines& engines,
                                           double tolerance) {
  std::map<const Graph*, Excerpt> prepared;
  for (const BlockRun& block_run : trace.block_runs) {
    const Graph& graph = *block_run.graph;
    if (graph.outputs.empty()) continue;
    Excerpt& whole = prepared
                         .try_emplace(&graph, graph, computed_ancestors(graph, graph.outputs),
                                      graph.outputs, engines, block_run.carried)
                         .first->second;
    if (std::optional<Fault> fault = ContextSearch(trace, block_run, engines, tolerance).run(whole))
      return fault;
  }
  return std::nullopt;
}

}  // namespace taper::checker
