#include "quantize/trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/check.h"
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
};

}  // namespace

Session open_trial_session(Method method) {
  Session session(Program(std::make_shared<Model>(Model{{std::move(method)}})), {.device = "cpu"});
  session.seed(0);
  return session;
}

std::vector<Tensor> run_sample(Session& session, const std::vector<Tensor>& inputs) {
  return session.run(std::vector<TensorView>(inputs.begin(), inputs.end()));
}

Trials::Trials(const std::vector<Method>& exact) {
  for (size_t k = 0; k < exact.size(); ++k) {
    const Interface& interface = exact[k].interface;
    if (!interface.example_inputs || is_random(exact[k].graph)) continue;
    const std::optional<std::vector<Tensor>> inputs = interface.example_inputs();
    if (!inputs || inputs->size() != interface.parameters.size()) continue;
    try {
      Session session = open_trial_session(exact[k]);
      Call call{*inputs, run_sample(session, *inputs)};
      calls_[k].push_back(std::move(call));
    } catch (const Error& error) {
      // Export never ran them, so they may be out of range.
      if (error.kind() == ErrorKind::Cancelled) throw;
    }
  }
}

Trials::Trials(const std::vector<Method>& exact, size_t method, const SampleCalls& samples,
               const std::vector<bool>& is_scored) {
  const bool has_state = !exact[method].interface.states.empty();
  std::vector<size_t> chosen;
  for (size_t k = 0; k < samples.size(); ++k) {
    if (has_state || is_scored[k]) chosen.push_back(k);
  }
  Session session = open_trial_session(exact[method]);
  int64_t bytes = 0;
  for (const size_t k : chosen) {
    if (bytes > kMostWantedBytes) break;
    Call& call = calls_[method].emplace_back(Call{samples[k]});
    std::vector<Tensor> outputs;
    try {
      outputs = run_sample(session, samples[k]);
    } catch (const Error& error) {
      throw with_context(error, fmt::format("sample {}", k));
    }
    if (!is_scored[k]) continue;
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
      const std::vector<Tensor> got = run_sample(session, call.inputs);
      if (!call.wanted) continue;
      for (size_t k = 0; k < got.size(); ++k) tallies[k].add((*call.wanted)[k], got[k]);
      if (++scored == most_calls) break;
    }
    for (size_t k = 0; k < tallies.size(); ++k) {
      const OutputTally& tally = tallies[k];
      if (tally.size > 0) deviation.error = std::max(tally.error(), deviation.error.value_or(0));
      if (k >= mutated && tally.choices > 0 && !deviation.agreement)
        deviation.agreement =
            static_cast<double>(tally.same_choices) / static_cast<double>(tally.choices);
    }
  }
  return deviation;
}

}  // namespace taper
