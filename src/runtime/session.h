// The inside of `Session`, for the tools that record a call or bring engines of their own.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "graph/random_stream.h"
#include "runtime/devices.h"
#include "runtime/method_runner.h"

namespace taper {

/// The position of a method. An empty name stands for "forward", or else for the only method.
size_t find_method(const Program& program, const std::string& name);

/// A forked child goes on with its parent's engines and plans, unless those were in the middle of a
/// call or rest on a driver. It then makes new ones when it first needs them.
class Session::Impl {
 public:
  /// The options come from `with_defaults`. The factory's engines stand for their device.
  Impl(Program program, SessionOptions options, EngineFactory open);

  /// Appends to `events`, unless that is null.
  void run(size_t method, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events = nullptr);
  /// Times and records a call, and then puts the state back as it was.
  TimedCall rehearse(size_t method, std::span<const TensorView> inputs,
                     std::vector<Tensor>& outputs);

 private:
  friend class Session;
  class Turn;

  /// What a fork may leave unusable.
  struct Running {
    Engines engines;
    std::vector<std::unique_ptr<MethodRunner>> methods;
    const MethodRunner* latest = nullptr;
  };

  Running& running();
  Engine& state_holder() { return *running().engines[0]; }
  MethodRunner& runner(size_t method);
  void run_in_turn(size_t method, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                   std::vector<Event>* events);
  void recover_from_fork(bool was_interrupted);

  const Program program_;
  const SessionOptions options_;
  const EngineFactory open_engines_;
  const size_t chosen_method_;
  StateStore state_;
  RandomStream random_;
  std::unique_ptr<Running> running_;  ///< Null in a child that has yet to make its own.
  int threads_ = 1;
  std::atomic<bool> is_cancelled_ = false;
  ForkSafeMutex mutex_{[this](bool was_interrupted) { recover_from_fork(was_interrupted); }};
};

}  // namespace taper
