#include "quantize/trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/encodings.h"

namespace taper {
namespace {

/// A language model's logits are large. No more calls are scored once their outputs fill this.
constexpr int64_t kMostWantedBytes = int64_t{1} << 30;

bool is_random(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<prim::Random>() ||
           std::ranges::any_of(node.op.bodies(), [](const auto& body) { return is_random(*body); });
  });
}

/// Sums for one output, over calls.
struct OutputTally {
  double change = 0;
  double size = 0;
  double sum = 0;
  double count = 0;
  int64_t choices = 0;
  int64_t same_choices = 0;

  void add(const Tensor& wanted, const Tensor& got) {
    if (wanted.shape() != got.shape() || wanted.element_count() == 0 || is_encoded(wanted.dtype()))
      return;
    const bool has_scores = is_float(wanted.dtype());
    const int64_t width = wanted.shape().empty() ? 1 : wanted.shape().back();
    std::vector<double> a(width);
    std::vector<double> b(width);
    for (int64_t first = 0; first < wanted.element_count(); first += width) {
      load_elements<double>(wanted.dtype(), wanted.data(), first, 1, a);
      load_elements<double>(got.dtype(), got.data(), first, 1, b);
      has_scores ? add_scores(a, b) : add_choices(a, b);
    }
  }

  void add_scores(const std::vector<double>& a, const std::vector<double>& b) {
    for (size_t k = 0; k < a.size(); ++k) {
      if (!std::isfinite(a[k])) continue;
      change += (a[k] - b[k]) * (a[k] - b[k]);
      size += a[k] * a[k];
      sum += a[k];
      ++count;
    }
    if (a.size() == 1) return;
    const auto top = [](const auto& row) { return std::ranges::max_element(row) - row.begin(); };
    ++choices;
    same_choices += top(a) == top(b) ? 1 : 0;
  }

  void add_choices(const std::vector<double>& a, const std::vector<double>& b) {
    choices += std::ssize(a);
    for (size_t k = 0; k < a.size(); ++k) same_choices += a[k] == b[k] ? 1 : 0;
  }

  double error() const {
    return std::isnan(change) ? std::numeric_limits<double>::infinity() : std::sqrt(change / size);
  }

  /// Equal scores, or a lone one, have no spread to go by.
  double error_of_spread() const {
    const double spread = size - (sum * sum / count);
    return spread > 1e-6 * size ? error() * std::sqrt(size / spread) : error();
  }
};

}  // namespace

Trials::Trials(const std::vector<Method>& exact) {
  for (size_t k = 0; k < exact.size(); ++k) {
    const Interface& interface = exact[k].interface;
    if (!interface.example_inputs || is_random(exact[k].graph)) continue;
    const std::optional<std::vector<Tensor>> inputs = interface.example_inputs();
    if (!inputs || inputs->size() != interface.parameters.size()) continue;
    try {
      Session session = open_trial_session(exact[k]);
      Call call{{*inputs, "the example inputs"}};
      call.wanted = run_sample(session, call.sample);
      calls_[k].push_back(std::move(call));
    } catch (const Error& error) {
      // Export never ran them, so they may be out of range.
      if (error.kind() == ErrorKind::Cancelled) throw;
    }
  }
}

Trials::Trials(const std::vector<Method>& exact, const Samples& samples) {
  const Method& method = exact[samples.method()];
  Session session = open_trial_session(method);
  int64_t bytes = 0;
  for (size_t k = 0; k < samples.size() && bytes <= kMostWantedBytes; ++k) {
    if (method.interface.states.empty() && !samples.is_held_back(k)) continue;
    Call& call = calls_[samples.method()].emplace_back(Call{samples[k]});
    std::vector<Tensor> outputs = run_sample(session, call.sample);
    if (!samples.is_held_back(k)) continue;
    for (const Tensor& output : outputs) bytes += output.byte_count();
    call.wanted = std::move(outputs);
  }
}

int64_t Trials::scored_calls() const {
  int64_t count = 0;
  for (const auto& [method, calls] : calls_)
    count += std::ranges::count_if(calls, [](const Call& call) { return call.wanted.has_value(); });
  return count;
}

Deviation Trials::measure(const std::function<Method(size_t)>& make, int64_t most_calls) const {
  Deviation deviation;
  for (const auto& [index, calls] : calls_) {
    Method method = make(index);
    const size_t mutated = method.interface.mutated_parameters.size();
    std::vector<OutputTally> tallies(method.output_count());
    Session session = open_trial_session(std::move(method));
    int64_t scored = 0;
    for (const Call& call : calls) {
      const std::vector<Tensor> got = run_sample(session, call.sample);
      if (!call.wanted) continue;
      for (size_t k = 0; k < got.size(); ++k) tallies[k].add((*call.wanted)[k], got[k]);
      if (++scored == most_calls) break;
    }
    for (size_t k = 0; k < tallies.size(); ++k) {
      const OutputTally& tally = tallies[k];
      if (tally.size > 0) {
        deviation.error = std::max(tally.error(), deviation.error.value_or(0));
        deviation.error_of_spread = std::max(tally.error_of_spread(), deviation.error_of_spread);
      }
      if (k >= mutated && tally.choices > 0 && !deviation.agreement)
        deviation.agreement =
            static_cast<double>(tally.same_choices) / static_cast<double>(tally.choices);
    }
  }
  return deviation;
}

}  // namespace taper
