#include <algorithm>
#include <list>
#include <utility>

#include "base/check.h"
#include "base/strided_copy.h"
#include "base/thread_pool.h"
#include "graph/model.h"
#include "passes/optimise.h"
#include "passes/states.h"
#include "runtime/devices.h"
#include "runtime/input_check.h"
#include "runtime/routine.h"
#include "taper/runtime.h"

namespace taper {
namespace {

constexpr int kMaxThreads = 1024;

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

/// With nothing left to a default.
SessionOptions complete(SessionOptions options, const Model& model) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorKind::InvalidArgument, "the number of threads is {}, and the limit is {}",
         options.threads, kMaxThreads);
  }
  if (options.threads == 0) options.threads = available_cores();
  if (options.device.empty()) options.device = default_device(model);
  return options;
}

bool starts_inside(const TensorView& view, const Tensor& tensor) {
  const auto distance =
      reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(tensor.data());
  return distance < static_cast<uintptr_t>(tensor.byte_count());
}

void overwrite(Tensor& to, const Tensor& from) {
  StridedCopy(Layout::of(to), Layout::of(from), element_size(to.dtype()))
      .run(to.mutable_data(), from.data());
}

/// One method, ready to run on a session's engines and state.
class MethodRunner {
 public:
  MethodRunner(const Method& method, std::span<const std::unique_ptr<Engine>> engines,
               Session::State& state)
      : method_(method),
        environment_{engines},
        routine_(optimise(method.graph), std::ssize(method.interface.states), environment_),
        input_data_(method.interface.parameters.size()),
        output_data_(method.output_count()) {
    for (const State& own : method.interface.states) {
      output_data_.push_back(state.at(own.name).mutable_data());
      input_data_.push_back(output_data_.back());
    }
  }

  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events) {
    for (const auto& [symbol, value] : sizes_for(inputs)) environment_.sizes[symbol] = value;
    check_baked_values(method_, inputs);

    // Copies of strided inputs, and replaced outputs that may be this call's inputs.
    std::vector<Tensor> kept;
    for (size_t k = 0; k < inputs.size(); ++k) {
      input_data_[k] = inputs[k].is_contiguous()
                           ? inputs[k].data()
                           : kept.emplace_back(Tensor::copy_of(inputs[k])).data();
    }
    const std::span<const FixedType> types =
        routine_.start(input_data_, events).first(method_.output_count());

    while (outputs.size() > types.size()) {
      kept.push_back(std::move(outputs.back()));
      outputs.pop_back();
    }
    outputs.resize(types.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const auto is_read = [&](const TensorView& input) {
        return starts_inside(input, outputs[k]);
      };
      if (!outputs[k].is_exclusive() || !types[k].matches(outputs[k]) ||
          std::ranges::any_of(inputs, is_read)) {
        kept.push_back(std::exchange(outputs[k], Tensor(types[k].dtype, types[k].shape)));
      }
      output_data_[k] = outputs[k].mutable_data();
    }
    routine_.finish(output_data_, events);
  }

  const Routine& routine() const { return routine_; }

 private:
  struct Accepted {
    std::vector<FixedType> inputs;
    Bindings sizes;
  };

  /// Checking allocates, so recent answers are kept.
  const Bindings& sizes_for(std::span<const TensorView> inputs) {
    const auto known = std::ranges::find_if(accepted_, [&](const Accepted& accepted) {
      return std::ranges::equal(accepted.inputs, inputs, &FixedType::matches);
    });
    if (known != accepted_.end()) {
      accepted_.splice(accepted_.begin(), accepted_, known);
      return accepted_.front().sizes;
    }
    Accepted accepted{{}, check_inputs(method_, inputs)};
    for (const TensorView& input : inputs)
      accepted.inputs.push_back({input.dtype(), input.shape()});
    accepted_.push_front(std::move(accepted));
    if (accepted_.size() > Stretch::kKeptPlans) accepted_.pop_back();
    return accepted_.front().sizes;
  }

  const Method& method_;
  Environment environment_;
  Routine routine_;
  std::list<Accepted> accepted_;  ///< Latest first.
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace

class Session::Impl {
 public:
  Impl(const Program& loaded, const SessionOptions& options, size_t index)
      : program(loaded),
        chosen(index),
        device(options.device),
        engines_(open_engines(options)),
        methods_(program.model().methods),
        runners_(methods_.size()) {
    for (const taper::State& own : settle_states(methods_)) {
      initial_state.emplace(own.name, own.initial_value);
      state.emplace(own.name, Tensor::copy_of(own.initial_value));
    }
    runner(chosen);
  }

  MethodRunner& runner(size_t index) {
    std::unique_ptr<MethodRunner>& slot = runners_[index];
    if (slot == nullptr) slot = std::make_unique<MethodRunner>(methods_[index], engines_, state);
    latest = slot.get();
    return *slot;
  }

  int threads() const {
    int most = 1;
    for (const std::unique_ptr<Engine>& engine : engines_) most = std::max(most, engine->threads());
    return most;
  }

  /// The only one that may have memory of its own.
  Engine& first_engine() const { return *engines_[0]; }

  const Program program;
  const size_t chosen;
  const std::string device;
  State initial_state;
  State state;
  const MethodRunner* latest = nullptr;

 private:
  Engines engines_;
  std::vector<Method> methods_;
  std::vector<std::unique_ptr<MethodRunner>> runners_;
};

Session::Session(const Program& program, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(program, complete(options, program.model()),
                                   find_method(program, options.method))) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs) {
  impl_->runner(impl_->chosen).run(inputs, outputs, nullptr);
}

std::vector<Tensor> Session::run(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

std::vector<Tensor> Session::run(std::initializer_list<TensorView> inputs) {
  return run(std::span(inputs.begin(), inputs.size()));
}

std::vector<Tensor> Session::call(const std::string& method, std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  impl_->runner(find_method(impl_->program, method)).run(inputs, outputs, nullptr);
  return outputs;
}

std::vector<Tensor> Session::call(const std::string& method,
                                  std::initializer_list<TensorView> inputs) {
  return call(method, std::span(inputs.begin(), inputs.size()));
}

std::vector<Session::KernelTime> Session::profile(std::span<const TensorView> inputs) {
  std::vector<Tensor> outputs;
  std::vector<Event> events;
  impl_->runner(impl_->chosen).run(inputs, outputs, &events);
  std::vector<KernelTime> times;
  times.reserve(events.size());
  for (const Event& event : events)
    times.push_back({event.kernel, location_of(event.origins), 1e3 * event.seconds});
  return times;
}

void Session::reset() { restore(impl_->initial_state); }

Session::State Session::snapshot() const {
  State copy;
  for (const auto& [name, tensor] : impl_->state) {
    impl_->first_engine().fetch(tensor.data());
    copy.emplace(name, Tensor::copy_of(tensor));
  }
  return copy;
}

void Session::restore(const State& state) {
  for (const auto& [name, given] : state) {
    if (!impl_->state.contains(name))
      fail(ErrorKind::InvalidArgument, "the program has no state called '{}'", name);
  }
  for (const auto& [name, own] : impl_->state) {
    const auto given = state.find(name);
    if (given == state.end()) fail(ErrorKind::InvalidArgument, "the snapshot lacks '{}'", name);
    if (describe(given->second) != describe(own)) {
      fail(ErrorKind::InvalidArgument, "the snapshot's '{}' is {}, but {} is expected", name,
           describe(given->second), describe(own));
    }
  }
  for (auto& [name, own] : impl_->state) {
    impl_->first_engine().forget(own.data());
    overwrite(own, state.at(name));
  }
}

const MethodInfo& Session::method() const { return impl_->program.methods()[impl_->chosen]; }
const std::string& Session::device() const { return impl_->device; }
int Session::threads() const { return impl_->threads(); }
std::map<std::string, int64_t> Session::node_counts() const {
  std::map<std::string, int64_t> counts;
  impl_->latest->routine().count_nodes(counts);
  return counts;
}

}  // namespace taper
