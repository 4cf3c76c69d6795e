#include "engines/vulkan/driver/gpu.h"

#include <fmt/core.h>

#include "base/integers.h"
#include "engines/vulkan/driver/policy.h"
#include "engines/vulkan/driver/queue.h"

namespace taper::vulkan {
namespace {

PhysicalDevice choose_device(const Instance& instance, const GpuOptions& options) {
  auto [usable, refused] = instance.devices(options.pretend);
  if (options.index >= std::ssize(usable)) {
    std::string message = usable.empty()
                              ? "no Vulkan driver has a device that can run taper's shaders"
                              : fmt::format("there is no Vulkan device {}: this machine has {}",
                                            options.index, usable.size());
    for (const auto& [name, reason] : refused)
      message += fmt::format("; {} is refused, as {}", name, reason);
    throw Error(ErrorKind::Device, message, "", "`taper devices` lists them");
  }
  PhysicalDevice& device = usable[options.index];
  if (embedded_shader(kCooperativeGemm).empty()) device.traits.matrix_unit.reset();
  return std::move(device);
}

vk::raii::Device open_device(const PhysicalDevice& physical) {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = physical.queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  const vk::PhysicalDeviceFeatures features{.shaderInt64 = physical.traits.has_int64};
  const std::vector<const char*> extensions = choose_extensions(physical.report, physical.traits);
  vk::DeviceCreateInfo info{.queueCreateInfoCount = 1,
                            .pQueueCreateInfos = &queue,
                            .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                            .ppEnabledExtensionNames = extensions.data(),
                            .pEnabledFeatures = &features};

  cooperative::Features matrices{.cooperative_matrix = VK_TRUE};
  vk::PhysicalDeviceVulkan13Features newest{
      .pNext = &matrices, .subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE};
  // With the memory model on, the atomics of every shader need its device scope.
  const vk::PhysicalDeviceVulkan12Features newer{.pNext = &newest,
                                                 .shaderFloat16 = VK_TRUE,
                                                 .vulkanMemoryModel = VK_TRUE,
                                                 .vulkanMemoryModelDeviceScope = VK_TRUE};
  if (physical.traits.matrix_unit) info.pNext = &newer;
  return physical.handle.createDevice(info);
}

/// The whole atoms that hold a range of memory that is not coherent.
vk::MappedMemoryRange atoms_of(const Range& range) {
  const Allocation& whole = *range.allocation;
  const int64_t begin = range.offset / whole.atom * whole.atom;
  const int64_t end = round_up(range.offset + range.bytes, whole.atom);
  return {.memory = *whole.memory,
          .offset = static_cast<vk::DeviceSize>(begin),
          .size = end < whole.bytes ? static_cast<vk::DeviceSize>(end - begin) : VK_WHOLE_SIZE};
}

}  // namespace

void Range::flush() const {
  if (allocation->atom == 0 || bytes == 0) return;
  attempt("write to the GPU", [&] { allocation->device.flushMappedMemoryRanges(atoms_of(*this)); });
}

void Range::invalidate() const {
  if (allocation->atom == 0 || bytes == 0) return;
  attempt("read from the GPU",
          [&] { allocation->device.invalidateMappedMemoryRanges(atoms_of(*this)); });
}

struct Gpu::Parts {
  explicit Parts(const GpuOptions& options)
      : instance(options.on_validation_message),
        physical(choose_device(instance, options)),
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
  if (bytes > traits().largest_allocation)
    throw device_error(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  return attempt(action, [&] {
    using Usage = vk::BufferUsageFlagBits;
    const vk::raii::Device& device = parts_->device;
    vk::raii::Buffer buffer =
        device.createBuffer({.size = static_cast<vk::DeviceSize>(bytes),
                             .usage = Usage::eStorageBuffer | Usage::eUniformBuffer |
                                      Usage::eTransferSrc | Usage::eTransferDst});
    const vk::MemoryRequirements needs = buffer.getMemoryRequirements();
    const DeviceReport& report = parts_->physical.report;
    for (const uint32_t type : choose_memory_types(report, heap, needs.memoryTypeBits)) {
      const vk::MemoryType& kind = report.memory.memoryTypes[type];
      if (needs.size > report.memory.memoryHeaps[kind.heapIndex].size) continue;
      vk::raii::DeviceMemory memory = nullptr;
      try {
        memory = device.allocateMemory({.allocationSize = needs.size, .memoryTypeIndex = type});
      } catch (const vk::OutOfDeviceMemoryError&) {
        continue;
      }
      buffer.bindMemory(*memory, 0);
      void* host = heap == Heap::Device ? nullptr : memory.mapMemory(0, VK_WHOLE_SIZE);
      const bool is_coherent =
          host == nullptr || kind.propertyFlags & vk::MemoryPropertyFlagBits::eHostCoherent;
      const auto atom = static_cast<int64_t>(report.properties.limits.nonCoherentAtomSize);
      return Range{
          std::make_shared<Allocation>(Allocation{device, std::move(memory), std::move(buffer),
                                                  bytes, is_coherent ? 0 : atom}),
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
