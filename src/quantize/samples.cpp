#include "quantize/samples.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/elements.h"

namespace taper {
namespace {

/// A few tell the error well enough, and a search runs them many times.
constexpr size_t kMostHeldBack = 16;
/// Such a call may give the scores of a single token.
constexpr size_t kMostHeldBackWithState = 64;

bool has_nan(const Tensor& tensor) {
  return is_float(tensor.dtype()) &&
         std::ranges::any_of(widen<float>(tensor), [](float x) { return std::isnan(x); });
}

}  // namespace

Samples::Samples(const std::vector<Sample>& calls, const std::vector<Method>& methods)
    : calls_(&calls) {
  const auto forward = std::ranges::find(methods, "forward", &Method::name);
  method_ = forward != methods.end() ? forward - methods.begin() : 0;
  has_state_ = !methods[method_].interface.states.empty();
  for (const Sample& call : calls) {
    if (std::ranges::any_of(call.inputs, has_nan))
      fail(ErrorKind::InvalidArgument, "{}: a sample must not have a NaN", call.name);
  }
}

bool Samples::is_held_back(size_t k) const {
  const size_t step = std::min<size_t>(size(), 4);
  // With state, a measurement runs all calls up to the last that it scores, so those come early.
  if (has_state_) return (k + 1) % step == 0 && k < step * kMostHeldBackWithState;
  return (k + 1) % std::max(step, size() / kMostHeldBack) == 0;
}

void Samples::observe(Method probe,
                      const std::function<void(const std::vector<Tensor>&)>& watch) const {
  Session session = open_trial_session(std::move(probe));
  for (size_t k = 0; k < size(); ++k) {
    if (!has_state_ && !is_learned_from(k)) continue;
    const std::vector<Tensor> values = run_sample(session, (*this)[k]);
    if (is_learned_from(k)) watch(values);
  }
}

std::vector<NodeId> probe_outputs(const Method& method, std::vector<NodeId> watched) {
  const Graph& graph = method.graph;
  const size_t states = method.interface.states.size();
  const std::span before = std::span(graph.inputs).last(states);
  const std::span after = std::span(graph.outputs).last(states);
  std::vector<NodeId> roots = watched;
  std::ranges::copy(effects(graph), std::back_inserter(roots));
  std::vector<NodeId> updates(before.begin(), before.end());
  for (size_t count = 0; count != roots.size();) {
    count = roots.size();
    const std::vector<NodeId> needed = ancestors(graph, roots);
    for (size_t k = 0; k < states; ++k) {
      if (updates[k] != after[k] && std::ranges::binary_search(needed, before[k]))
        roots.push_back(updates[k] = after[k]);
    }
  }
  watched.insert(watched.end(), updates.begin(), updates.end());
  return watched;
}

Method probe_method(const Method& method, Graph graph) {
  Interface interface = method.interface;
  interface.none_outputs.clear();
  interface.output_names.clear();
  interface.mutated_parameters.clear();
  interface.encoded_outputs.clear();
  interface.literal_outputs.clear();
  interface.quantization.reset();
  return {method.name, std::move(interface), std::move(graph)};
}

Session open_trial_session(Method method) {
  Session session(Program(std::make_shared<Model>(Model{{std::move(method)}})), {.device = "cpu"});
  session.seed(0);
  return session;
}

std::vector<Tensor> run_sample(Session& session, const Sample& sample) try {
  return session.run(std::vector<TensorView>(sample.inputs.begin(), sample.inputs.end()));
} catch (const Error& error) {
  throw with_context(error, sample.name);
}

}  // namespace taper
