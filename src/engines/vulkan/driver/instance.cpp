#include "engines/vulkan/driver/instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/thread_pool.h"
#include "engines/vulkan/driver/gpu.h"

namespace taper::vulkan {
namespace {

constexpr std::string_view kDriverHelp =
    "install your GPU's Vulkan driver and the loader (on Debian: mesa-vulkan-drivers, libvulkan1)";

/// Operands start on a cache line, so that neighboring threads share as few as they can.
constexpr vk::DeviceSize kCacheLine = 128;

using Memory = vk::MemoryPropertyFlagBits;
using Type = vk::PhysicalDeviceType;

vk::raii::Context open_loader() {
  try {
    return {};
  } catch (const std::runtime_error&) {
    throw Error(ErrorKind::Device, "there is no Vulkan loader (libvulkan.so.1)", "",
                std::string(kDriverHelp));
  }
}

VKAPI_ATTR VkBool32 VKAPI_CALL pass_on(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                       VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                       const VkDebugUtilsMessengerCallbackDataEXT* data,
                                       void* listener) {
  (*static_cast<const Instance::Listener*>(listener))(data->pMessage);
  return VK_FALSE;
}

bool has_extension(const vk::raii::PhysicalDevice& device, std::string_view name) {
  return std::ranges::any_of(device.enumerateDeviceExtensionProperties(),
                             [&](const vk::ExtensionProperties& extension) {
                               return extension.extensionName.data() == name;
                             });
}

template <typename Properties>
Properties properties_of(const vk::raii::PhysicalDevice& device) {
  return device.getProperties2<vk::PhysicalDeviceProperties2, Properties>()
      .template get<Properties>();
}

/// Only two vendors report the count. For the others it is a guess, on which speed depends but no
/// result.
int64_t count_compute_units(const vk::raii::PhysicalDevice& device) {
  if (has_extension(device, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    return properties_of<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(device).shaderSMCount;
  if (has_extension(device, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
    const auto cores = properties_of<vk::PhysicalDeviceShaderCorePropertiesAMD>(device);
    return cores.shaderEngineCount * cores.shaderArraysPerEngineCount *
           cores.computeUnitsPerShaderArray;
  }
  const Type type = device.getProperties().deviceType;
  if (type == Type::eCpu) return available_cores();
  return type == Type::eDiscreteGpu ? 32 : 8;
}

std::optional<MatrixUnit> find_matrix_unit(const vk::raii::Instance& instance,
                                           const vk::raii::PhysicalDevice& device) {
  if (device.getProperties().apiVersion < VK_API_VERSION_1_3 ||
      !has_extension(device, cooperative::kExtension))
    return std::nullopt;
  cooperative::Features matrices;
  vk::PhysicalDeviceVulkan13Features newest{.pNext = &matrices};
  vk::PhysicalDeviceVulkan12Features newer{.pNext = &newest};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &newer, {}};
  device.getDispatcher()->vkGetPhysicalDeviceFeatures2(*device, &features);
  const auto list = reinterpret_cast<cooperative::ListShapes>(
      instance.getProcAddr("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (!matrices.cooperative_matrix || !newer.shaderFloat16 || !newer.vulkanMemoryModel ||
      !newest.subgroupSizeControl || !newest.computeFullSubgroups || list == nullptr)
    return std::nullopt;

  // The shader must know how many subgroups it has.
  const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
  const int64_t subgroup_size =
      properties_of<vk::PhysicalDeviceSubgroupProperties>(device).subgroupSize;
  if ((sizes.minSubgroupSize != sizes.maxSubgroupSize &&
       !(sizes.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute)) ||
      kThreads % subgroup_size != 0 ||
      kThreads / subgroup_size > sizes.maxComputeWorkgroupSubgroups)
    return std::nullopt;

  uint32_t count = 0;
  list(*device, &count, nullptr);
  std::vector<cooperative::Shape> shapes(count);
  list(*device, &count, shapes.data());
  std::erase_if(shapes, [](const cooperative::Shape& shape) {
    using namespace cooperative;
    // Loads and stores must start at multiples of 16 bytes.
    return shape.element_types != std::array{kFloat16, kFloat16, kFloat32, kFloat32} ||
           shape.scope != kSubgroupScope || shape.k_size % 8 != 0 || shape.columns % 4 != 0;
  });
  if (shapes.empty()) return std::nullopt;
  const auto best = std::ranges::max(
      shapes, {}, [](const auto& shape) { return shape.rows * shape.columns * shape.k_size; });
  return MatrixUnit{best.rows, best.columns, best.k_size, subgroup_size};
}

/// Without a resizable BAR, the part that the host can map is too small to count on.
bool maps_device_memory(const vk::PhysicalDeviceMemoryProperties& memory) {
  constexpr vk::DeviceSize kSmallBar = 256 << 20;
  const vk::MemoryPropertyFlags wanted =
      Memory::eDeviceLocal | Memory::eHostVisible | Memory::eHostCoherent;
  return std::ranges::any_of(std::span(memory.memoryTypes.data(), memory.memoryTypeCount),
                             [&](const vk::MemoryType& type) {
                               return (type.propertyFlags & wanted) == wanted &&
                                      memory.memoryHeaps[type.heapIndex].size > kSmallBar;
                             });
}

std::optional<PhysicalDevice> examine(const vk::raii::Instance& instance,
                                      vk::raii::PhysicalDevice handle) {
  const vk::PhysicalDeviceProperties properties = handle.getProperties();
  const vk::PhysicalDeviceLimits& limits = properties.limits;
  const std::vector<vk::QueueFamilyProperties> families = handle.getQueueFamilyProperties();
  const auto family = std::ranges::find_if(families, [](const vk::QueueFamilyProperties& queues) {
    return static_cast<bool>(queues.queueFlags & vk::QueueFlagBits::eCompute);
  });
  if (properties.apiVersion < VK_API_VERSION_1_1 || family == families.end() ||
      limits.maxPerStageDescriptorStorageBuffers < kBindings)
    return std::nullopt;

  PhysicalDevice device{std::move(handle), static_cast<uint32_t>(family - families.begin()),
                        family->timestampValidBits};
  device.largest_allocation = static_cast<int64_t>(std::min<vk::DeviceSize>(
      properties_of<vk::PhysicalDeviceMaintenance3Properties>(device.handle)
          .maxMemoryAllocationSize,
      INT64_MAX));
  device.traits = {
      .name = properties.deviceName.data(),
      .driver = fmt::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(properties.apiVersion),
                            VK_API_VERSION_MINOR(properties.apiVersion)),
      .is_software = properties.deviceType == Type::eCpu,
      // Shaders count bytes in 32 bits, and may take them as signed.
      .largest_buffer =
          std::min<int64_t>({limits.maxStorageBufferRange, device.largest_allocation, INT32_MAX}),
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .alignment = static_cast<int64_t>(
          std::max<vk::DeviceSize>({limits.minStorageBufferOffsetAlignment,
                                    limits.minUniformBufferOffsetAlignment, kCacheLine})),
      .compute_units = std::max<int64_t>(count_compute_units(device.handle), 1),
      .has_int64 = device.handle.getFeatures().shaderInt64 != VK_FALSE,
      .maps_device_memory = maps_device_memory(device.handle.getMemoryProperties()),
      .matrix_unit = find_matrix_unit(instance, device.handle),
  };
  device.takes_subgroup_size =
      device.traits.matrix_unit &&
      properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device.handle)
              .requiredSubgroupSizeStages &
          vk::ShaderStageFlagBits::eCompute;
  return device;
}

}  // namespace

Error device_error(int result, std::string_view action) {
  const auto error = [&](std::string_view cause, std::string_view help) {
    return Error(ErrorKind::Device, fmt::format("cannot {}: {}", action, cause), "",
                 std::string(help));
  };
  switch (result) {
    case VK_ERROR_INCOMPATIBLE_DRIVER: return error("there is no Vulkan driver", kDriverHelp);
    case VK_ERROR_LAYER_NOT_PRESENT:
      return error("the validation layer is not installed",
                   "on Debian it is vulkan-validationlayers");
    case VK_ERROR_DEVICE_LOST:
      return error("the GPU was lost, and the model's state with it",
                   "its driver may have reset it; start a new session");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return error("the GPU is out of memory",
                   "fp16 halves the weights; or use smaller inputs, or the CPU");
    case VK_ERROR_OUT_OF_HOST_MEMORY: return error("the Vulkan driver is out of host memory", "");
    default:
      return error("the Vulkan driver reports " + vk::to_string(static_cast<vk::Result>(result)),
                   "");
  }
}

Instance::Instance(Listener on_validation_message)
    : listener_(std::move(on_validation_message)), loader_(open_loader()) {
  const vk::ApplicationInfo application{.pEngineName = "taper", .apiVersion = VK_API_VERSION_1_3};
  vk::InstanceCreateInfo info{.pApplicationInfo = &application};

  const std::array layers = {"VK_LAYER_KHRONOS_validation"};
  const std::array extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                 VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto synchronization = vk::ValidationFeatureEnableEXT::eSynchronizationValidation;
  const vk::ValidationFeaturesEXT validation{.enabledValidationFeatureCount = 1,
                                             .pEnabledValidationFeatures = &synchronization};
  if (listener_) {
    info.pNext = &validation;
    info.enabledLayerCount = layers.size();
    info.ppEnabledLayerNames = layers.data();
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }
  attempt("start Vulkan", [&] {
    instance_ = loader_.createInstance(info);
    if (!listener_) return;
    using Severity = vk::DebugUtilsMessageSeverityFlagBitsEXT;
    using Topic = vk::DebugUtilsMessageTypeFlagBitsEXT;
    vk::DebugUtilsMessengerCreateInfoEXT messages{
        .messageSeverity = Severity::eWarning | Severity::eError,
        .messageType = Topic::eValidation | Topic::ePerformance,
        .pUserData = &listener_};
    // The type of this field differs between versions of the C++ headers.
    static_cast<VkDebugUtilsMessengerCreateInfoEXT&>(messages).pfnUserCallback = pass_on;
    messenger_ = instance_.createDebugUtilsMessengerEXT(messages);
  });
}

std::vector<PhysicalDevice> Instance::devices() const {
  std::vector<vk::raii::PhysicalDevice> handles;
  try {
    handles = instance_.enumeratePhysicalDevices();
  } catch (const vk::SystemError& error) {
    // This is how the loader says that no installed driver finds its hardware.
    const bool found_none = error.code().value() == VK_ERROR_INITIALIZATION_FAILED;
    throw device_error(found_none ? VK_ERROR_INCOMPATIBLE_DRIVER : error.code().value(),
                       "list the GPUs");
  }
  std::vector<PhysicalDevice> usable;
  for (const Type type :
       {Type::eDiscreteGpu, Type::eIntegratedGpu, Type::eVirtualGpu, Type::eOther, Type::eCpu}) {
    for (const vk::raii::PhysicalDevice& handle : handles) {
      if (handle.getProperties().deviceType != type) continue;
      if (auto device = attempt("examine a GPU", [&] { return examine(instance_, handle); }))
        usable.push_back(std::move(*device));
    }
  }
  return usable;
}

std::vector<Traits> list_gpus() {
  const Instance instance;
  std::vector<Traits> all;
  for (const PhysicalDevice& device : instance.devices()) all.push_back(device.traits);
  return all;
}

}  // namespace taper::vulkan
