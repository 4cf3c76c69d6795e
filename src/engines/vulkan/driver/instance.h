#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engines/vulkan/driver/api.h"
#include "engines/vulkan/traits.h"

namespace taper::vulkan {

struct PhysicalDevice {
  vk::raii::PhysicalDevice handle;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  int64_t largest_allocation = 0;
  /// A pipeline can, and so must, state the subgroup size of the matrix unit.
  bool takes_subgroup_size = false;
  Traits traits = {};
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

  /// The devices that can run the shaders, the most capable first.
  std::vector<PhysicalDevice> devices() const;

 private:
  Listener listener_;
  vk::raii::Context loader_;
  vk::raii::Instance instance_ = nullptr;
  vk::raii::DebugUtilsMessengerEXT messenger_ = nullptr;
};

}  // namespace taper::vulkan
