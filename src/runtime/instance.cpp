#include "runtime/instance.h"

#include <algorithm>
#include <list>
#include <utility>

#include "base/check.h"
#include "base/strided_copy.h"
#include "passes/optimize.h"
#include "passes/states.h"
#include "runtime/input_check.h"
#include "runtime/routine.h"

namespace taper {
namespace {

bool starts_inside(const TensorView& view, const Tensor& tensor) {
  const auto distance =
      reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(tensor.data());
  return distance < static_cast<uintptr_t>(tensor.byte_count());
}

void overwrite(Tensor& to, const Tensor& from) {
  StridedCopy(Layout::of(to), Layout::of(from), element_size(to.dtype()))
      .run(to.mutable_data(), from.data());
}

}  // namespace

size_t find_method(const Program& program, const std::string& name) {
  const std::vector<MethodInfo>& methods = program.methods();
  if (name.empty() && methods.size() == 1) return 0;
  const std::string wanted = name.empty() ? "forward" : name;
  const auto found = std::ranges::find(methods, wanted, &MethodInfo::name);
  if (found != methods.end()) return found - methods.begin();
  std::string names;
  for (const MethodInfo& method : methods) names += (names.empty() ? "" : ", ") + method.name;
  throw Error(ErrorKind::InvalidArgument, fmt::format("there is no method '{}'", wanted), "",
              "the program has: " + names);
}

/// One method, ready to run on a session's engines and state.
class Instance::Runner {
 public:
  Runner(const Method& method, std::span<const std::unique_ptr<Engine>> engines,
         Session::State& state, int64_t loop_limit)
      : method_(method),
        environment_{.engines = engines, .loop_limit = loop_limit},
        routine_(optimize(method.graph), std::ssize(method.interface.states), environment_),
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
    environment_.passes = 0;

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

Instance::Instance(const Program& program, Engines engines, int64_t loop_limit)
    : files_(program.model().files),
      engines_(std::move(engines)),
      loop_limit_(loop_limit),
      methods_(program.model().methods),
      runners_(methods_.size()) {
  for (const State& own : settle_states(methods_)) {
    initial_state_.emplace(own.name, own.initial_value);
    state_.emplace(own.name, Tensor::copy_of(own.initial_value));
  }
}

Instance::~Instance() = default;

Instance::Runner& Instance::runner(size_t method) {
  std::unique_ptr<Runner>& slot = runners_[method];
  if (slot == nullptr)
    slot = std::make_unique<Runner>(methods_[method], engines_, state_, loop_limit_);
  latest_ = slot.get();
  return *slot;
}

void Instance::require_state() const {
  if (!is_state_lost_) return;
  throw Error(ErrorKind::InvalidArgument,
              "the model's state did not survive a fork: another thread was changing it, or a "
              "driver held it",
              "", "call reset or restore first");
}

void Instance::prepare(size_t method) {
  while_unchanged(files_, [&] { runner(method); });
}

void Instance::run(size_t method, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                   std::vector<Event>* events) {
  require_state();
  const RandomStream::Scope draws(random_);
  while_unchanged(files_, [&] { runner(method).run(inputs, outputs, events); });
}

Session::State Instance::snapshot() const {
  require_state();
  for (const Bytes& file : files_) file.require_unchanged();
  Session::State copy;
  for (const auto& [name, tensor] : state_) {
    first_engine().fetch(tensor.data());
    copy.emplace(name, Tensor::copy_of(tensor));
  }
  return copy;
}

void Instance::restore(const Session::State& state) {
  for (const auto& [name, given] : state) {
    if (!state_.contains(name))
      fail(ErrorKind::InvalidArgument, "the program has no state called '{}'", name);
  }
  for (const auto& [name, own] : state_) {
    const auto given = state.find(name);
    if (given == state.end()) fail(ErrorKind::InvalidArgument, "the snapshot lacks '{}'", name);
    if (describe(given->second) != describe(own)) {
      fail(ErrorKind::InvalidArgument, "the snapshot's '{}' is {}, but {} is expected", name,
           describe(given->second), describe(own));
    }
  }
  for (auto& [name, own] : state_) {
    first_engine().forget(own.data());
    overwrite(own, state.at(name));
  }
  is_state_lost_ = false;
}

bool Instance::survives_fork() const {
  return std::ranges::all_of(engines_, [](const auto& engine) { return engine->survives_fork(); });
}

int Instance::threads() const {
  int most = 1;
  for (const std::unique_ptr<Engine>& engine : engines_) most = std::max(most, engine->threads());
  return most;
}

std::map<std::string, int64_t> Instance::node_counts() const {
  std::map<std::string, int64_t> counts;
  if (latest_ != nullptr) latest_->routine().count_nodes(counts);
  return counts;
}

}  // namespace taper
