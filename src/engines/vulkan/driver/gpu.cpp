#include "engines/vulkan/driver/gpu.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/check.h"
#include "base/integers.h"
#include "engines/vulkan/driver/queue.h"

namespace taper::vulkan {
namespace {

using Memory = vk::MemoryPropertyFlagBits;

PhysicalDevice choose_device(const Instance& instance, int64_t index) {
  std::vector<PhysicalDevice> devices = instance.devices();
  if (index >= std::ssize(devices)) {
    throw Error(ErrorKind::Device,
                devices.empty() ? "no Vulkan driver has a device that can run taper's shaders"
                                : fmt::format("there is no Vulkan device {}: this machine has {}",
                                              index, devices.size()),
                "", "`taper devices` lists them");
  }
  if (embedded_shader(kCooperativeGemm).empty()) devices[index].traits.matrix_unit.reset();
  return std::move(devices[index]);
}

vk::raii::Device open_device(const PhysicalDevice& physical) {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = physical.queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  const vk::PhysicalDeviceFeatures features{.shaderInt64 = physical.traits.has_int64};
  vk::DeviceCreateInfo info{
      .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue, .pEnabledFeatures = &features};

  cooperative::Features matrices{.cooperative_matrix = VK_TRUE};
  vk::PhysicalDeviceVulkan13Features newest{
      .pNext = &matrices, .subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE};
  const vk::PhysicalDeviceVulkan12Features newer{
      .pNext = &newest, .shaderFloat16 = VK_TRUE, .vulkanMemoryModel = VK_TRUE};
  if (physical.traits.matrix_unit) {
    info.pNext = &newer;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &cooperative::kExtension;
  }
  return physical.handle.createDevice(info);
}

/// The memory types that will do, the best first.
std::vector<uint32_t> memory_types(const vk::PhysicalDeviceMemoryProperties& memory,
                                   uint32_t allowed, Heap heap) {
  const vk::MemoryPropertyFlags required =
      heap == Heap::Device ? Memory::eDeviceLocal : Memory::eHostVisible | Memory::eHostCoherent;
  const vk::MemoryPropertyFlags ordinary =
      Memory::eDeviceLocal | Memory::eHostVisible | Memory::eHostCoherent | Memory::eHostCached;
  std::vector<uint32_t> types;
  for (uint32_t k = 0; k < memory.memoryTypeCount; ++k) {
    const vk::MemoryPropertyFlags flags = memory.memoryTypes[k].propertyFlags;
    if ((allowed >> k & 1) != 0 && (flags & required) == required && (flags & ordinary) == flags)
      types.push_back(k);
  }
  std::ranges::stable_partition(types, [&](uint32_t k) {
    const vk::MemoryPropertyFlags flags = memory.memoryTypes[k].propertyFlags;
    if (heap == Heap::Device) return !(flags & Memory::eHostVisible);
    return static_cast<bool>(flags &
                             (heap == Heap::Upload ? Memory::eDeviceLocal : Memory::eHostCached));
  });
  return types;
}

}  // namespace

struct Gpu::Parts {
  explicit Parts(const GpuOptions& options)
      : instance(options.on_validation_message),
        physical(choose_device(instance, options.index)),
        device(open_device(physical)),
        pipelines(device, physical, options.cache_folder),
        queue(device, physical) {}

  Instance instance;
  PhysicalDevice physical;
  vk::raii::Device device;
  Pipelines pipelines;
  Queue queue;
};

Gpu::Gpu(const GpuOptions& options)
    : parts_(attempt("open the GPU", [&] { return std::make_unique<Parts>(options); })) {}
Gpu::~Gpu() = default;

const Traits& Gpu::traits() const { return parts_->physical.traits; }

Range Gpu::allocate(int64_t bytes, Heap heap) {
  const std::string action = fmt::format("allocate {} MiB", ceil_div(bytes, 1 << 20));
  if (bytes > parts_->physical.largest_allocation)
    throw device_error(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  return attempt(action, [&] {
    using Usage = vk::BufferUsageFlagBits;
    const vk::raii::Device& device = parts_->device;
    vk::raii::Buffer buffer =
        device.createBuffer({.size = static_cast<vk::DeviceSize>(bytes),
                             .usage = Usage::eStorageBuffer | Usage::eUniformBuffer |
                                      Usage::eTransferSrc | Usage::eTransferDst});
    const vk::MemoryRequirements needs = buffer.getMemoryRequirements();
    const vk::PhysicalDeviceMemoryProperties kinds = parts_->physical.handle.getMemoryProperties();
    for (const uint32_t type : memory_types(kinds, needs.memoryTypeBits, heap)) {
      if (needs.size > kinds.memoryHeaps[kinds.memoryTypes[type].heapIndex].size) continue;
      vk::raii::DeviceMemory memory = nullptr;
      try {
        memory = device.allocateMemory({.allocationSize = needs.size, .memoryTypeIndex = type});
      } catch (const vk::OutOfDeviceMemoryError&) {
        continue;
      }
      buffer.bindMemory(*memory, 0);
      void* host = heap == Heap::Device ? nullptr : memory.mapMemory(0, VK_WHOLE_SIZE);
      return Range{std::make_shared<Allocation>(Allocation{std::move(memory), std::move(buffer)}),
                   0, bytes, static_cast<std::byte*>(host)};
    }
    throw device_error(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  });
}

void Gpu::copy(std::span<const Range> from, std::span<const Range> to) {
  attempt("copy to or from the GPU", [&] { parts_->queue.copy(from, to); });
}

void Gpu::compile(std::span<const Kernel* const> kernels) {
  attempt("compile the shaders", [&] { parts_->pipelines.compile(kernels); });
}

std::unique_ptr<Recording> Gpu::record(std::vector<Command> commands) {
  return attempt("record the model's commands",
                 [&] { return parts_->queue.record(std::move(commands), parts_->pipelines); });
}

}  // namespace taper::vulkan
