#include "tools/checker/ties.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/elements.h"
#include "base/encodings.h"
#include "tools/checker/decisions.h"

namespace taper::checker {
namespace {

/// In the units of `Trace::work`: a few seconds. A larger model gets as much as one more trace.
constexpr double kLeastSearch = 3e8;
/// After a witness, few ties are left to find, and the outputs are more likely wrong.
constexpr double kShareAfterWitness = 0.1;
/// Of sorting and comparing an element of an output.
constexpr double kWorkPerOutput = 20;

/// Nothing if the method refuses to go on that way, or a witness cannot run it.
std::optional<Trace> attempt(const std::function<Trace()>& replay) try {
  return replay();
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Cancelled) throw;
  return std::nullopt;
}

bool has_step(const Trace& trace, const std::function<bool(StepId)>& test) {
  return std::ranges::any_of(std::views::iota(StepId{0}, std::ssize(trace.steps)), test);
}

/// First every value that the witness has too is replaced by the witness's, which leads to its
/// decisions however they are spelled. Then only those decisions are kept, so that no other error
/// is excused.
Trace follow(Tracer& tracer, std::span<const Call> calls, const Trace& plain,
             const ValueIndex& watched, Tolerance tolerance) {
  const Tamper take_values = [&](const Trace& trace, StepId step) -> std::optional<Tensor> {
    const Tensor& value = trace.steps[step].value;
    if (!is_float(value.dtype())) return std::nullopt;
    const StepId twin =
        watched.nearest(trace.block_run_of(step).call, as_watched(value), tolerance);
    if (twin == kNoStep || content_hash(watched[twin]) == content_hash(value)) return std::nullopt;
    return narrow(widen<double>(watched[twin]), value.dtype(), value.shape());
  };
  const Trace led = tracer.run(calls, take_values, &plain);

  const Tamper take_decisions = [&](const Trace& trace, StepId step) -> std::optional<Tensor> {
    const StepId other = is_decision(trace, step) ? trace.counterpart(step, led) : kNoStep;
    if (other == kNoStep) return std::nullopt;
    Tensor decided = led.recompute(other);
    const std::array theirs = {led.operand_values(other)};
    const std::array ours = {trace.operand_values(step)};
    if (content_hash(decided) == content_hash(trace.steps[step].value) ||
        !agree(theirs, ours, tolerance))
      return std::nullopt;
    return decided;
  };
  return tracer.run(calls, take_decisions, &plain);
}

/// Whether a decision can have been made in one way only, since each float that it reads was seen.
/// An engine may decide on a 16-bit value before rounding it.
bool is_settled_by(const ValueIndex& watched, double tolerance, const Trace& trace, StepId step) {
  const auto was_seen = [&](const Tensor& value) {
    return !is_float(value.dtype()) ||
           (!is_half(value.dtype()) &&
            watched.find(trace.block_run_of(step).call, value, tolerance).size() == 1);
  };
  return is_exact_decision(trace.node_of(step).op) &&
         std::ranges::all_of(trace.operands_of(step),
                             [&](StepId operand) { return was_seen(trace.steps[operand].value); });
}

/// How many elements of the two have no like one in the other, wherever that may be.
int64_t count_unmatched(const Tensor& a, const Tensor& b, double tolerance) {
  const auto sorted = [](const Tensor& tensor) {
    std::vector<double> values = widen<double>(view_encoding(tensor));
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    std::ranges::sort(values);
    return values;
  };
  const std::vector<double> xs = sorted(a);
  const std::vector<double> ys = sorted(b);
  const double reach = is_float(b.dtype()) ? tolerance * scale_of(b) : 0;
  int64_t unmatched = std::ssize(xs) + std::ssize(ys);
  for (auto x = xs.begin(), y = ys.begin(); x != xs.end() && y != ys.end();) {
    const double gap = *x - *y;
    if (gap <= reach) ++x;
    if (gap >= -reach) ++y;
    if (std::abs(gap) <= reach) unmatched -= 2;
  }
  return unmatched;
}

/// Keeps each flip that brings the results nearer the outputs.
class FlipSearch {
 public:
  FlipSearch(Tracer& tracer, std::span<const Call> calls, std::span<const Outputs> outputs,
             Tolerance tolerance, double budget)
      : tracer_(tracer), calls_(calls), outputs_(outputs), tolerance_(tolerance), budget_(budget) {}

  std::optional<Trace> run(Trace best, const IsSettled& is_settled) {
    Distance nearest = distance_of(best);
    // A flip makes new neighbors in a sort, and new ties after it.
    for (bool has_gained = true; has_gained && budget_ > 0;) {
      has_gained = false;
      const Trace start = best;
      for (const Flip& flip : find_flips(start, tolerance_.limit, is_settled)) {
        if (budget_ <= 0) break;
        std::optional<Trace> flipped = with_flip(best, start, flip);
        if (!flipped) continue;
        const Distance distance = distance_of(*flipped);
        if (distance == Distance()) return flipped;
        if (distance >= nearest) continue;
        nearest = distance;
        best = std::move(*flipped);
        has_gained = true;
      }
    }
    return std::nullopt;
  }

 private:
  /// The elements that are missing or extra, and then those that are out of place. One row too
  /// many displaces all that follow it, so the second alone would not show progress.
  using Distance = std::pair<int64_t, int64_t>;

  Distance distance_of(const Trace& trace) {
    Distance distance;
    for (size_t call = 0; call < outputs_.size(); ++call) {
      for (size_t k = 0; const Tensor& output : outputs_[call]) {
        const Tensor& result = trace.results[call][k++];
        const int64_t wrong = difference(output, result, tolerance_).wrong;
        if (wrong > 0) distance.first += count_unmatched(output, result, tolerance_.limit);
        distance.second += wrong;
        budget_ -= kWorkPerOutput * static_cast<double>(output.element_count());
      }
    }
    return distance;
  }

  /// The flip was found in `start`, and holds only while the decision has those operands.
  std::optional<Trace> with_flip(const Trace& best, const Trace& start, const Flip& flip) {
    const StepId target = start.unchanged_counterpart(flip.step, best);
    if (target == kNoStep) return std::nullopt;
    const std::optional<Tensor> value = flip.applied_to(best.steps[target].value);
    if (!value) return std::nullopt;
    const Tamper apply = [&](const Trace& trace, StepId step) {
      const bool is_target = step == target && trace.unchanged_counterpart(step, best) == target;
      return is_target ? value : std::nullopt;
    };
    std::optional<Trace> flipped = attempt([&] { return tracer_.run(calls_, apply, &best); });
    budget_ -= (flipped ? *flipped : best).work;
    return flipped;
  }

  Tracer& tracer_;
  std::span<const Call> calls_;
  std::span<const Outputs> outputs_;
  Tolerance tolerance_;
  double budget_;
};

}  // namespace

Trace resolve_ties(Tracer& tracer, std::span<const Call> calls, const Trace& plain,
                   std::span<const Outputs> outputs, Tolerance tolerance,
                   std::span<const Witness> witnesses) {
  const auto decides = [&](StepId step) { return is_decision(plain, step); };
  const auto quantizes = [&](StepId step) {
    return decides(step) && plain.node_of(step).op.is_quantization();
  };
  if (!has_step(plain, decides) || agree(outputs, plain.results, tolerance)) return plain;

  std::optional<Trace> first;
  IsSettled is_settled;
  for (const Witness& witness : witnesses) {
    if (witness.watches_quantizing && !has_step(plain, quantizes)) continue;
    Testimony testimony;
    std::optional<Trace> replay = attempt([&] {
      testimony = watch_decisions(witness, calls);
      return follow(tracer, calls, plain, testimony.operands, tolerance);
    });
    if (replay && agree(outputs, replay->results, tolerance)) return std::move(*replay);
    if (first || !replay) continue;
    first = std::move(replay);
    if (witness.program.model().has_opaque_parts || !agree(outputs, testimony.outputs, tolerance))
      continue;
    if (tolerance.is_by_norm) {
      // So wide a margin would flip almost anything.
      is_settled = [](const Trace& /*trace*/, StepId /*step*/) { return true; };
    } else if (witness.options.precision == Precision::Float32) {
      is_settled = std::bind_front(is_settled_by, std::move(testimony.operands), tolerance.limit);
    }
  }
  const Trace& start = first ? *first : plain;
  const double budget = std::max(kLeastSearch, plain.work) * (first ? kShareAfterWitness : 1);
  FlipSearch search(tracer, calls, outputs, tolerance, budget);
  return search.run(start, is_settled).value_or(start);
}

std::vector<StepId> resolved_otherwise(const Trace& replay, Tolerance tolerance) {
  std::vector<StepId> steps;
  for (StepId step = 0; step < std::ssize(replay.steps); ++step) {
    if (!is_decision(replay, step)) continue;
    // A remainder also moves a little where it does not jump.
    const double limit = is_exact_decision(replay.node_of(step).op) ? 0 : tolerance.limit;
    if (difference(replay.steps[step].value, replay.recompute(step), limit).wrong > 0)
      steps.push_back(step);
  }
  return steps;
}

}  // namespace taper::checker
