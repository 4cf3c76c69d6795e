#pragma once

#include <optional>

#include "engines/cpu/steps/chain.h"

namespace taper::cpu {

/// A dense tensor that a step reads in runs. If it comes from the group's feeder, or must be
/// converted or reordered, each run is computed into the cache as it is needed, and the whole is
/// never stored.
class Source {
 public:
  explicit Source(const Place& dense)
      : stored_(Address::of(dense)), element_size_(element_size(dense.dtype)) {}
  /// The group's first operand, as `dtype`. No run may be longer than `longest_run`.
  Source(Planner& planner, const Group& group, DType dtype, const SmallDims& order,
         int64_t longest_run);

  /// The order in which the group's first operand is quickest to read.
  static SmallDims best_order(Planner& planner, const Group& group);
  /// The group's first operand in memory, for a step that cannot read it in runs.
  static Place store(Planner& planner, const Group& group, const SmallDims& order);

  bool is_computed() const { return chain_.has_value(); }
  /// The names of the feeder's operations, each followed by a space.
  std::string_view name() const { return chain_ ? chain_->name() : std::string_view(); }

  /// One thread's, during one task.
  class Reader {
   public:
    Reader(const Source& source, const Frame& frame, int thread);
    /// The result holds until the next call.
    const void* read(Interval elements);

   private:
    std::optional<Chain::Run> run_;
    std::byte* memory_;
    int64_t element_size_;
  };

 private:
  std::optional<Chain> chain_;
  Address stored_;  ///< The tensor, or else a buffer for each thread.
  int64_t element_size_;
  int64_t buffer_bytes_ = 0;
};

}  // namespace taper::cpu
