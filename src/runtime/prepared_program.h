#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "engines/cpu/weight_store.h"
#include "graph/model.h"
#include "passes/composites.h"

namespace taper {

/// What all sessions of a program share: its optimized graphs, and the CPU engine's packed weights.
/// Each is made when a session first needs it. Any thread may use this, also after a fork.
class PreparedProgram {
 public:
  explicit PreparedProgram(std::shared_ptr<const Model> model);

  /// The buffers that some method changes, with their initial values.
  const std::vector<State>& states() { return settled().states; }
  /// A method whose other buffers are constants, with its composites resolved and its graph
  /// optimized.
  const Method& method(size_t index, FusedKernels kernels);
  /// Whether a call can depend on earlier ones, through state or random numbers.
  bool has_history() { return settled().has_history; }

  const std::shared_ptr<cpu::WeightStore>& cpu_weights() const { return cpu_weights_; }

 private:
  struct Settled {
    std::vector<Method> methods;
    std::vector<State> states;
    bool has_history = false;
  };

  const Settled& settled();
  template <typename T, typename Make>
  const T& once(std::unique_ptr<const T>& slot, const Make& make);

  std::shared_ptr<const Model> model_;
  std::shared_ptr<cpu::WeightStore> cpu_weights_;
  ForkSafeMutex mutex_;
  std::unique_ptr<const Settled> settled_;
  /// For each method, without fused kernels and with them.
  std::vector<std::array<std::unique_ptr<const Method>, 2>> methods_;
};

}  // namespace taper
