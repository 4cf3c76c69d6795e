#include "engines/vulkan/driver/report.h"

namespace taper::vulkan {
namespace {

template <typename Properties>
Properties properties_of(const vk::raii::PhysicalDevice& device) {
  Properties part =
      device.getProperties2<vk::PhysicalDeviceProperties2, Properties>().template get<Properties>();
  part.pNext = nullptr;
  return part;
}

uint32_t ask_for_compute_units(const vk::raii::PhysicalDevice& device,
                               const std::set<std::string>& extensions) {
  if (extensions.contains(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(device).shaderSMCount;
  if (extensions.contains(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM>(device).shaderCoreCount;
  if (extensions.contains(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderCoreProperties2AMD>(device).activeComputeUnitCount;
  if (extensions.contains(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
    const auto cores = properties_of<vk::PhysicalDeviceShaderCorePropertiesAMD>(device);
    return cores.shaderEngineCount * cores.shaderArraysPerEngineCount *
           cores.computeUnitsPerShaderArray;
  }
  return 0;
}

std::vector<cooperative::Shape> ask_for_matrix_shapes(const vk::raii::Instance& instance,
                                                      const vk::raii::PhysicalDevice& device) {
  cooperative::Features matrices;
  vk::PhysicalDeviceVulkan13Features newest{.pNext = &matrices};
  vk::PhysicalDeviceVulkan12Features newer{.pNext = &newest};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &newer, {}};
  device.getDispatcher()->vkGetPhysicalDeviceFeatures2(*device, &features);
  const auto list = reinterpret_cast<cooperative::ListShapes>(
      instance.getProcAddr("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (!matrices.cooperative_matrix || !newer.shaderFloat16 || !newer.vulkanMemoryModel ||
      !newer.vulkanMemoryModelDeviceScope || !newest.subgroupSizeControl ||
      !newest.computeFullSubgroups || list == nullptr)
    return {};
  uint32_t count = 0;
  list(*device, &count, nullptr);
  std::vector<cooperative::Shape> shapes(count);
  list(*device, &count, shapes.data());
  return shapes;
}

}  // namespace

DeviceReport report_on(const vk::raii::Instance& instance, const vk::raii::PhysicalDevice& device) {
  DeviceReport report{device.getProperties(), device.getFeatures(), device.getMemoryProperties(),
                      device.getQueueFamilyProperties()};
  for (const vk::ExtensionProperties& extension : device.enumerateDeviceExtensionProperties())
    report.extensions.emplace(extension.extensionName.data());
  const uint32_t version = report.properties.apiVersion;
  if (version < VK_API_VERSION_1_1) return report;

  const auto has = [&](const char* extension, uint32_t core_since) {
    return version >= core_since || report.extensions.contains(extension);
  };
  report.subgroup_size = properties_of<vk::PhysicalDeviceSubgroupProperties>(device).subgroupSize;
  report.max_allocation_size =
      properties_of<vk::PhysicalDeviceMaintenance3Properties>(device).maxMemoryAllocationSize;
  report.compute_units = ask_for_compute_units(device, report.extensions);
  if (has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME, VK_API_VERSION_1_2))
    report.driver = properties_of<vk::PhysicalDeviceDriverProperties>(device);
  if (has(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, VK_API_VERSION_1_2))
    report.float_controls = properties_of<vk::PhysicalDeviceFloatControlsProperties>(device);
  if (has(VK_KHR_MAINTENANCE_4_EXTENSION_NAME, VK_API_VERSION_1_3)) {
    report.max_buffer_size =
        properties_of<vk::PhysicalDeviceMaintenance4Properties>(device).maxBufferSize;
  }
  if (version < VK_API_VERSION_1_3) return report;

  report.subgroup_sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
  report.accelerates_mixed_dot_products =
      properties_of<vk::PhysicalDeviceShaderIntegerDotProductProperties>(device)
          .integerDotProduct4x8BitPackedMixedSignednessAccelerated != VK_FALSE;
  if (report.extensions.contains(cooperative::kExtension))
    report.matrix_shapes = ask_for_matrix_shapes(instance, device);
  return report;
}

}  // namespace taper::vulkan
