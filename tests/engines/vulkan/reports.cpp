#include "engines/vulkan/reports.h"

namespace taper::test::reports {
namespace {

using vulkan::DeviceReport;
using Independence = vk::ShaderFloatControlsIndependence;
using Type = vk::PhysicalDeviceType;

constexpr vk::DeviceSize kMiB = 1 << 20;
constexpr vk::DeviceSize kGiB = 1 << 30;

constexpr auto kLocal = vk::MemoryPropertyFlagBits::eDeviceLocal;
constexpr auto kVisible = vk::MemoryPropertyFlagBits::eHostVisible;
constexpr auto kCoherent = kVisible | vk::MemoryPropertyFlagBits::eHostCoherent;
constexpr auto kCached = kVisible | vk::MemoryPropertyFlagBits::eHostCached;

constexpr auto kTransfer = vk::QueueFlagBits::eTransfer;
constexpr auto kCompute = vk::QueueFlagBits::eCompute | kTransfer;
constexpr auto kGraphics = vk::QueueFlagBits::eGraphics | kCompute;

DeviceReport device(uint32_t vendor, Type type, const std::vector<vk::QueueFlags>& families,
                    const std::vector<vk::DeviceSize>& heaps,
                    const std::vector<vk::MemoryType>& types) {
  DeviceReport report;
  report.properties.apiVersion = VK_API_VERSION_1_3;
  report.properties.vendorID = vendor;
  report.properties.deviceType = type;
  report.properties.limits.maxPerStageDescriptorStorageBuffers = 1 << 16;
  report.properties.limits.maxStorageBufferRange = UINT32_MAX;
  report.properties.limits.maxComputeSharedMemorySize = 32768;
  report.properties.limits.timestampPeriod = 1;
  report.max_allocation_size = 4 * kGiB;
  report.queue_families.reserve(families.size());
  for (const vk::QueueFlags flags : families) report.queue_families.push_back({flags, 1, 64});
  for (const vk::DeviceSize size : heaps)
    report.memory.memoryHeaps[report.memory.memoryHeapCount++].size = size;
  for (const vk::MemoryType& each : types)
    report.memory.memoryTypes[report.memory.memoryTypeCount++] = each;
  report.float_controls =
      vk::PhysicalDeviceFloatControlsProperties{.denormBehaviorIndependence = Independence::eAll,
                                                .roundingModeIndependence = Independence::eAll,
                                                .shaderSignedZeroInfNanPreserveFloat16 = VK_TRUE,
                                                .shaderSignedZeroInfNanPreserveFloat32 = VK_TRUE,
                                                .shaderDenormPreserveFloat16 = VK_TRUE,
                                                .shaderRoundingModeRTEFloat16 = VK_TRUE,
                                                .shaderRoundingModeRTEFloat32 = VK_TRUE};
  return report;
}

void set_subgroups(DeviceReport& report, uint32_t smallest, uint32_t largest) {
  report.subgroup_size = largest;
  report.subgroup_sizes = vk::PhysicalDeviceSubgroupSizeControlProperties{
      .minSubgroupSize = smallest,
      .maxSubgroupSize = largest,
      .maxComputeWorkgroupSubgroups = 64,
      .requiredSubgroupSizeStages = vk::ShaderStageFlagBits::eCompute};
}

}  // namespace

vulkan::cooperative::Shape half_shape(uint32_t rows, uint32_t columns, uint32_t k_size) {
  using namespace vulkan::cooperative;
  return {.rows = rows,
          .columns = columns,
          .k_size = k_size,
          .element_types = {kFloat16, kFloat16, kFloat32, kFloat32},
          .scope = kSubgroupScope};
}

DeviceReport h100() {
  DeviceReport report = device(
      0x10DE, Type::eDiscreteGpu, {kGraphics, kTransfer, kCompute}, {80 * kGiB, 96 * kGiB},
      {{{}, 1}, {kLocal, 0}, {kCoherent, 1}, {kCoherent | kCached, 1}, {kLocal | kCoherent, 0}});
  report.properties.limits.maxComputeSharedMemorySize = 49152;
  report.compute_units = 132;
  set_subgroups(report, 32, 32);
  report.matrix_shapes = {half_shape(16, 8, 8), half_shape(16, 16, 16), half_shape(16, 8, 16)};
  return report;
}

DeviceReport mali_g78() {
  DeviceReport report = device(0x13B5, Type::eIntegratedGpu, {kGraphics}, {7 * kGiB},
                               {{kLocal | kCoherent, 0},
                                {kLocal | kCached, 0},
                                {kLocal | vk::MemoryPropertyFlagBits::eLazilyAllocated, 0}});
  report.compute_units = 20;
  report.properties.limits.timestampPeriod = 0;
  return report;
}

DeviceReport raspberry_pi() {
  DeviceReport report =
      device(0x14E4, Type::eIntegratedGpu, {kGraphics}, {4 * kGiB}, {{kLocal | kCoherent, 0}});
  report.properties.limits.maxPerStageDescriptorStorageBuffers = 8;
  return report;
}

DeviceReport radeon_680m() {
  DeviceReport report =
      device(0x1002, Type::eIntegratedGpu, {kGraphics, kCompute, kTransfer}, {512 * kMiB, 8 * kGiB},
             {{kLocal, 0},
              {kCoherent, 1},
              {kLocal | kCoherent, 0},
              {kCoherent | kCached, 1},
              {kLocal | vk::MemoryPropertyFlagBits::eDeviceCoherentAMD, 0}});
  report.driver.driverID = vk::DriverId::eAmdProprietary;
  report.compute_units = 12;
  report.max_buffer_size = kGiB;
  report.float_controls.denormBehaviorIndependence = Independence::e32BitOnly;
  report.float_controls.roundingModeIndependence = Independence::e32BitOnly;
  set_subgroups(report, 32, 64);
  report.matrix_shapes = {half_shape(16, 16, 16)};
  return report;
}

DeviceReport arc_a770() {
  DeviceReport report = device(0x8086, Type::eDiscreteGpu, {kGraphics}, {16 * kGiB, 24 * kGiB},
                               {{kLocal, 0}, {kCoherent | kCached, 1}, {kLocal | kCoherent, 0}});
  report.float_controls.roundingModeIndependence = Independence::eNone;
  set_subgroups(report, 8, 32);
  report.matrix_shapes = {half_shape(8, 8, 16)};
  return report;
}

}  // namespace taper::test::reports
