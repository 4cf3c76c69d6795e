#include "engines/vulkan/harness.h"

#include <cstdlib>
#include <cstring>

namespace taper::test {
namespace {

/// The GPU kit runs on machines that lack the layer.
bool validates() { return std::getenv("TAPER_TEST_WITHOUT_VALIDATION") == nullptr; }

/// For sessions, which have no option for it. The layer then prints, and CTest looks for that.
class ValidationEverywhere : public ::testing::Environment {
 public:
  void SetUp() override {
    if (!validates()) return;
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
    setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT", 1);
    // Newer layers look into dispatches only on request, and remark on the setting above.
    setenv("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1", 1);
    setenv("VK_LAYER_MESSAGE_ID_FILTER", "VALIDATION-SETTINGS", 1);
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): this is how GoogleTest takes it.
const auto* const registered = ::testing::AddGlobalTestEnvironment(new ValidationEverywhere);

void pretend_by_seed(int seed, vulkan::Traits& traits) {
  traits.compute_units = std::array{1, 16, 132}[seed % 3];
  if (seed % 4 == 1) traits.shared_bytes = 16384;
  if (seed % 2 == 1) traits.maps_device_memory = false;
  if (seed % 4 == 2) traits.submission_flops = 1 << 17;
}

}  // namespace

VulkanOptions validated(Pretense pretend, Precision precision) {
  if (!validates()) return {{}, precision, std::move(pretend)};
  return {{.on_validation_message = [](std::string_view message) { ADD_FAILURE() << message; }},
          precision,
          std::move(pretend)};
}

Outcome run_on(Engine& engine, const Graph& graph, const std::vector<Tensor>& inputs) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_constant || graph[id].op.is<prim::Input>()) continue;
    if (const std::string reason = engine.why_unsupported(graph, id); !reason.empty())
      throw Error(ErrorKind::Unsupported, reason);
  }
  std::vector<const void*> input_data(inputs.size());
  std::ranges::transform(inputs, input_data.begin(), &Tensor::data);
  Outcome outcome;
  std::vector<void*> output_data;
  output_data.reserve(graph.outputs.size());
  for (const NodeId id : graph.outputs)
    output_data.push_back(
        outcome.outputs.emplace_back(graph[id].type.dtype, fixed_dims(graph[id].type.shape))
            .mutable_data());

  const std::unique_ptr<Executable> executable = engine.prepare(graph, 0);
  std::vector<Event> events;
  executable->run(input_data, output_data, &events);
  for (const Event& event : events) {
    if (!event.kernel->name.starts_with("host: ")) outcome.dispatches.push_back(event.kernel->name);
  }
  // A second run starts from dirty scratch memory, and must write every output again.
  for (Tensor& output : outcome.outputs)
    std::memset(output.mutable_data(), 0xFF, output.byte_count());
  executable->run(input_data, output_data, nullptr);
  return outcome;
}

Names check_on_vulkan(const VulkanOptions& options, double tolerance,
                      const std::function<Values(Case&)>& build, uint32_t seed) {
  Case c(seed);
  const Graph graph = c.builder.finish(build(c));
  const Outcome outcome = run_on(*make_vulkan_engine(options), graph, c.inputs);
  EXPECT_TRUE(all_close(outcome.outputs, run_reference(graph, c.inputs), tolerance))
      << "seed " << seed << "\n"
      << to_string(graph) << ::testing::PrintToString(outcome.dispatches);
  return outcome.dispatches;
}

Names check_seeds_on_vulkan(int count, double tolerance, const std::function<Values(Case&)>& build,
                            Precision precision) {
  Names all;
  for (int seed = 0; seed < count * test_effort() && !::testing::Test::HasFailure(); ++seed) {
    const Pretense pretend = [&](vulkan::Traits& traits) { pretend_by_seed(seed, traits); };
    std::ranges::copy(check_on_vulkan(validated(pretend, precision), tolerance, build, seed),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace taper::test
