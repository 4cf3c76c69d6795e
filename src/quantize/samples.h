// Running a method on the user's samples.
#pragma once

#include "graph/model.h"
#include "taper/compiler.h"

namespace taper {

/// The calls of `CompileOptions::calibration`, of which some are held back to judge the result.
class Samples {
 public:
  /// The calls must outlive it. Throws if one has a NaN.
  Samples(const std::vector<Sample>& calls, const std::vector<Method>& methods);

  /// The method that takes them.
  size_t method() const { return method_; }
  size_t size() const { return calls_->size(); }
  const Sample& operator[](size_t k) const { return (*calls_)[k]; }

  /// Every fourth, or else the last. A lone call is both learned from and held back.
  bool is_held_back(size_t k) const;
  bool is_learned_from(size_t k) const { return !is_held_back(k) || size() == 1; }

  /// `probe` takes the samples, and gives whatever is to be watched. Calls `watch` with that, for
  /// each sample that is learned from. If it has state, all run, in order.
  void observe(Method probe, const std::function<void(const std::vector<Tensor>&)>& watch) const;

 private:
  const std::vector<Sample>* calls_;
  size_t method_;
  bool has_state_;
};

/// The outputs of a graph that shows these nodes of a method: they, and then the states. A state
/// that they do not depend on stays as it is, so that the rest of the graph falls away.
std::vector<NodeId> probe_outputs(const Method& method, std::vector<NodeId> watched);
/// The method with a graph that has such outputs.
Method probe_method(const Method& method, Graph graph);

/// A session on the CPU for one method, whose random numbers are the same each time.
Session open_trial_session(Method method);
/// An error names the sample.
std::vector<Tensor> run_sample(Session& session, const Sample& sample);

}  // namespace taper
