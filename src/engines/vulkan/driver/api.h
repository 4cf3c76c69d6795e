// The Vulkan API. The loader is opened at run time, so a program starts without it.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_NO_CONSTRUCTORS
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_SMART_HANDLE
#include <vulkan/vulkan_raii.hpp>

#include "engines/vulkan/shaders/interface.h"
#include "taper/error.h"

namespace taper::vulkan {

/// Every binding but that of the parameters.
inline constexpr uint32_t kStorageBuffers = kBindings - 1;

/// What a failed call means to the user. `action` is such as "allocate 12 MiB".
Error device_error(int result, std::string_view action);

/// Calls `function`, and turns a failure of Vulkan into an `Error`.
decltype(auto) attempt(std::string_view action, const auto& function) {
  try {
    return function();
  } catch (const vk::SystemError& error) {
    throw device_error(error.code().value(), action);
  }
}

// VK_KHR_cooperative_matrix, which is newer than the headers of Debian 12.
namespace cooperative {

inline constexpr const char* kExtension = "VK_KHR_cooperative_matrix";
inline constexpr int32_t kFloat16 = 0;
inline constexpr int32_t kFloat32 = 1;
inline constexpr int32_t kSubgroupScope = 3;

struct Features {
  int32_t type = 1000506000;
  void* next = nullptr;
  vk::Bool32 cooperative_matrix = VK_FALSE;
  vk::Bool32 robust_buffer_access = VK_FALSE;
};

struct Shape {
  int32_t type = 1000506001;
  void* next = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t k_size = 0;
  std::array<int32_t, 4> element_types = {};  ///< Of A, B, C and the result.
  vk::Bool32 saturates = VK_FALSE;
  int32_t scope = 0;
};

using ListShapes = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Shape*);

}  // namespace cooperative
}  // namespace taper::vulkan
