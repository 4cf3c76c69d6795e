#include "engines/openvino/layer_timer.h"

#include <bit>

namespace taper::openvino {
namespace {

/// An origin for what has no line: `op`, in the instruction of `whole`.
Origins named(std::string op, std::string code, const Origins& whole) {
  return {
      std::make_shared<Origin>(Origin{.op = std::move(op),
                                      .code = std::move(code),
                                      .instruction = whole.empty() ? -1 : whole[0]->instruction})};
}

}  // namespace

LayerTimer::LayerTimer(const Payload& payload, const Origins& whole) : payload_(payload) {
  const std::string name = "(between layers)";
  rest_ = std::make_shared<KernelInfo>(
      KernelInfo{name, kEngineName, std::make_shared<Work>(Work{named(name, "", whole)})});
}

std::shared_ptr<const KernelInfo> LayerTimer::kernel_of(const Model::LayerTime& time) const {
  std::shared_ptr<const Work> work = payload_.work_of(time.name);
  if (work == nullptr || work->origins.empty())
    work = std::make_shared<Work>(Work{named(time.type, time.name, rest_->work->origins)});
  return std::make_shared<KernelInfo>(
      KernelInfo{time.type + " " + time.kernel, kEngineName, std::move(work)});
}

void LayerTimer::ask(const Model& model) {
  in_order_.clear();
  for (const Model::LayerTime& time : model.layer_times()) {
    Layer& layer = by_name_[time.name];
    if (layer.kernel == nullptr) layer = {kernel_of(time), time.mean};
    layer.usual = time.mean;
    if (runs_ > 1 && payload_.target().is_cpu())
      layer.usual = std::max((layer.usual * runs_) - layer.first, Clock::duration()) / (runs_ - 1);
    in_order_.push_back(&layer);
  }
}

void LayerTimer::add_run(const Model& model, Clock::time_point start, std::vector<Event>* events) {
  const Clock::duration whole = Clock::now() - start;
  if (std::has_single_bit<uint64_t>(++runs_)) ask(model);
  if (events == nullptr) return;
  Clock::duration usual{};
  for (const Layer* layer : in_order_) usual += layer->usual;
  const double scale = usual > whole ? milliseconds_in(whole) / milliseconds_in(usual) : 1;
  Clock::time_point now = start;
  for (const Layer* layer : in_order_) {
    const auto time = std::chrono::duration_cast<Clock::duration>(layer->usual * scale);
    events->push_back({layer->kernel, now, time});
    now += time;
  }
  events->push_back({rest_, now, start + whole - now});
}

}  // namespace taper::openvino
