#include "engines/cpu/harness.h"

#include <hwy/targets.h>

#include <cstring>
#include <map>

#include "aten/operator.h"
#include "engines/cpu/cpu_engine.h"
#include "engines/cpu/machine.h"
#include "engines/cpu/weight_store.h"
#include "passes/composites.h"

namespace taper::test {
namespace {

/// Blocking depends on the number of threads.
constexpr std::array kThreadCounts = {1, 2, 3, 1, 2, 7, 1, 2, 16, 3, 64};

/// Kept until the process ends, since under wine starting threads costs more than most graphs.
std::shared_ptr<ThreadPool> pool_of(int threads) {
  static auto& pools = *new std::map<int, std::shared_ptr<ThreadPool>>;
  std::shared_ptr<ThreadPool>& pool = pools[threads];
  if (pool == nullptr) pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

/// Filled with a pattern that is NaN as a float, so that an unwritten element shows.
Tensor guarded_tensor(DType dtype, const Dims& shape) {
  const int64_t bytes = product(shape) * element_size(dtype);
  const std::shared_ptr<std::byte> memory = guarded_memory(bytes);
  std::memset(memory.get(), 0xFF, bytes);
  return {{dtype, memory.get(), shape}, memory};
}

}  // namespace

std::vector<Tensor> run_on_cpu(const Graph& graph, const std::vector<Tensor>& inputs, int threads,
                               std::set<std::string>& kernels, Precision precision,
                               int64_t activation_bits) {
  const std::unique_ptr<Engine> engine = make_cpu_engine(
      pool_of(threads), std::make_shared<cpu::WeightStore>(), precision, activation_bits);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_constant || graph[id].op.is<prim::Input>()) continue;
    if (const std::string reason = engine->why_unsupported(graph, id); !reason.empty())
      throw std::runtime_error(reason);
  }
  std::vector<Tensor> copies;
  std::vector<const void*> input_data;
  for (const Tensor& input : inputs) {
    Tensor& copy = copies.emplace_back(guarded_tensor(input.dtype(), input.shape()));
    input_data.push_back(std::memcpy(copy.mutable_data(), input.data(), input.byte_count()));
  }
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  output_data.reserve(graph.outputs.size());
  for (const NodeId id : graph.outputs) {
    output_data.push_back(
        outputs.emplace_back(guarded_tensor(graph[id].type.dtype, fixed_dims(graph[id].type.shape)))
            .mutable_data());
  }

  const std::unique_ptr<Executable> executable = engine->prepare(graph, 0);
  std::vector<Event> events;
  executable->run(input_data, output_data, &events);
  for (const Event& event : events)
    kernels.insert(event.kernel->name.substr(0, event.kernel->name.find(' ')));
  // A second run starts from dirty scratch memory.
  const int64_t before = allocation_count();
  executable->run(input_data, output_data, nullptr);
  EXPECT_EQ(allocation_count(), before) << "it allocated while running";
  return outputs;
}

Values call_aten(Case& c, const std::string& name, const std::vector<aten::Argument>& arguments) {
  return aten::Operator::find(name).value().apply(c.builder, arguments);
}

void for_each_target(const std::function<void()>& action) {
#if HWY_TARGETS == HWY_STATIC_TARGET
  action();
#else
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(cpu_instruction_set(), target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target));
    action();
    hwy::SetSupportedTargetsForTest(0);
  }
#endif
}

std::set<std::string> check_random_graphs(int count, double tolerance,
                                          const std::function<std::vector<Value>(Case&)>& build,
                                          Precision precision, int64_t activation_bits) {
  std::set<std::string> kernels;
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    Case c(seed);
    const Graph graph = c.builder.finish(build(c));
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
    const std::vector<Tensor> expected = run_reference(graph, c.inputs);
    const Graph fused = resolve_composites(graph, FusedKernels::Yes);
    const bool has_integer_products =
        precision == Precision::Float16 || std::ranges::any_of(graph.nodes, [](const Node& node) {
          return node.op.is_quantization();
        });
    const auto compare = [&] {
      const int threads = kThreadCounts[seed % kThreadCounts.size()];
      EXPECT_TRUE(
          all_close(run_on_cpu(fused, c.inputs, threads, kernels, precision, activation_bits),
                    expected, tolerance));
    };
    for_each_target([&] {
      compare();
      using cpu::DotProducts;
      for (const DotProducts fewer : {DotProducts::None, DotProducts::OfVectors}) {
        if (!has_integer_products || fewer >= cpu::dot_products(cpu::simd_facts().target)) return;
        SCOPED_TRACE(fewer == DotProducts::None ? "without dot products" : "without i8mm");
        cpu::most_dot_products = fewer;
        compare();
        cpu::most_dot_products = DotProducts::OfMatrices;
      }
    });
  }
  return kernels;
}

}  // namespace taper::test
