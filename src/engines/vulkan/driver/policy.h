// How a device is used. Each decision follows from the device's report alone, so that it can be
// tested without the device.
#pragma once

#include <string>
#include <vector>

#include "engines/vulkan/driver/gpu.h"
#include "engines/vulkan/driver/report.h"
#include "engines/vulkan/driver/spirv.h"

namespace taper::vulkan {

/// Why the device cannot run the shaders, or "" if it can. All below need one that can.
std::string why_refused(const DeviceReport& report);

/// Where cooperative matrices are used, of the devices that have a shape for the shader.
enum class MatrixUse : uint8_t { Never, WhereTrusted, Always };

Traits traits_of(const DeviceReport& report, MatrixUse matrices = MatrixUse::WhereTrusted);

/// One without graphics if there is one, so that the desktop does not wait behind a model.
uint32_t choose_queue_family(const DeviceReport& report);

/// Those that the device must be opened with.
std::vector<const char*> choose_extensions(const DeviceReport& report, const Traits& traits);

/// The memory types that will do, the best first. `allowed` has a bit for each type.
std::vector<uint32_t> choose_memory_types(const DeviceReport& report, Heap heap,
                                          uint32_t allowed = UINT32_MAX);

/// Those that every shader gets.
std::vector<FloatControl> choose_float_controls(const DeviceReport& report);

/// Whether a pipeline can, and so must, state the subgroup size of the matrix unit.
bool takes_subgroup_size(const DeviceReport& report);

bool has_timestamps(const DeviceReport& report);

/// The file for compiled pipelines. Not every driver changes its UUID along with its format.
std::string cache_name(const DeviceReport& report);

}  // namespace taper::vulkan
