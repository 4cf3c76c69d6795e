#include "tools/checker/blame.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/elements.h"

namespace taper::checker {
namespace {

StepId first_astray(const Alignment& alignment) {
  const Side& program = alignment.program;
  for (StepId step = 0; step < std::ssize(program.depth); ++step) {
    if (program.depth[step] > 0 && !program.rejoins[step]) return step;
  }
  return alignment.wrong_outputs[0].first;
}

StepId first_reader(const Trace& trace, StepId read) {
  for (StepId step = read; step < std::ssize(trace.steps); ++step) {
    if (std::ranges::count(trace.operands_of(step), read) > 0) return step;
  }
  return kNoStep;
}

/// On each path back from `last` through steps that are astray, the first that passes the test.
std::set<StepId> nearest_astray(const Side& side, StepId last,
                                const std::function<bool(const Primitive&)>& test) {
  std::set<StepId> found;
  for (std::set<StepId> open = {last}; !open.empty();) {
    const StepId step = open.extract(std::prev(open.end())).value();
    if (!side.is_astray(step)) continue;
    if (test(side.trace->node_of(step).op)) {
      found.insert(step);
    } else {
      for (const StepId operand : side.trace->operands_of(step)) open.insert(operand);
    }
  }
  return found;
}

/// The elements of its constant operands, ascending, but for the zeros that may pad them.
std::vector<double> weights_of(const Trace& trace, StepId step) {
  const BlockRun& block_run = trace.block_run_of(step);
  std::vector<double> weights;
  for (const NodeId id : trace.node_of(step).operands) {
    if (!(*block_run.graph)[id].is_constant) continue;
    std::ranges::copy_if(widen<double>(trace.value_of(block_run, id)), std::back_inserter(weights),
                         [](double weight) { return weight < 0 || weight > 0; });
  }
  std::ranges::sort(weights);
  return weights;
}

/// Whether two filters are alike but for a factor on each output channel, as a batch norm has.
bool differ_by_channel(const Tensor& filter, const Tensor& other, double tolerance) {
  if (filter.shape() != other.shape() || filter.element_count() == 0) return false;
  std::vector<double> scaled = widen<double>(filter);
  const std::vector<double> wanted = widen<double>(other);
  const int64_t size = filter.element_count() / filter.shape()[0];
  for (int64_t first = 0; first < filter.element_count(); first += size) {
    const std::span row = std::span(scaled).subspan(first, size);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const double overlap = std::inner_product(row.begin(), row.end(), wanted.begin() + first, 0.0);
    for (double& weight : row) weight *= squares > 0 ? overlap / squares : 0;
  }
  return difference(narrow(scaled, other.dtype(), other.shape()), other, tolerance).wrong == 0;
}

}  // namespace

StepId find_culprit(const Alignment& alignment, StepId given, StepId wanted) {
  const Trace& program = *alignment.program.trace;
  const Trace& source = *alignment.source.trace;
  if (given == kNoStep) given = first_astray(alignment);
  if (program.node_of(given).op.is<prim::Input>()) return first_reader(program, given);
  const Primitive& meant = source.node_of(wanted).op;
  if (meant.is_view() || !alignment.source.is_astray(wanted)) return given;

  std::set<StepId> suspects = nearest_astray(
      alignment.program, given, [&](const Primitive& op) { return op.name() == meant.name(); });
  if (suspects.empty()) {
    suspects = nearest_astray(alignment.program, given, [](const Primitive& op) {
      return !op.is_view() && !op.is_quantization() && !op.is<prim::Concat, prim::Input>();
    });
  }
  if (suspects.size() <= 1) return suspects.empty() ? given : *suspects.begin();
  // A grouped convolution may have become one for each group.
  const std::vector<double> known = weights_of(source, wanted);
  return std::ranges::max(suspects, {}, [&](StepId step) {
    return std::ranges::count_if(weights_of(program, step), [&](double weight) {
      return !std::ranges::binary_search(known, weight);
    });
  });
}

bool may_be_from_batch_norm(const Alignment& alignment, StepId given, StepId wanted,
                            double tolerance) {
  const Trace& program = *alignment.program.trace;
  const Trace& source = *alignment.source.trace;
  const Primitive& op = program.node_of(given).op;
  return op.is<prim::Convolution>() && op == source.node_of(wanted).op &&
         differ_by_channel(program.operand_values(given)[1], source.operand_values(wanted)[1],
                           tolerance);
}

}  // namespace taper::checker
