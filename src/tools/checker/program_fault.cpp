#include "tools/checker/program_fault.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/evaluate.h"
#include "tools/checker/alignment.h"
#include "tools/checker/blame.h"

namespace taper::checker {
namespace {

/// No compiler spells one operator with more computations in a row than this.
constexpr int64_t kLongestDetour = 8;
/// Each repair that is tried costs some nodes on the reference engine.
constexpr size_t kRepairsPerStep = 3;
constexpr int64_t kMostRepairs = 200;

/// The steps at which a side starts to go astray, and the shared ones just before those.
std::set<StepId> border_of(const Side& side) {
  std::set<StepId> border;
  for (StepId step = 0; step < std::ssize(side.depth); ++step) {
    if (!side.is_astray(step)) continue;
    if (side.depth[step] <= kLongestDetour) border.insert(step);
    for (const StepId operand : side.trace->operands_of(step)) {
      if (!side.is_astray(operand)) border.insert(operand);
    }
  }
  return border;
}

/// Nothing unless all of them are shared.
std::optional<std::set<StepId>> shared_operands(const Side& side, StepId step) {
  std::set<StepId> shared;
  for (const StepId operand : side.trace->operands_of(step)) shared.insert(side.shared[operand]);
  return shared.contains(kNoStep) ? std::nullopt : std::optional(shared);
}

std::string spelling(const Node& node) {
  const std::string attributes = node.op.attribute_text();
  return fmt::format("{}{}{}", node.op.name(), attributes.empty() ? "" : " ", attributes);
}

class Search {
 public:
  Search(const Alignment& alignment, const ValueIndex& index, double tolerance)
      : alignment_(alignment),
        program_(*alignment.program.trace),
        source_(*alignment.source.trace),
        index_(index),
        tolerance_(tolerance),
        program_border_(border_of(alignment.program)),
        source_border_(border_of(alignment.source)) {
    for (const auto& [given, wanted] : alignment.wrong_outputs) {
      program_border_.insert(given);
      source_border_.insert(wanted);
    }
  }

  /// Takes the source's steps in order, and looks for what stands in each one's place.
  Fault run() {
    for (const StepId wanted : source_border_) {
      const std::vector<StepId> candidates = candidates_for(wanted);
      for (const StepId given :
           std::span(candidates).first(std::min(candidates.size(), kRepairsPerStep))) {
        if (repairs_left_-- > 0 && repairs(given, wanted))
          return substitution_after(wanted).value_or(fault_at(given, wanted));
      }
      // Where the next node is wrong by itself too, no repair shows.
      for (const StepId given : candidates) {
        if (are_twins(given, wanted)) return fault_at(given, wanted);
      }
    }
    const Side& source = alignment_.source;
    const auto first = std::ranges::find_if(source_border_, [&](StepId step) {
      return source.is_astray(step) && !source.rejoins[step];
    });
    if (first != source_border_.end()) return fault_at(kNoStep, *first);
    return fault_at(alignment_.wrong_outputs[0].first, alignment_.wrong_outputs[0].second);
  }

 private:
  const Tensor& given_value(StepId step) const { return program_.steps[step].value; }
  const Tensor& wanted_value(StepId step) const { return source_.steps[step].value; }

  /// The likeliest first.
  std::vector<StepId> candidates_for(StepId wanted) const {
    const Tensor& exact = wanted_value(wanted);
    std::multimap<std::tuple<bool, int64_t, double>, StepId> ranked;
    for (const StepId given : program_border_) {
      const Tensor& value = given_value(given);
      const size_t call = program_.block_run_of(given).call;
      // A shared value may be a state, which an earlier call made.
      const bool can_meet =
          alignment_.source.is_astray(wanted)
              ? call == source_.block_run_of(wanted).call
              : call >= source_.block_run_of(wanted).call && alignment_.program.is_astray(given);
      if (!can_meet || value.dtype() != exact.dtype() ||
          value.element_count() != exact.element_count())
        continue;
      const int64_t lag =
          std::abs(alignment_.program.depth[given] - alignment_.source.depth[wanted]);
      ranked.emplace(std::tuple(!are_twins(given, wanted), std::min<int64_t>(lag / 3, 1),
                                difference(shaped_like(value, exact), exact, tolerance_).error),
                     given);
    }
    std::vector<StepId> candidates;
    candidates.reserve(ranked.size());
    for (const auto& [rank, given] : ranked) candidates.push_back(given);
    return candidates;
  }

  /// Where layers repeat, one wrong operator also looks like a detour that ends a layer later.
  std::optional<Fault> substitution_after(StepId shared) const {
    if (alignment_.source.is_astray(shared)) return std::nullopt;
    for (const StepId wanted : source_border_) {
      if (std::ranges::count(source_.operands_of(wanted), shared) == 0) continue;
      for (const StepId given : candidates_for(wanted)) {
        if (are_twins(given, wanted) && repairs(given, wanted)) return fault_at(given, wanted);
      }
    }
    return std::nullopt;
  }

  /// They make different things of the same operands, and nothing good comes of either.
  bool are_twins(StepId given, StepId wanted) const {
    const Side& program = alignment_.program;
    const Side& source = alignment_.source;
    const auto operands = shared_operands(program, given);
    return program.is_astray(given) && source.is_astray(wanted) && !program.rejoins[given] &&
           !source.rejoins[wanted] && given_value(given).shape() == wanted_value(wanted).shape() &&
           program_.node_of(given).op.is_view() == source_.node_of(wanted).op.is_view() &&
           operands && operands == shared_operands(source, wanted);
  }

  /// Whether the source's value, in the place of the program's, puts an output right, or gives the
  /// program a later value that it lacked.
  bool repairs(StepId given, StepId wanted) const {
    std::map<StepId, Tensor> changed = {
        {given, shaped_like(wanted_value(wanted), given_value(given))}};
    int64_t computations = 0;
    for (StepId step = given; step < std::ssize(program_.steps) && computations < kLongestDetour;
         ++step) {
      if (step != given) {
        const auto is_changed = [&](StepId operand) { return changed.contains(operand); };
        if (!alignment_.program.is_astray(step) ||
            std::ranges::none_of(program_.operands_of(step), is_changed))
          continue;
        const std::optional<Tensor> value = recompute(step, changed);
        if (!value) return false;
        changed.emplace(step, *value);
        const Primitive& op = program_.node_of(step).op;
        computations += op.is_view() ? 0 : 1;
        if (!op.is_view() && is_lacked(*value, program_.block_run_of(step).call, wanted))
          return true;
      }
      for (const auto& [output, exact] : alignment_.wrong_outputs) {
        if (output == step &&
            difference(changed.at(step), wanted_value(exact), tolerance_).wrong == 0)
          return true;
      }
    }
    return false;
  }

  /// Nothing if it fails, as an index out of range would make it.
  std::optional<Tensor> recompute(StepId step, const std::map<StepId, Tensor>& changed) const try {
    const BlockRun& block_run = program_.block_run_of(step);
    std::vector<Tensor> operands;
    for (const NodeId id : program_.node_of(step).operands) {
      const auto found = changed.find(block_run.steps[id]);
      operands.push_back(found != changed.end() ? found->second : program_.value_of(block_run, id));
    }
    return contiguous(evaluate(program_.node_of(step), operands));
  } catch (const Error&) {
    return std::nullopt;
  }

  bool is_lacked(const Tensor& value, size_t call, StepId planted) const {
    const std::vector<StepId> twins = index_.find(call, value, tolerance_);
    return std::ranges::count(twins, index_.first_with_value_of(planted)) == 0 &&
           std::ranges::any_of(
               twins, [&](StepId twin) { return alignment_.source.shared[twin] == kNoStep; });
  }

  /// Operands of the two steps, if the source's one in the place of the program's puts it right.
  std::optional<std::pair<StepId, StepId>> inherited_from(StepId given, StepId wanted) const {
    const Side& program = alignment_.program;
    const Side& source = alignment_.source;
    if (given == kNoStep || !program.is_astray(given) || !source.is_astray(wanted))
      return std::nullopt;
    const std::vector<NodeId>& ours = program_.node_of(given).operands;
    const std::vector<NodeId>& theirs = source_.node_of(wanted).operands;
    for (size_t k = 0; k < std::min(ours.size(), theirs.size()); ++k) {
      const StepId had = program_.block_run_of(given).steps[ours[k]];
      const StepId meant = source_.block_run_of(wanted).steps[theirs[k]];
      if (had == kNoStep || meant == kNoStep ||
          (!program.is_astray(had) && !source.is_astray(meant)) ||
          describe(given_value(had)) != describe(wanted_value(meant)))
        continue;
      const std::optional<Tensor> value = recompute(given, {{had, wanted_value(meant)}});
      if (value && difference(*value, wanted_value(wanted), tolerance_).wrong == 0)
        return std::pair(had, meant);
    }
    return std::nullopt;
  }

  Fault fault_at(StepId given, StepId wanted) const {
    while (const auto earlier = inherited_from(given, wanted)) std::tie(given, wanted) = *earlier;
    const Node& meant = source_.node_of(wanted);
    Fault fault{Fault::Program,
                source_.block_run_of(wanted).call,
                meant.origins,
                {},
                std::string(meant.op.name())};
    const StepId culprit = find_culprit(alignment_, given, wanted);
    if (culprit != kNoStep) fault.stored_origins = program_.node_of(culprit).origins;
    if (given == kNoStep) {
      fault.difference = {
          INFINITY, INFINITY, wanted_value(wanted).element_count(),
          fmt::format("the program never computes its value, {}", describe(wanted_value(wanted)))};
      return fault;
    }
    const Node& node = program_.node_of(given);
    const Tensor& value = given_value(given);
    const bool fits = value.element_count() == wanted_value(wanted).element_count();
    const Tensor exact = fits ? shaped_like(wanted_value(wanted), value) : wanted_value(wanted);
    fault.difference = difference(value, exact, tolerance_);
    fault.error_before =
        *std::max_element(alignment_.errors.begin(), alignment_.errors.begin() + given + 1);
    const bool is_extra = !alignment_.source.is_astray(wanted);
    if (!alignment_.program.is_astray(given)) {
      fault.details.push_back(
          is_extra ? "The program gives another of the source's values for this output."
                   : fmt::format("The program leaves out this {}.", meant.op.name()));
      return fault;
    }
    if (is_extra) {
      fault.call = program_.block_run_of(given).call;
      fault.primitive = node.op.name();
      if (!node.origins.empty() && (meant.origins.empty() || !node.origins[0]->file.empty()))
        fault.origins = node.origins;
      fault.details.push_back(fmt::format("The source has no such {}.", spelling(node)));
    } else if (culprit != given && !node.op.is<prim::Input>()) {
      fault.details.push_back(
          fmt::format("The program spells it with several nodes, from this {} to a {}.",
                      program_.node_of(culprit).op.name(), node.op.name()));
    } else {
      explain(given, wanted, fault.details);
      fault.shares_blame = may_be_from_batch_norm(alignment_, given, wanted, tolerance_);
    }
    if (!node.op.is<prim::Input>())
      fault.reproducer =
          reproducer_of(program_, program_.block_run_of(given), detour_to(given), exact);
    return fault;
  }

  void explain(StepId given, StepId wanted, std::vector<std::string>& details) const {
    const Node& node = program_.node_of(given);
    const Node& meant = source_.node_of(wanted);
    if (node.op.is<prim::Input>()) {
      details.emplace_back("The state starts from another value.");
    } else if (spelling(node) != spelling(meant)) {
      details.push_back(fmt::format("The program has {}, where the source has {}.", spelling(node),
                                    spelling(meant)));
    }
    if (node.op.name() != meant.op.name() || node.operands.size() != meant.operands.size()) return;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Tensor operand = program_.value_of(program_.block_run_of(given), node.operands[k]);
      const Difference found = difference(
          operand, source_.value_of(source_.block_run_of(wanted), meant.operands[k]), tolerance_);
      if (found.wrong == 0) continue;
      const bool is_constant = (*program_.block_run_of(given).graph)[node.operands[k]].is_constant;
      const std::string name =
          is_constant ? constant_name(*source_.block_run_of(wanted).graph, meant.operands[k]) : "";
      details.push_back(fmt::format("Operand {} of the {}, {}{}, is not the source's{}{} ({}).", k,
                                    node.op.name(), is_constant ? "a constant " : "",
                                    describe(operand), name.empty() ? "" : " ", name, found.text));
    }
  }

  /// The nodes of its block run from the last shared values up to a step.
  std::vector<NodeId> detour_to(StepId last) const {
    std::set<NodeId> members;
    for (std::vector<StepId> open = {last}; !open.empty();) {
      const StepId step = open.back();
      open.pop_back();
      if (!members.insert(program_.steps[step].id).second) continue;
      for (const StepId operand : program_.operands_of(step)) {
        if (alignment_.program.is_astray(operand) &&
            program_.steps[operand].block_run == program_.steps[last].block_run &&
            !program_.node_of(operand).op.is<prim::Input>())
          open.push_back(operand);
      }
    }
    return {members.begin(), members.end()};
  }

  const Alignment& alignment_;
  const Trace& program_;
  const Trace& source_;
  const ValueIndex& index_;
  double tolerance_;
  std::set<StepId> program_border_;
  std::set<StepId> source_border_;
  int64_t repairs_left_ = kMostRepairs;
};

}  // namespace

std::optional<Fault> find_departure(Tracer& program, std::span<const Call> calls,
                                    const Trace& source, const std::vector<double>& tolerances) {
  const ValueIndex index(source);
  for (const double tolerance : tolerances) {
    const Alignment alignment(program, calls, source, index, tolerance);
    if (!alignment.wrong_outputs.empty()) return Search(alignment, index, tolerance).run();
  }
  return std::nullopt;
}

}  // namespace taper::checker
