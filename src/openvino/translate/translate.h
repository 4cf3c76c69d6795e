#pragma once

#include "openvino/api/payload.h"
#include "openvino/api/target.h"
#include "plan/stages.h"

namespace taper::openvino {

/// A model that computes a stage's outputs. It takes the tensors, and then the sizes as int64[1].
struct Translation {
  Ir ir;
  Outline outline;
  std::vector<NodeId> tensors;
  Shape sizes;
};

/// OpenVINO must take every node of the stage.
Translation translate(const Graph& graph, const Stage& stage, const Target& target);

}  // namespace taper::openvino
