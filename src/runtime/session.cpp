#include <unordered_map>

#include "runtime/shared_instance.h"
#include "taper/runtime.h"

namespace taper {

class Session::Impl {
 public:
  Impl(const Program& program, const SessionOptions& options)
      : chosen(find_method(program, options.method)), shared(program, options) {
    shared.use([&](Instance& instance) { instance.prepare(chosen); });
  }

  void run(size_t method, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events = nullptr) {
    shared.use([&](Instance& instance) { instance.run(method, inputs, outputs, events); });
  }

  const size_t chosen;
  SharedInstance shared;
};

Session::Session(const Program& program, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(program, with_defaults(options, program.model()))) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs) {
  impl_->run(impl_->chosen, inputs, outputs);
}

std::vector<Tensor> Session::run(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::run(std::initializer_list<TensorView> inputs) {
  return run(std::span(inputs.begin(), inputs.size()));
}

void Session::call(const std::string& method, std::span<const TensorView> inputs,
                   std::vector<Tensor>& outputs) {
  impl_->run(find_method(impl_->shared.program(), method), inputs, outputs);
}

std::vector<Tensor> Session::call(const std::string& method, std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  call(method, inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::call(const std::string& method,
                                  std::initializer_list<TensorView> inputs) {
  return call(method, std::span(inputs.begin(), inputs.size()));
}

std::vector<Session::KernelTime> Session::profile(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  std::vector<Event> events;
  impl_->run(impl_->chosen, inputs, outputs, &events);
  std::vector<KernelTime> times;
  std::unordered_map<const KernelInfo*, size_t> rows;
  for (const auto& [kernel, start, duration, runs] : events) {
    const auto [row, is_new] = rows.emplace(kernel.get(), times.size());
    if (is_new) times.push_back({kernel->name, location_of(kernel->work->origins)});
    times[row->second].milliseconds += milliseconds_in(duration);
  }
  return times;
}

void Session::cancel() noexcept { impl_->shared.cancel(); }
void Session::seed(uint64_t seed) { impl_->shared.seed(seed); }

void Session::reset() {
  impl_->shared.use([](Instance& instance) { instance.reset(); });
}

Session::State Session::snapshot() const {
  return impl_->shared.use([](const Instance& instance) { return instance.snapshot(); });
}

void Session::restore(const State& state) {
  impl_->shared.use([&](Instance& instance) { instance.restore(state); });
}

const MethodInfo& Session::method() const {
  return impl_->shared.program().methods()[impl_->chosen];
}

const std::string& Session::device() const { return impl_->shared.device(); }
int Session::threads() const { return impl_->shared.threads(); }

std::map<std::string, int64_t> Session::node_counts() const {
  return impl_->shared.use([](const Instance& instance) { return instance.node_counts(); });
}

}  // namespace taper
