#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/work.h"
#include "openvino/core.h"

namespace taper::openvino {

/// By the numbers in layers' names. See `layer_name`.
using Layers = std::vector<std::shared_ptr<const Work>>;

/// The name of a layer that is part of a node. `serial` makes it unique.
std::string layer_name(int64_t node, int64_t serial);
/// The inverse, also for the names that OpenVINO derives from ours. Nothing for any other.
std::optional<size_t> node_in_name(std::string_view name);

/// A model that an opaque node runs. Each session loads it for itself.
class Payload final : public prim::OpaqueCode {
 public:
  /// One that a program stores. It is loaded at once, since only OpenVINO can tell its inputs from
  /// its outputs. The first session takes that copy, if it has the default tuning.
  Payload(Bytes saved, Target target, Layers layers);
  Payload(Ir ir, Target target, Layers layers);

  Model load(const Tuning& tuning) const;

  const Target& target() const { return target_; }
  const Layers& layers() const { return layers_; }
  // These two are known only of a stored one.
  int64_t input_count() const { return input_count_; }
  const std::vector<Dims>& output_shapes() const { return output_shapes_; }

 private:
  std::function<Model(const Target&, const Tuning&)> load_;
  Target target_;
  Layers layers_;
  int64_t input_count_ = 0;
  std::vector<Dims> output_shapes_;
  mutable std::mutex mutex_;
  mutable std::optional<Model> spare_;
};

}  // namespace taper::openvino
