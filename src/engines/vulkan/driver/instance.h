#pragma once

#include <functional>
#include <vector>

#include "engines/vulkan/driver/gpu.h"
#include "engines/vulkan/driver/report.h"

namespace taper::vulkan {

struct PhysicalDevice {
  vk::raii::PhysicalDevice handle;
  DeviceReport report;
  uint32_t queue_family;
  Traits traits;
};

struct Devices {
  /// The most capable first.
  std::vector<PhysicalDevice> usable;
  std::vector<RefusedGpu> refused;
};

/// The connection to the drivers.
class Instance {
 public:
  using Listener = std::function<void(std::string_view)>;

  /// A listener turns validation on.
  explicit Instance(Listener on_validation_message = {});
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() = default;

  /// `pretend` is as in `GpuOptions`.
  Devices devices(const std::function<void(DeviceReport&)>& pretend = {}) const;

 private:
  Listener listener_;
  vk::raii::Context loader_;
  vk::raii::Instance instance_ = nullptr;
  vk::raii::DebugUtilsMessengerEXT messenger_ = nullptr;
};

}  // namespace taper::vulkan
