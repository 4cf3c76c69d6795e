#include <algorithm>
#include <list>
#include <utility>

#include "base/check.h"
#include "base/thread_pool.h"
#include "graph/control.h"
#include "graph/model.h"
#include "passes/optimise.h"
#include "passes/rewrite.h"
#include "runtime/devices.h"
#include "runtime/input_check.h"
#include "runtime/schedule.h"
#include "taper/runtime.h"

namespace taper {
namespace {

constexpr int kMaxThreads = 1024;
/// Schedules for this many recent input shapes are kept. They share weights and scratch memory.
constexpr size_t kKeptSchedules = 16;

size_t find_method(const Program& program, const std::string& wanted) {
  const std::vector<MethodInfo>& methods = program.methods();
  if (wanted.empty() && methods.size() == 1) return 0;
  const std::string name = wanted.empty() ? "forward" : wanted;
  const auto found = std::ranges::find(methods, name, &MethodInfo::name);
  if (found != methods.end()) return found - methods.begin();
  std::string names;
  for (const MethodInfo& method : methods) names += (names.empty() ? "" : ", ") + method.name;
  throw Error(ErrorKind::InvalidArgument, fmt::format("there is no method '{}'", name), "",
              "the program has: " + names);
}

int checked_threads(int threads) {
  if (threads < 0 || threads > kMaxThreads)
    fail(ErrorKind::InvalidArgument, "the number of threads is {}, and the limit is {}", threads,
         kMaxThreads);
  return threads == 0 ? available_cores() : threads;
}

struct FixedType {
  DType dtype;
  Dims shape;

  bool matches(const TensorView& tensor) const {
    return tensor.dtype() == dtype && tensor.shape() == shape;
  }
};

/// The method, ready for inputs of certain types.
struct Prepared {
  std::vector<FixedType> inputs;
  std::vector<FixedType> outputs;
  Schedule schedule;
};

bool starts_inside(const TensorView& view, const Tensor& tensor) {
  const auto distance =
      reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(tensor.data());
  return distance < static_cast<uintptr_t>(tensor.byte_count());
}

}  // namespace

class Session::Impl {
 public:
  Impl(const Program& program, const SessionOptions& options, size_t index)
      : info(program.methods()[index]),
        device(options.device.empty() ? devices()[0].name : options.device),
        engines_(open_engines(device, checked_threads(options.threads))),
        method_(program.model().methods[index]) {
    method_.graph = optimise(std::move(method_.graph));
    input_data_.resize(method_.graph.inputs.size());
    output_data_.resize(method_.graph.outputs.size());
    reset();
    const auto varies = [&](NodeId id) { return !is_fixed(method_.graph[id].type.shape); };
    if (std::ranges::none_of(method_.graph.inputs, varies)) {
      std::vector<FixedType> types;
      types.reserve(info.inputs.size());
      for (const TensorInfo& input : info.inputs) types.push_back({input.dtype, input.shape});
      prepare(method_.graph, std::move(types));
    }
  }

  void reset() {
    states_.clear();
    for (const State& state : method_.interface.states) {
      states_.push_back({Tensor::copy_of(state.initial_value),
                         Tensor(state.initial_value.dtype(), state.initial_value.shape())});
    }
  }

  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events) {
    Prepared& prepared = prepared_for(inputs);
    check_baked_values(method_, inputs);

    // Copies of strided inputs, and replaced outputs that may be this call's inputs.
    std::vector<Tensor> kept;
    for (size_t k = 0; k < inputs.size(); ++k) {
      input_data_[k] = inputs[k].is_contiguous()
                           ? inputs[k].data()
                           : kept.emplace_back(Tensor::copy_of(inputs[k])).data();
    }
    while (outputs.size() > prepared.outputs.size()) {
      kept.push_back(std::move(outputs.back()));
      outputs.pop_back();
    }
    outputs.resize(prepared.outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const FixedType& type = prepared.outputs[k];
      const auto is_read = [&](const TensorView& input) {
        return starts_inside(input, outputs[k]);
      };
      if (!outputs[k].is_exclusive() || !type.matches(outputs[k]) ||
          std::ranges::any_of(inputs, is_read)) {
        kept.push_back(std::exchange(outputs[k], Tensor(type.dtype, type.shape)));
      }
      output_data_[k] = outputs[k].mutable_data();
    }
    for (size_t k = 0; k < states_.size(); ++k) {
      input_data_[inputs.size() + k] = states_[k].current.data();
      output_data_[outputs.size() + k] = states_[k].next.mutable_data();
    }

    prepared.schedule.run(input_data_, output_data_, events);
    // Only now, so that a call that fails leaves the state as it was.
    for (StateBuffers& state : states_) std::swap(state.current, state.next);
  }

  int threads() const { return engines_[0]->threads(); }

  std::map<std::string, int64_t> node_counts() const {
    return prepared_.empty() ? std::map<std::string, int64_t>()
                             : prepared_.front().schedule.node_counts();
  }

  const MethodInfo info;
  const std::string device;

 private:
  struct StateBuffers {
    Tensor current;
    Tensor next;
  };

  void prepare(const Graph& graph, std::vector<FixedType> inputs) {
    std::vector<FixedType> outputs;
    for (int64_t k = 0; k < method_.output_count(); ++k) {
      const TensorType& type = graph[graph.outputs[k]].type;
      outputs.push_back({type.dtype, fixed_dims(type.shape)});
    }
    prepared_.push_front({std::move(inputs), std::move(outputs), Schedule(graph, engines_)});
    if (prepared_.size() > kKeptSchedules) prepared_.pop_back();
  }

  Prepared& prepared_for(std::span<const TensorView> inputs) {
    const auto known = std::ranges::find_if(prepared_, [&](const Prepared& prepared) {
      return std::ranges::equal(prepared.inputs, inputs, &FixedType::matches);
    });
    if (known != prepared_.end()) {
      prepared_.splice(prepared_.begin(), prepared_, known);
      return prepared_.front();
    }
    const Bindings bindings = check_inputs(method_, inputs);
    std::vector<FixedType> types;
    for (const TensorView& input : inputs) types.push_back({input.dtype(), input.shape()});
    try {
      prepare(optimise(specialise(method_.graph, bindings)), std::move(types));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidFile) throw;
      throw Error(ErrorKind::InvalidArgument,
                  "the inputs' sizes do not suit the model: " + error.message(), error.location());
    }
    return prepared_.front();
  }

  std::vector<std::unique_ptr<Engine>> engines_;
  Method method_;
  std::list<Prepared> prepared_;  ///< Latest first.
  std::vector<StateBuffers> states_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

Session::Session(const Program& program, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(program, options, find_method(program, options.method))) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs) {
  impl_->run(inputs, outputs, nullptr);
}

std::vector<Tensor> Session::run(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::run(std::initializer_list<TensorView> inputs) {
  return run(std::span(inputs.begin(), inputs.size()));
}

std::vector<Session::KernelTime> Session::profile(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  std::vector<Event> events;
  impl_->run(inputs, outputs, &events);
  std::vector<KernelTime> times;
  times.reserve(events.size());
  for (const Event& event : events)
    times.push_back({event.kernel, location_of(event.origins), 1e3 * event.seconds});
  return times;
}

void Session::reset() { impl_->reset(); }
const MethodInfo& Session::method() const { return impl_->info; }
const std::string& Session::device() const { return impl_->device; }
int Session::threads() const { return impl_->threads(); }
std::map<std::string, int64_t> Session::node_counts() const { return impl_->node_counts(); }

}  // namespace taper
