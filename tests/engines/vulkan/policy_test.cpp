// How the engine would use GPUs that the machine does not have.
#include "engines/vulkan/driver/policy.h"
#include "engines/vulkan/harness.h"
#include "engines/vulkan/reports.h"

namespace taper::test::reports {
namespace {

using ::testing::IsEmpty;
using vulkan::FloatControl;
using vulkan::Heap;
using vulkan::MatrixUse;

TEST(VulkanPolicy, ARefusalHasAReason) {
  vulkan::DeviceReport report = raspberry_pi();
  EXPECT_EQ(why_refused(report), "it allows a shader 8 storage buffers, and taper needs 10");
  report.properties.limits.maxPerStageDescriptorStorageBuffers = 10;
  EXPECT_EQ(why_refused(report), "");
  report.queue_families[0].queueFlags = vk::QueueFlagBits::eGraphics;
  EXPECT_EQ(why_refused(report), "it has no compute queue");
  report.properties.apiVersion = VK_API_VERSION_1_0;
  EXPECT_EQ(why_refused(report), "it has Vulkan 1.0, and taper needs 1.1");
}

TEST(VulkanPolicy, TheQueueHasNoGraphicsWhereThatCostsNoTimestamps) {
  EXPECT_EQ(choose_queue_family(h100()), 2);
  EXPECT_EQ(choose_queue_family(mali_g78()), 0);
  vulkan::DeviceReport report = radeon_680m();
  EXPECT_EQ(choose_queue_family(report), 1);
  report.queue_families[1].timestampValidBits = 0;
  EXPECT_EQ(choose_queue_family(report), 0);
  EXPECT_TRUE(has_timestamps(report));
  EXPECT_FALSE(has_timestamps(mali_g78()));
}

TEST(VulkanPolicy, ResultsAreReadFromCachedMemory) {
  EXPECT_THAT(choose_memory_types(h100(), Heap::Download), ElementsAre(3, 2, 4));
  EXPECT_THAT(choose_memory_types(mali_g78(), Heap::Download), ElementsAre(1, 0));
  EXPECT_THAT(choose_memory_types(mali_g78(), Heap::Download, 0b101), ElementsAre(0));
  EXPECT_THAT(choose_memory_types(raspberry_pi(), Heap::Download), ElementsAre(0));
}

TEST(VulkanPolicy, InputsAreWrittenToCoherentMemory) {
  EXPECT_THAT(choose_memory_types(h100(), Heap::Upload), ElementsAre(4, 2, 3));
  EXPECT_THAT(choose_memory_types(mali_g78(), Heap::Upload), ElementsAre(0));
}

TEST(VulkanPolicy, OnlyAnIntegratedGpuFallsBackToTheHostsMemory) {
  EXPECT_THAT(choose_memory_types(radeon_680m(), Heap::Device), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(choose_memory_types(h100(), Heap::Device), ElementsAre(1, 4));
}

TEST(VulkanPolicy, TraitsFollowTheLimits) {
  EXPECT_EQ(traits_of(h100()).largest_allocation, int64_t{4} << 30);
  EXPECT_EQ(traits_of(radeon_680m()).largest_allocation, 1 << 30);
  EXPECT_EQ(traits_of(radeon_680m()).largest_buffer, 1 << 30);
  EXPECT_EQ(traits_of(mali_g78()).compute_units, 20);
  EXPECT_EQ(traits_of(arc_a770()).compute_units, 32);
}

TEST(VulkanPolicy, MatricesAreUsedWhereTheyAreTrusted) {
  EXPECT_EQ(traits_of(h100()).matrix_unit.value().columns, 16);
  EXPECT_FALSE(traits_of(h100(), MatrixUse::Never).matrix_unit);

  vulkan::DeviceReport intel = arc_a770();
  EXPECT_FALSE(traits_of(intel).matrix_unit);
  EXPECT_TRUE(traits_of(intel, MatrixUse::Always).matrix_unit);
  intel.subgroup_sizes.minSubgroupSize = 16;
  EXPECT_TRUE(traits_of(intel).matrix_unit) << "Xe2";

  vulkan::DeviceReport amd = radeon_680m();
  EXPECT_FALSE(traits_of(amd).matrix_unit);
  amd.accelerates_mixed_dot_products = true;
  EXPECT_TRUE(traits_of(amd).matrix_unit) << "RDNA 3";
}

TEST(VulkanPolicy, AMatrixShapeMustFitATile) {
  vulkan::DeviceReport report = h100();
  report.matrix_shapes = {half_shape(64, 64, 16)};
  EXPECT_FALSE(traits_of(report).matrix_unit);
  report.matrix_shapes.push_back(half_shape(16, 8, 8));
  EXPECT_EQ(traits_of(report).matrix_unit.value().columns, 8);
}

TEST(VulkanPolicy, FloatControlsRespectWhichWidthsAreTied) {
  const FloatControl specials{vulkan::kSignedZeroInfNanPreserve, 32};
  const FloatControl half_specials{vulkan::kSignedZeroInfNanPreserve, 16};
  const FloatControl rounding{vulkan::kRoundingModeRte, 16};
  const FloatControl subnormals{vulkan::kDenormPreserve, 16};
  for (const vulkan::DeviceReport& report : {h100(), radeon_680m()}) {
    EXPECT_THAT(choose_float_controls(report),
                ElementsAre(specials, half_specials, rounding, subnormals));
  }
  vulkan::DeviceReport tied = arc_a770();
  EXPECT_THAT(choose_float_controls(tied),
              ElementsAre(specials, half_specials, rounding,
                          FloatControl{vulkan::kRoundingModeRte, 32}, subnormals));
  tied.float_controls.denormBehaviorIndependence = vk::ShaderFloatControlsIndependence::eNone;
  tied.float_controls.shaderRoundingModeRTEFloat32 = VK_FALSE;
  EXPECT_THAT(choose_float_controls(tied), ElementsAre(specials, half_specials));
  EXPECT_THAT(choose_float_controls(vulkan::DeviceReport()), IsEmpty());
}

TEST(VulkanPolicy, APortabilitySubsetIsAcknowledged) {
  vulkan::DeviceReport report = mali_g78();
  EXPECT_THAT(choose_extensions(report, {}), IsEmpty());
  report.extensions = {"VK_KHR_portability_subset", "VK_KHR_swapchain"};
  EXPECT_THAT(choose_extensions(report, {}),
              ElementsAre(::testing::StrEq("VK_KHR_portability_subset")));
}

TEST(VulkanPolicy, ANewDriverGetsANewCache) {
  vulkan::DeviceReport updated = h100();
  ++updated.properties.driverVersion;
  EXPECT_NE(cache_name(updated), cache_name(h100()));
}

}  // namespace
}  // namespace taper::test::reports
