#include "engines/vulkan/driver/instance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/check.h"
#include "engines/vulkan/driver/policy.h"

namespace taper::vulkan {
namespace {

constexpr std::string_view kDriverHelp =
    "install your GPU's Vulkan driver and the loader (on Debian: mesa-vulkan-drivers, libvulkan1)";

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

/// A driver that is not fully conformant, such as MoltenVK, is listed only on request.
bool can_list_portability_drivers(const vk::raii::Context& loader) {
  return std::ranges::any_of(loader.enumerateInstanceExtensionProperties(),
                             [](const vk::ExtensionProperties& extension) {
                               return std::string_view(extension.extensionName.data()) ==
                                      VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
                             });
}

/// A way around a faulty driver, which needs no change to the program that uses the library.
MatrixUse matrix_use_from_environment() {
  constexpr const char* kVariable = "TAPER_COOPERATIVE_MATRICES";
  const char* given = std::getenv(kVariable);
  const std::string_view value = given != nullptr ? given : "";
  if (value.empty()) return MatrixUse::WhereTrusted;
  if (value != "0" && value != "1")
    fail(ErrorKind::InvalidArgument, "{} must be 0 or 1", kVariable);
  return value == "1" ? MatrixUse::Always : MatrixUse::Never;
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
  std::vector<const char*> extensions;
  const auto synchronization = vk::ValidationFeatureEnableEXT::eSynchronizationValidation;
  const vk::ValidationFeaturesEXT validation{.enabledValidationFeatureCount = 1,
                                             .pEnabledValidationFeatures = &synchronization};
  if (listener_) {
    info.pNext = &validation;
    info.enabledLayerCount = layers.size();
    info.ppEnabledLayerNames = layers.data();
    extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  }
  attempt("start Vulkan", [&] {
    if (can_list_portability_drivers(loader_)) {
      info.flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
      extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    }
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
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

Devices Instance::devices(const std::function<void(DeviceReport&)>& pretend) const {
  std::vector<vk::raii::PhysicalDevice> handles;
  try {
    handles = instance_.enumeratePhysicalDevices();
  } catch (const vk::SystemError& error) {
    // This is how the loader says that no installed driver finds its hardware.
    const bool found_none = error.code().value() == VK_ERROR_INITIALIZATION_FAILED;
    throw device_error(found_none ? VK_ERROR_INCOMPATIBLE_DRIVER : error.code().value(),
                       "list the GPUs");
  }
  const MatrixUse matrices = matrix_use_from_environment();
  Devices found;
  for (const Type type :
       {Type::eDiscreteGpu, Type::eIntegratedGpu, Type::eVirtualGpu, Type::eOther, Type::eCpu}) {
    for (const vk::raii::PhysicalDevice& handle : handles) {
      if (handle.getProperties().deviceType != type) continue;
      DeviceReport report = attempt("examine a GPU", [&] { return report_on(instance_, handle); });
      if (pretend) pretend(report);
      if (std::string reason = why_refused(report); !reason.empty()) {
        found.refused.push_back({report.properties.deviceName.data(), std::move(reason)});
      } else {
        found.usable.push_back(
            {handle, report, choose_queue_family(report), traits_of(report, matrices)});
      }
    }
  }
  return found;
}

std::vector<Traits> list_gpus() {
  const Instance instance;
  const std::vector<PhysicalDevice> usable = instance.devices().usable;
  std::vector<Traits> all(usable.size());
  std::ranges::transform(usable, all.begin(), &PhysicalDevice::traits);
  return all;
}

std::vector<RefusedGpu> list_refused_gpus() { return Instance().devices().refused; }

}  // namespace taper::vulkan
