#include "engines/vulkan/driver/policy.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/thread_pool.h"
#include "engines/vulkan/steps/tiling.h"

namespace taper::vulkan {
namespace {

using Memory = vk::MemoryPropertyFlagBits;
using Type = vk::PhysicalDeviceType;

constexpr uint32_t kIntel = 0x8086;
/// Its macro is in the headers of provisional extensions.
constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

/// Operands start on a cache line, so that neighboring threads share as few as they can.
constexpr vk::DeviceSize kCacheLine = 128;

bool is_discrete(const DeviceReport& report) {
  return report.properties.deviceType == Type::eDiscreteGpu;
}

bool computes(const vk::QueueFamilyProperties& family) {
  return static_cast<bool>(family.queueFlags & vk::QueueFlagBits::eCompute);
}

std::string api_version(const DeviceReport& report) {
  return fmt::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(report.properties.apiVersion),
                     VK_API_VERSION_MINOR(report.properties.apiVersion));
}

/// Where the device does not tell, this is a guess, on which speed depends but no result.
int64_t count_compute_units(const DeviceReport& report) {
  if (report.compute_units > 0) return report.compute_units;
  if (report.properties.deviceType == Type::eCpu) return available_cores();
  return is_discrete(report) ? 32 : 8;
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

/// The exceptions are those that llama.cpp found on hardware.
bool has_trusted_matrices(const DeviceReport& report) {
  // They are slower than plain arithmetic before Xe2, which dropped subgroups of 8.
  if (report.properties.vendorID == kIntel) return report.subgroup_sizes.minSubgroupSize >= 16;
  // These drivers list them on every GPU. The units came with RDNA 3, as did those dot products.
  if (report.driver.driverID == vk::DriverId::eAmdProprietary ||
      report.driver.driverID == vk::DriverId::eAmdOpenSource)
    return report.accelerates_mixed_dot_products;
  return true;
}

/// The largest shape for which the cooperative shader has a tile.
std::optional<MatrixUnit> choose_matrix_unit(const DeviceReport& report, Traits traits) {
  if (report.matrix_shapes.empty()) return std::nullopt;
  // The shader must know how many subgroups it has.
  const vk::PhysicalDeviceSubgroupSizeControlProperties& sizes = report.subgroup_sizes;
  if ((sizes.minSubgroupSize != sizes.maxSubgroupSize && !takes_subgroup_size(report)) ||
      kThreads % report.subgroup_size != 0 ||
      kThreads / report.subgroup_size > sizes.maxComputeWorkgroupSubgroups)
    return std::nullopt;

  const auto volume = [](const MatrixUnit& unit) { return unit.rows * unit.columns * unit.k_size; };
  std::optional<MatrixUnit> best;
  for (const cooperative::Shape& shape : report.matrix_shapes) {
    using namespace cooperative;
    // Loads and stores must start at multiples of 16 bytes.
    if (shape.element_types != std::array{kFloat16, kFloat16, kFloat32, kFloat32} ||
        shape.scope != kSubgroupScope || shape.k_size % 8 != 0 || shape.columns % 4 != 0)
      continue;
    traits.matrix_unit = MatrixUnit{shape.rows, shape.columns, shape.k_size, report.subgroup_size};
    if (choose_tiling({1, 256, 256, 256}, traits, true).kernel.shader == kCooperativeGemm &&
        (!best || volume(*traits.matrix_unit) > volume(*best)))
      best = traits.matrix_unit;
  }
  return best;
}

/// Lower is better, and nothing means that the type will not do.
std::optional<int> rank_memory(vk::MemoryPropertyFlags flags, Heap heap, bool is_discrete_gpu) {
  const vk::MemoryPropertyFlags ordinary =
      Memory::eDeviceLocal | Memory::eHostVisible | Memory::eHostCoherent | Memory::eHostCached;
  if ((flags & ordinary) != flags) return std::nullopt;
  const auto is = [&](Memory flag) { return static_cast<bool>(flags & flag); };
  if (heap == Heap::Device) {
    if (is(Memory::eDeviceLocal)) return is(Memory::eHostVisible) ? 1 : 0;
    // An APU's own memory is a small carve-out of the same RAM. A card would crawl over its bus.
    return is_discrete_gpu ? std::nullopt : std::optional(2);
  }
  if (!is(Memory::eHostVisible)) return std::nullopt;
  if (heap == Heap::Download && is(Memory::eHostCached)) return is(Memory::eHostCoherent) ? 0 : 1;
  if (!is(Memory::eHostCoherent)) return std::nullopt;
  return is(Memory::eDeviceLocal) == (heap == Heap::Upload) ? 2 : 3;
}

}  // namespace

std::string why_refused(const DeviceReport& report) {
  if (report.properties.apiVersion < VK_API_VERSION_1_1)
    return fmt::format("it has {}, and taper needs 1.1", api_version(report));
  if (std::ranges::none_of(report.queue_families, computes)) return "it has no compute queue";
  const uint32_t buffers = report.properties.limits.maxPerStageDescriptorStorageBuffers;
  if (buffers < kStorageBuffers) {
    return fmt::format("it allows a shader {} storage buffers, and taper needs {}", buffers,
                       kStorageBuffers);
  }
  return "";
}

Traits traits_of(const DeviceReport& report, MatrixUse matrices) {
  const vk::PhysicalDeviceLimits& limits = report.properties.limits;
  const auto largest_allocation = static_cast<int64_t>(std::min<vk::DeviceSize>(
      {report.max_allocation_size, report.max_buffer_size > 0 ? report.max_buffer_size : INT64_MAX,
       INT64_MAX}));
  const int64_t units = count_compute_units(report);
  Traits traits = {
      .name = report.properties.deviceName.data(),
      .driver = api_version(report),
      .is_software = report.properties.deviceType == Type::eCpu,
      // Shaders count bytes in 32 bits, and may take them as signed.
      .largest_buffer =
          std::min<int64_t>({limits.maxStorageBufferRange, largest_allocation, INT32_MAX}),
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .alignment = static_cast<int64_t>(
          std::max<vk::DeviceSize>({limits.minStorageBufferOffsetAlignment,
                                    limits.minUniformBufferOffsetAlignment, kCacheLine})),
      .compute_units = units,
      .has_int64 = report.features.shaderInt64 != VK_FALSE,
      .maps_device_memory = maps_device_memory(report.memory),
      .largest_allocation = largest_allocation,
      // A card's units are faster, and its watchdog waits for seconds.
      .submission_flops = units * kSubmissionFlopsPerUnit * (is_discrete(report) ? 4 : 1),
      .converts_to_nearest =
          std::ranges::count(choose_float_controls(report), FloatControl{kRoundingModeRte, 16}) > 0,
  };
  if (report.driver.driverName[0] != 0) {
    traits.driver = fmt::format("{} {}, {}", report.driver.driverName.data(),
                                report.driver.driverInfo.data(), traits.driver);
  }
  if (matrices == MatrixUse::Always ||
      (matrices == MatrixUse::WhereTrusted && has_trusted_matrices(report)))
    traits.matrix_unit = choose_matrix_unit(report, traits);
  return traits;
}

uint32_t choose_queue_family(const DeviceReport& report) {
  const auto best = std::ranges::max_element(
      report.queue_families, {}, [](const vk::QueueFamilyProperties& family) {
        return std::tuple(computes(family), family.timestampValidBits > 0,
                          !(family.queueFlags & vk::QueueFlagBits::eGraphics));
      });
  return best - report.queue_families.begin();
}

std::vector<const char*> choose_extensions(const DeviceReport& report, const Traits& traits) {
  std::vector<const char*> extensions;
  for (const char* name : {kPortabilitySubset, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME}) {
    if (report.extensions.contains(name)) extensions.push_back(name);
  }
  if (traits.matrix_unit) extensions.push_back(cooperative::kExtension);
  return extensions;
}

std::vector<uint32_t> choose_memory_types(const DeviceReport& report, Heap heap, uint32_t allowed) {
  const auto rank = [&](uint32_t type) {
    return rank_memory(report.memory.memoryTypes[type].propertyFlags, heap, is_discrete(report));
  };
  std::vector<uint32_t> types;
  for (uint32_t type = 0; type < report.memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1) != 0 && rank(type)) types.push_back(type);
  }
  std::ranges::stable_sort(types, {}, rank);
  return types;
}

std::vector<FloatControl> choose_float_controls(const DeviceReport& report) {
  const vk::PhysicalDeviceFloatControlsProperties& has = report.float_controls;
  // Where widths are not independent, a mode must be that of all of them. No shader has float64.
  constexpr auto kTied = vk::ShaderFloatControlsIndependence::eNone;
  const bool ties_rounding = has.roundingModeIndependence == kTied;
  const bool rounds =
      has.shaderRoundingModeRTEFloat16 && (!ties_rounding || has.shaderRoundingModeRTEFloat32);

  std::vector<FloatControl> controls;
  if (has.shaderSignedZeroInfNanPreserveFloat32)
    controls.push_back({kSignedZeroInfNanPreserve, 32});
  if (has.shaderSignedZeroInfNanPreserveFloat16)
    controls.push_back({kSignedZeroInfNanPreserve, 16});
  if (rounds) controls.push_back({kRoundingModeRte, 16});
  if (rounds && ties_rounding) controls.push_back({kRoundingModeRte, 32});
  // Subnormals in float32 may be slow, so they are not asked for to get those in float16.
  if (has.shaderDenormPreserveFloat16 && has.denormBehaviorIndependence != kTied)
    controls.push_back({kDenormPreserve, 16});
  return controls;
}

bool takes_subgroup_size(const DeviceReport& report) {
  return static_cast<bool>(report.subgroup_sizes.requiredSubgroupSizeStages &
                           vk::ShaderStageFlagBits::eCompute);
}

bool has_timestamps(const DeviceReport& report) {
  // Some Mali drivers have the bits, but a period of 0.
  return report.queue_families[choose_queue_family(report)].timestampValidBits > 0 &&
         report.properties.limits.timestampPeriod > 0;
}

std::string cache_name(const DeviceReport& report) {
  const vk::PhysicalDeviceProperties& properties = report.properties;
  return fmt::format("vulkan-{:04x}-{:04x}-{:08x}-{:02x}.cache", properties.vendorID,
                     properties.deviceID, properties.driverVersion,
                     fmt::join(properties.pipelineCacheUUID, ""));
}

}  // namespace taper::vulkan
