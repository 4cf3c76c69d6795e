#pragma once

#include <functional>
#include <memory>

#include "engines/engine.h"
#include "engines/vulkan/driver/gpu.h"
#include "taper/runtime.h"

namespace taper {

struct VulkanOptions {
  vulkan::GpuOptions gpu = {};
  Precision precision = Precision::Float32;
  /// Lets a test plan for another device than the one that runs the plan. It may lower limits,
  /// remove features, and change the number of compute units.
  std::function<void(vulkan::Traits&)> pretend = {};
};

/// Runs graphs on compute shaders. Throws if the device is absent.
std::unique_ptr<Engine> make_vulkan_engine(const VulkanOptions& options);

/// What the device and this build offer, in a line.
std::string describe(const vulkan::Traits& traits);

}  // namespace taper
