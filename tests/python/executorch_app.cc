// An application of ExecuTorch's C++ runtime that has a custom kernel, and does not zero its
// arenas.
//
// usage: executorch_app PROGRAM METHOD...
// It loads each method once, calls them in turn on inputs of ones, and prints a line of floats for
// each call. Methods share arena 2, as with `share_memory_arenas`.
#include <executorch/extension/data_loader/buffer_data_loader.h>
#include <executorch/runtime/executor/method.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/kernel/operator_registry.h>
#include <executorch/runtime/platform/runtime.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace {

using namespace executorch::runtime;

/// tests::split_scaled.out(Tensor x, Tensor[] ys, SymInt n, float factor, *, out0, out1)
void split_scaled(KernelRuntimeContext& /*context*/, Span<EValue*> arguments) {
  ET_CHECK(arguments.size() == 7);
  const auto x = arguments[0]->toTensor();
  const auto y = arguments[1]->toTensorList()[1];
  const auto n = static_cast<float>(arguments[2]->toInt());
  const auto factor = static_cast<float>(arguments[3]->toDouble());
  for (ssize_t k = 0; k < x.numel(); ++k) {
    arguments[4]->toTensor().mutable_data_ptr<float>()[k] = x.const_data_ptr<float>()[k] * factor;
    arguments[5]->toTensor().mutable_data_ptr<float>()[k] = y.const_data_ptr<float>()[k] + n;
  }
}

void call(Method& method) {
  for (size_t k = 0; k < method.inputs_size(); ++k) {
    const EValue input = method.get_input(k);
    std::fill_n(input.toTensor().mutable_data_ptr<float>(), input.toTensor().numel(), 1.0F);
    ET_CHECK(method.set_input(input, k) == Error::Ok);
  }
  ET_CHECK(method.execute() == Error::Ok);
  for (size_t k = 0; k < method.outputs_size(); ++k) {
    const auto output = method.get_output(k).toTensor();
    for (ssize_t at = 0; at < output.numel(); ++at)
      std::printf("%.9g ", output.const_data_ptr<float>()[at]);
  }
  std::puts("");
}

}  // namespace

int main(int count, char** words) {
  runtime_init();
  ET_CHECK(register_kernel(Kernel("tests::split_scaled.out", split_scaled)) == Error::Ok);
  std::ifstream file(words[1], std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  executorch::extension::BufferDataLoader loader(bytes.data(), bytes.size());
  auto program = Program::load(&loader, Program::Verification::InternalConsistency);
  ET_CHECK(program.ok());

  constexpr uint8_t kDirt = 0x55;
  constexpr size_t kPoolBytes = 1 << 20;
  std::vector<uint8_t> pool(kPoolBytes, kDirt);
  MemoryAllocator allocator(kPoolBytes, pool.data());
  std::vector<uint8_t> shared;
  std::deque<std::vector<uint8_t>> own;
  std::deque<std::vector<Span<uint8_t>>> arenas;
  std::deque<HierarchicalAllocator> planned;
  std::deque<MemoryManager> managers;
  std::map<std::string, Method> methods;
  for (int k = 2; k < count; ++k) {
    if (methods.count(words[k]) > 0) continue;
    const MethodMeta meta = program->method_meta(words[k]).get();
    auto& spans = arenas.emplace_back();
    for (size_t arena = 0; arena < meta.num_memory_planned_buffers(); ++arena) {
      std::vector<uint8_t>& memory = arena == 1 ? shared : own.emplace_back();
      memory.resize(meta.memory_planned_buffer_size(arena).get(), kDirt);
      spans.emplace_back(memory.data(), memory.size());
    }
    planned.emplace_back(Span<Span<uint8_t>>(spans.data(), spans.size()));
    auto method =
        program->load_method(words[k], &managers.emplace_back(&allocator, &planned.back()));
    ET_CHECK(method.ok());
    methods.emplace(words[k], std::move(*method));
  }
  for (int k = 2; k < count; ++k) call(methods.at(words[k]));
}
