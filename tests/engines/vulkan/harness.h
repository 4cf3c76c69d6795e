// Compares the Vulkan engine with the reference. Any message of the validation layer is a failure.
#pragma once

#include "engines/graphs/graphs.h"
#include "engines/vulkan/vulkan_engine.h"

namespace taper::test {

using Pretense = std::function<void(vulkan::Traits&)>;
using Names = std::vector<std::string>;

VulkanOptions validated(Pretense pretend = {}, Precision precision = Precision::Float32);

struct Outcome {
  std::vector<Tensor> outputs;
  Names dispatches;
};

/// Throws if the engine refuses a node.
Outcome run_on(Engine& engine, const Graph& graph, const std::vector<Tensor>& inputs);

/// Builds one graph, and compares the results. Returns the names of its dispatches.
Names check_on_vulkan(const VulkanOptions& options, double tolerance,
                      const std::function<Values(Case&)>& build, uint32_t seed = 0);

/// The same for `count` seeds, times `test_effort()`. They take turns at planning
/// for a tiny, a middling and a huge device. Returns the dispatches of all.
Names check_seeds_on_vulkan(int count, double tolerance, const std::function<Values(Case&)>& build,
                            Precision precision = Precision::Float32);

}  // namespace taper::test
