#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/schedule.h"

namespace taper {

struct FixedType {
  DType dtype;
  Dims shape;

  bool matches(const TensorView& tensor) const {
    return tensor.dtype() == dtype && tensor.shape() == shape;
  }
};

/// What all parts of a running method share.
struct Environment {
  std::span<const std::unique_ptr<Engine>> engines;
  /// The latest value of each symbol. Entries are never removed, so pointers to them stay valid.
  Bindings sizes = {};
  int64_t loop_limit = 0;
  /// Of all loops, in this call.
  int64_t passes = 0;
};

/// A graph without control flow, whose symbols all have values before it starts.
class Stretch {
 public:
  /// Plans for this many recent sizes are kept. They share weights and scratch memory.
  static constexpr size_t kKeptPlans = 16;

  struct Plan {
    Dims sizes;
    std::vector<FixedType> outputs;
    Schedule schedule;
  };

  /// If no size varies, it is planned at once. `carried` is as for `Engine::prepare`.
  Stretch(Graph graph, int64_t carried, Environment& environment);

  /// The plan for the environment's sizes.
  Plan& plan();
  /// Null if there has been none.
  const Plan* latest_plan() const { return plans_.empty() ? nullptr : &plans_.front(); }

 private:
  void add_plan(const Graph& fixed);

  Graph graph_;
  int64_t carried_;
  Environment& environment_;
  std::vector<const Size*> sizes_;
  std::list<Plan> plans_;  ///< Latest first.
};

}  // namespace taper
