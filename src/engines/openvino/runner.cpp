#include "engines/openvino/runner.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace taper::openvino {

Runner::Runner(const Node& opaque, int threads)
    : payload_(std::static_pointer_cast<const Payload>(opaque.op.as<prim::Opaque>()->code)),
      loose_(opaque.op.as<prim::Opaque>()->loose),
      origins_(opaque.origins),
      tuning_{.threads = threads},
      model_(payload_->load(tuning_)) {}

void Runner::bind(std::span<const Buffer> inputs, std::span<const Buffer> outputs) {
  // What a failure leaves half bound is bound afresh.
  std::vector<Buffer> bound = std::exchange(bound_, {});
  bound.resize(inputs.size() + outputs.size());
  const auto changes = [&](size_t k, const Buffer& tensor) {
    if (bound[k] == tensor) return false;
    bound[k] = tensor;
    return true;
  };
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (changes(k, inputs[k])) model_->bind_input(k, inputs[k]);
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (changes(inputs.size() + k, outputs[k])) model_->bind_output(k, outputs[k]);
  }
  bound_ = std::move(bound);
}

void Runner::run(std::span<const Buffer> inputs, std::span<const Buffer> results,
                 std::vector<Event>* events) {
  if (events != nullptr && !timer_) {
    tuning_.times_layers = true;
    model_ = payload_->load(tuning_);
    bound_.clear();
    timer_.emplace(*payload_, origins_);
  }
  const Clock::time_point start = Clock::now();
  const std::span outputs = results.first(results.size() - loose_.size());
  bind(inputs, outputs);
  model_->run();

  for (int64_t k = 0; k < std::ssize(outputs); ++k) {
    if (std::ranges::count(model_->output_shapes()[k], -1) == 0) continue;
    const Dims shape = model_->output_shape(k);
    if (const auto loose = std::ranges::find(loose_, k); loose != loose_.end()) {
      const Buffer& sizes = results[outputs.size() + (loose - loose_.begin())];
      std::ranges::copy(shape, static_cast<int64_t*>(const_cast<void*>(sizes.data)));
    } else if (shape != outputs[k].shape) {
      fail(ErrorKind::InvalidArgument,
           "the inputs' sizes do not suit the model: a result is {}, not {}",
           to_string(to_shape(shape)), to_string(to_shape(outputs[k].shape)));
    }
  }
  if (timer_) timer_->add_run(*model_, start, events);
}

}  // namespace taper::openvino
