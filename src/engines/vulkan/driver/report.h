#pragma once

#include <set>
#include <string>
#include <vector>

#include "engines/vulkan/driver/api.h"

namespace taper::vulkan {

/// What a device says of itself. A part is zero if the device lacks the version or extension.
struct DeviceReport {
  vk::PhysicalDeviceProperties properties = {};
  vk::PhysicalDeviceFeatures features = {};
  vk::PhysicalDeviceMemoryProperties memory = {};
  std::vector<vk::QueueFamilyProperties> queue_families = {};
  std::set<std::string> extensions = {};
  // The binding's default would be AMD's driver, and it has no name for none.
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization)
  vk::PhysicalDeviceDriverProperties driver = {.driverID = {}};
  vk::PhysicalDeviceFloatControlsProperties float_controls = {};
  vk::PhysicalDeviceSubgroupSizeControlProperties subgroup_sizes = {};
  uint32_t subgroup_size = 0;
  vk::DeviceSize max_allocation_size = 0;
  vk::DeviceSize max_buffer_size = 0;
  /// Only NVIDIA, AMD and Arm have extensions that tell.
  uint32_t compute_units = 0;
  /// Of signed with unsigned bytes.
  bool accelerates_mixed_dot_products = false;
  /// Empty too if the device lacks a feature that the cooperative shader needs.
  std::vector<cooperative::Shape> matrix_shapes = {};
};

DeviceReport report_on(const vk::raii::Instance& instance, const vk::raii::PhysicalDevice& device);

}  // namespace taper::vulkan
