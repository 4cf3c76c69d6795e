// Reports modeled on those of real GPUs, in the parts that the engine reads.
#pragma once

#include "engines/vulkan/driver/report.h"

namespace taper::test::reports {

/// NVIDIA's driver, with a resizable BAR.
vulkan::DeviceReport h100();
/// Arm's driver. No memory is both cached and coherent.
vulkan::DeviceReport mali_g78();
/// Mesa's V3DV. No memory is cached.
vulkan::DeviceReport raspberry_pi();
/// An RDNA 2 APU with a carve-out of 512 MiB, on a driver of AMD's own.
vulkan::DeviceReport radeon_680m();
/// Mesa's ANV.
vulkan::DeviceReport arc_a770();

/// Of float16 operands and float32 sums.
vulkan::cooperative::Shape half_shape(uint32_t rows, uint32_t columns, uint32_t k_size);

}  // namespace taper::test::reports
