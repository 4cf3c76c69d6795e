// Direct convolution: a GEMM whose rows are read straight from the image.
#pragma once

#include "engines/cpu/steps/gemm.h"

namespace taper::cpu {

/// The image with adjacent channels. Its pixels may have gaps between them.
Place with_channels_last(Planner& planner, NodeId id);

/// An image as a GEMM reads it.
struct DirectInput {
  Place image;
  KOrder order;
};

/// For a convolution of floats.
DirectInput direct_input(Planner& planner, NodeId convolution);

/// An NHWC image with each group of each pixel as the weights' microkernel reads it.
Place prepared_image(Planner& planner, const Place& image, const PackedMatrices& weights,
                     int64_t groups);

void plan_direct(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
