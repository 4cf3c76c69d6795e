#pragma once

#include <map>
#include <string>
#include <vector>

#include "engines/event.h"
#include "openvino/api/payload.h"

namespace taper::openvino {

inline constexpr std::string_view kEngineName = "openvino";

/// Shares out the time of a model's runs among its layers.
///
/// On a CPU, OpenVINO tells only each layer's mean over all runs, in whole microseconds, and asking
/// takes as long as a small model does. So this asks after runs 1, 2, 4, 8..., and takes out the
/// first, which is cold.
class LayerTimer {
 public:
  /// `whole` are the origins of the node that runs the payload.
  LayerTimer(const Payload& payload, const Origins& whole);

  /// Call it after every run, from the first. It adds events unless `events` is null.
  void add_run(const Model& model, Clock::time_point start, std::vector<Event>* events);

 private:
  struct Layer {
    std::shared_ptr<const KernelInfo> kernel;
    Clock::duration first{};
    Clock::duration usual{};
  };

  void ask(const Model& model);
  std::shared_ptr<const KernelInfo> kernel_of(const Model::LayerTime& time) const;

  const Payload& payload_;
  std::shared_ptr<const KernelInfo> rest_;
  std::map<std::string, Layer> by_name_;
  std::vector<const Layer*> in_order_;
  int64_t runs_ = 0;
};

}  // namespace taper::openvino
