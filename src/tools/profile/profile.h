// Where the time of a call goes. Each list adds up to the whole.
#pragma once

#include <string>
#include <vector>

#include "tools/profile/recording.h"

namespace taper::profile {

/// For one call.
struct Cost {
  double milliseconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// A layer, with all that was fused into it, or time that belongs to none.
struct Row {
  std::string type;     ///< Its heaviest operator, such as "aten.conv2d.default".
  std::string name;     ///< All of them, such as "conv2d+batch_norm+relu".
  std::string kernels;  ///< What the engine ran for it, joined by " + ".
  std::string engine;
  std::string shapes;
  Origin origin;
  Cost cost;
};

struct Total {
  std::string name;
  int64_t rows = 0;
  Cost cost;
};

/// Slowest first.
struct Profile {
  double milliseconds = 0;
  std::vector<Row> nodes;
  std::vector<Total> types;
  /// Cut off at one depth, so that none holds another. Empty if no module is known.
  std::vector<Total> modules;
};

/// The mean over the typical calls.
Profile summarize(const Recording& recording);

/// Such as "conv2d+batch_norm+relu".
std::string operator_names(const Origins& origins);
/// Such as "[1,512] [512,10] → [1,10]". Types other than float32 are named.
std::string shapes_of(const Work& work);

}  // namespace taper::profile
