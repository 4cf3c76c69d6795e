#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/model.h"
#include "graph/random_stream.h"
#include "runtime/devices.h"

namespace taper {

/// The position of a method. An empty name stands for "forward", or else for the only method.
size_t find_method(const Program& program, const std::string& name);

/// A program's methods and state on any engines. A `Session` is one on the engines of a device.
class Instance {
 public:
  Instance(const Program& program, Engines engines, int64_t loop_limit = kDefaultLoopLimit);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  /// Does now what the method's first call would otherwise begin with.
  void prepare(size_t method);
  /// As `Session::run`. Appends to `events`, unless that is null.
  void run(size_t method, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events = nullptr);

  void reset() { restore(initial_state_); }
  Session::State snapshot() const;
  void restore(const Session::State& state);

  /// If there is state, makes runs and snapshots fail until it is reset or restored.
  void lose_state_to_fork() { is_state_lost_ = !state_.empty(); }
  void seed(uint64_t seed) { random_.seed(seed); }

  bool survives_fork() const;
  int threads() const;
  /// For the method that was last prepared or run.
  std::map<std::string, int64_t> node_counts() const;

 private:
  class Runner;

  Runner& runner(size_t method);
  void require_state() const;
  /// The only one that may have memory of its own.
  Engine& first_engine() const { return *engines_[0]; }

  std::vector<Bytes> files_;
  Session::State initial_state_;
  Session::State state_;
  bool is_state_lost_ = false;
  RandomStream random_;
  Engines engines_;
  int64_t loop_limit_;
  std::vector<Method> methods_;
  std::vector<std::unique_ptr<Runner>> runners_;
  const Runner* latest_ = nullptr;
};

}  // namespace taper
