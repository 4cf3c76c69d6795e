// Quantized weights of every form, through the payloads of the backends that rewrite them.
#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

void check_payloads(const CompileOptions& options, int count, double tolerance,
                    Values (*build)(Case&)) {
  const TemporaryFolder folder;
  for (int seed = 0; seed < count * test_effort(); ++seed) {
    Case c(seed);
    const Graph graph = c.builder.finish(build(c));
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
    compile(program_of(graph), folder / "model.pte", options);
    Session session(Program::load(folder / "model.pte"), {.device = "cpu", .threads = 1});
    ASSERT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), tolerance));
  }
}

TEST(QuantizedPayloads, Vulkan) {
  const CompileOptions options{.backend = "vulkan"};
  check_payloads(options, 80, kSumTolerance, random_weight_only_matmul);
  check_payloads(options, 20, kSumTolerance, random_weight_only_convolution);
  check_payloads(options, 40, 1e-6, random_quantized_lookup);
}

#if TAPER_WITH_OPENVINO
TEST(QuantizedPayloads, Openvino) {
  const CompileOptions options{.backend = "openvino"};
  check_payloads(options, 40, kSumTolerance, random_weight_only_matmul);
  check_payloads(options, 10, kSumTolerance, random_weight_only_convolution);
}
#endif

}  // namespace
}  // namespace taper::test
