#include "engines/vulkan/vulkan_engine.h"

#include <fmt/core.h>

#include "engines/vulkan/adapt.h"
#include "engines/vulkan/replay.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/support.h"

namespace taper {
namespace vulkan {
namespace {

class VulkanEngine : public Engine {
 public:
  explicit VulkanEngine(const VulkanOptions& options)
      : gpu_(options.gpu), traits_(gpu_.traits()), precision_(options.precision), residents_(gpu_) {
    if (options.pretend) options.pretend(traits_);
  }

  std::string_view name() const override { return kEngineName; }
  int threads() const override { return 1; }

  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return vulkan::why_unsupported(graph, id, traits_);
  }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return replay_of(adapt(std::move(graph), traits_), {carried, false, precision_});
  }

  bool has_own_memory() const override { return true; }
  std::unique_ptr<Executable> prepare_revocable(const Graph& graph, int64_t carried) override {
    return replay_of(adapt(graph, traits_), {carried, true, precision_});
  }

  void fetch(const void* carried) override { residents_.fetch(carried); }
  void forget(const void* carried) noexcept override { residents_.forget(carried); }

 private:
  std::unique_ptr<Executable> replay_of(const Graph& adapted, const PlanOptions& options) {
    return std::make_unique<Replay>(make_plan(adapted, traits_, options), gpu_, residents_);
  }

  Gpu gpu_;
  Traits traits_;
  Precision precision_;
  Residents residents_;
};

}  // namespace
}  // namespace vulkan

std::unique_ptr<Engine> make_vulkan_engine(const VulkanOptions& options) {
  return std::make_unique<vulkan::VulkanEngine>(options);
}

std::string describe(const vulkan::Traits& traits) {
  std::string matrices = "no cooperative matrices";
  if (const auto& unit = traits.matrix_unit) {
    matrices =
        fmt::format("{}x{}x{} cooperative matrices", unit->rows, unit->columns, unit->k_size);
  }
  if (vulkan::embedded_shader(vulkan::kCooperativeGemm).empty())
    matrices += " (this build has no shader for them)";
  return fmt::format("{}, {}{}, buffers to {} MiB, {}int64, {}", traits.name, traits.driver,
                     traits.is_software ? " in software" : "", (traits.largest_buffer + 1) >> 20,
                     traits.has_int64 ? "" : "no ", matrices);
}

}  // namespace taper
