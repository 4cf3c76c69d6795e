#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engines/vulkan/driver/gpu.h"
#include "engines/vulkan/plan.h"

namespace taper::vulkan {

/// The device's copy of a carried tensor: state, or a loop-carried value.
struct Mirror {
  Range range;
  DType dtype;
  int64_t count;
  /// Otherwise the host has the tensor's value.
  bool holds_value = false;
};

using Recordings = std::vector<std::unique_ptr<Recording>>;

/// What stays on the device between runs, and is shared by an engine's plans.
class Residents {
 public:
  explicit Residents(Gpu& gpu) : gpu_(gpu) {}

  /// A range for each constant, which is an earlier plan's while that has the same constant.
  std::vector<Range> load(std::span<const Constant> constants);

  /// Arenas only grow, and hold nothing between runs. One that grows moves, which drops all
  /// recordings.
  void reserve(const Dims& bytes);
  const std::vector<Range>& arenas() const { return arenas_; }

  /// The place for a user's recordings, which refer to the arenas.
  Recordings& recordings(const void* user) { return recordings_[user]; }
  void drop_recordings(const void* user) noexcept { recordings_.erase(user); }

  /// The mirror of the tensor at that address, holding its value.
  const std::shared_ptr<Mirror>& take(const void* host, DType dtype, int64_t count);
  /// As `Engine::fetch` and `Engine::forget`.
  void fetch(const void* host);
  void forget(const void* host) noexcept;

 private:
  struct Loaded {
    std::weak_ptr<const Allocation> allocation;
    int64_t offset;
    std::vector<std::shared_ptr<const void>> sources;
  };

  void load_block(std::span<const Constant> constants, std::span<const size_t> which, int64_t bytes,
                  std::span<Range> ranges);
  void upload(const Range& target, const Tensor& stored);
  void finish_uploads();
  const Range& staging();

  Gpu& gpu_;
  std::unordered_map<std::string, Loaded> constants_;
  std::vector<Range> arenas_;
  std::map<const void*, Recordings> recordings_;
  std::map<const void*, std::shared_ptr<Mirror>> mirrors_;
  /// Uploads wait in the staging buffer until it is full.
  Range staging_;
  std::vector<Range> staged_;
  std::vector<Range> targets_;
};

}  // namespace taper::vulkan
