#pragma once

#include "engines/cpu/steps/gemm.h"

namespace taper::cpu {

/// A filter as a direct convolution packs it, and the gain of each of its inputs.
struct WinogradFilter {
  PackedMatrices taps;
  const float* gains;
};

/// Nothing unless the convolution has the form and the filter for Winograd's algorithm, and is
/// likely to be quicker so.
std::optional<WinogradFilter> winograd_filter(Planner& planner, NodeId convolution);

void plan_winograd(Planner& planner, const std::string& name, const Group& group,
                   const WinogradFilter& filter);

}  // namespace taper::cpu
