#pragma once

#include <optional>
#include <span>

#include "engines/openvino/layer_timer.h"

namespace taper::openvino {

/// A payload as one session runs it, at any sizes.
class Runner {
 public:
  Runner(const Node& opaque, int threads);

  int threads() const { return payload_->target().is_cpu() ? model_->threads() : 1; }

  /// The tensors are the operands and results of a `prim::Opaque`. The first run with `events`
  /// loads the model again, since OpenVINO times layers only if it is asked to beforehand.
  void run(std::span<const Buffer> inputs, std::span<const Buffer> results,
           std::vector<Event>* events);

 private:
  void bind(std::span<const Buffer> inputs, std::span<const Buffer> outputs);

  std::shared_ptr<const Payload> payload_;
  Dims loose_;
  Origins origins_;
  Tuning tuning_;
  std::optional<Model> model_;
  std::optional<LayerTimer> timer_;
  std::vector<Buffer> bound_;  ///< Inputs, and then outputs.
};

}  // namespace taper::openvino
