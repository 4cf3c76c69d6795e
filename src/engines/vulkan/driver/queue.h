#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engines/vulkan/driver/gpu.h"
#include "engines/vulkan/driver/pipelines.h"

namespace taper::vulkan {

struct Allocation {
  const vk::raii::Device& device;
  vk::raii::DeviceMemory memory;
  vk::raii::Buffer buffer;
  int64_t bytes;
  /// The unit of flushing and invalidating, or 0 if the memory needs neither.
  int64_t atom;
};

/// Records command buffers, and runs one at a time.
class Queue {
 public:
  Queue(const vk::raii::Device& device, const PhysicalDevice& physical);

  /// As `Gpu::copy` and `Gpu::record`.
  void copy(std::span<const Range> from, std::span<const Range> to);
  std::unique_ptr<Recording> record(std::vector<Command> commands, const Pipelines& pipelines);

 private:
  class Dispatches;

  /// What `fill` records sees all earlier work, and the host sees all of it.
  vk::raii::CommandBuffer command_buffer(
      const std::function<void(const vk::raii::CommandBuffer&)>& fill) const;
  /// Returns whether the wait was short. It spins only if that is expected, since spinning takes
  /// power that a phone's GPU shares.
  bool run(const vk::raii::CommandBuffer& commands, bool expects_short) const;

  const vk::raii::Device& device_;
  const PhysicalDevice& physical_;
  vk::raii::Queue queue_;
  vk::raii::CommandPool pool_;
  vk::raii::Fence fence_;
};

}  // namespace taper::vulkan
