#include "quantize/trials.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "base/elements.h"
#include "base/encodings.h"
#include "base/layout.h"

namespace taper {
namespace {

/// A language model's logits are large. No more calls are scored once their outputs fill this.
constexpr int64_t kMostWantedBytes = int64_t{1} << 30;

/// A score that is so large, and does not change at all, was masked. It would outweigh the rest.
constexpr double kSmallestMask = 1000;

bool is_random(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<prim::Random>() ||
           std::ranges::any_of(node.op.bodies(), [](const auto& body) { return is_random(*body); });
  });
}

/// Models are often exported with zeros or ones, which would leave most weights untried.
std::vector<Tensor> with_noise_if_flat(std::vector<Tensor> inputs) {
  const auto varies = [](const Tensor& input) {
    if (is_encoded(input.dtype())) return true;
    const std::vector<double> values = widen<double>(input);
    return std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
  };
  if (std::ranges::any_of(inputs, varies)) return inputs;
  std::mt19937
      generator;  // NOLINT(*-random-generator-seed): a model must compile the same each time.
  for (Tensor& input : inputs) {
    if (!is_float(input.dtype()) || input.element_count() < 2) continue;
    std::vector<double> noise(input.element_count());
    std::ranges::generate(noise, [&] { return std::normal_distribution()(generator); });
    input = narrow(noise, input.dtype(), input.shape());
  }
  return inputs;
}

/// Whether it has a cache, and gives one row of scores for any number of tokens.
bool scores_last_token(const Method& method) {
  if (method.interface.states.empty() || method.interface.parameters.empty() ||
      method.output_count() == 0)
    return false;
  const TensorType tokens = method.input_type(0);
  const TensorType scores = method.output_type(0);
  return !is_float(tokens.dtype) && tokens.rank() == 2 && !tokens.shape[1].is_fixed() &&
         scores.rank() > 1 && element_count(scores.shape) == scores.shape.back();
}

/// The call with only its first tokens, and their positions if it has one for each.
Sample prefix_of(Sample call, const Method& method, int64_t length) {
  for (int64_t k = 0; k < std::ssize(call.inputs); ++k) {
    const TensorType type = method.input_type(k);
    if (type.rank() == 0 || type.shape.back() != method.input_type(0).shape[1]) continue;
    Tensor& input = call.inputs[k];
    input = view_of(input, Layout::of(input).slice(type.rank() - 1, 0, length));
  }
  return call;
}

/// Sums for one output, over calls.
struct OutputTally {
  double change = 0;
  double size = 0;
  double sum = 0;
  double count = 0;
  int64_t choices = 0;
  int64_t same_choices = 0;
  bool was_reshaped = false;

  void add(const Tensor& wanted, const Tensor& got) {
    was_reshaped |= wanted.shape() != got.shape();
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
      if (!std::isfinite(a[k]) || (a[k] == b[k] && std::abs(a[k]) >= kSmallestMask)) continue;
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

Trials::Trials(const std::vector<Method>& exact, const Samples& samples) {
  for (size_t k = 0; k < exact.size(); ++k) {
    std::vector<Call> calls = samples.size() > 0 && k == samples.method()
                                  ? sample_calls(exact[k], samples)
                                  : example_calls(exact[k]);
    if (!calls.empty()) calls_[k] = std::move(calls);
  }
}

std::vector<Trials::Call> Trials::example_calls(const Method& method) {
  constexpr int64_t kMostPrefixes = 16;
  const Interface& interface = method.interface;
  if (!interface.example_inputs || is_random(method.graph)) return {};
  std::vector<Call> calls;
  try {
    const std::optional<std::vector<Tensor>> inputs = interface.example_inputs();
    if (!inputs || inputs->size() != interface.parameters.size()) return {};
    Session session = open_trial_session(method);
    const auto add = [&](const Sample& call) {
      std::vector<Tensor> wanted = run_sample(session, call);
      calls.push_back({call, std::move(wanted)});
    };
    const Sample example{with_noise_if_flat(*inputs), "the example inputs"};
    add(example);
    // One token's scores say little, and a shorter call shows those of another.
    const int64_t tokens = scores_last_token(method) ? example.inputs[0].shape()[1] : 0;
    for (int64_t cut = 1; cut < std::min(tokens, kMostPrefixes); ++cut)
      add(prefix_of(example, method, tokens - cut));
  } catch (const Error& error) {
    // Export never ran them, so they may be out of range.
    if (error.kind() == ErrorKind::Cancelled) throw;
  }
  return calls;
}

std::vector<Trials::Call> Trials::sample_calls(const Method& method, const Samples& samples) {
  Session session = open_trial_session(method);
  std::vector<Call> calls;
  int64_t bytes = 0;
  size_t end = samples.size();
  while (!samples.is_held_back(end - 1)) --end;
  for (size_t k = 0; k < end && bytes <= kMostWantedBytes; ++k) {
    if (method.interface.states.empty() && !samples.is_held_back(k)) continue;
    Call& call = calls.emplace_back(Call{samples[k]});
    std::vector<Tensor> outputs = run_sample(session, call.sample);
    if (!samples.is_held_back(k)) continue;
    for (const Tensor& output : outputs) bytes += output.byte_count();
    call.wanted = std::move(outputs);
  }
  return calls;
}

std::set<size_t> Trials::methods() const {
  std::set<size_t> indices;
  for (const auto& [index, calls] : calls_) indices.insert(index);
  return indices;
}

int64_t Trials::scored_calls(size_t method) const {
  return std::ranges::count_if(calls_.at(method),
                               [](const Call& call) { return call.wanted.has_value(); });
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
      deviation.has_reshaped_output |= tally.was_reshaped;
      if (tally.size > 0) {
        if (tally.error() >= deviation.error.value_or(0)) {
          deviation.error = tally.error();
          deviation.numbers = static_cast<int64_t>(tally.count);
          deviation.choices = tally.choices;
        }
        deviation.method_errors[index] = std::max(deviation.method_errors[index], tally.error());
        deviation.error_of_spread = std::max(tally.error_of_spread(), deviation.error_of_spread);
      }
      if (k >= mutated && tally.choices > 0 && !deviation.agreement) {
        deviation.agreement =
            static_cast<double>(tally.same_choices) / static_cast<double>(tally.choices);
        if (!deviation.error) deviation.numbers = deviation.choices = tally.choices;
      }
    }
  }
  if (!deviation.error) deviation.error_of_spread = deviation.badness();
  return deviation;
}

}  // namespace taper
