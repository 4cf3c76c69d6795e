#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/outline.h"
#include "openvino/api/core.h"

namespace taper::openvino {

/// The name of a layer that is part of a value in the outline. `serial` makes it unique.
std::string layer_name(int64_t node, int64_t serial);

/// A model that an opaque node runs. Each session loads it for itself.
class Payload final : public prim::OpaqueCode {
 public:
  /// A stored payload. It is loaded at once, since only OpenVINO can tell its inputs from its
  /// outputs. The first session takes that copy, if it has the default tuning.
  Payload(Bytes saved, Target target, const Outline& outline);
  Payload(Ir ir, Target target, const Outline& outline);

  Model load(const Tuning& tuning) const;

  const Target& target() const { return target_; }
  int64_t node_count() const override { return node_count_; }
  /// What a layer is part of, or null if its name does not say.
  std::shared_ptr<const Work> work_of(std::string_view layer) const;
  // These two are known only of a stored payload.
  int64_t input_count() const { return input_count_; }
  const std::vector<Dims>& output_shapes() const { return output_shapes_; }

 private:
  Payload(Target target, const Outline& outline);

  std::function<Model(const Target&, const Tuning&)> load_;
  Target target_;
  std::vector<std::shared_ptr<const Work>> works_;  ///< By value.
  int64_t node_count_ = 0;
  int64_t input_count_ = 0;
  std::vector<Dims> output_shapes_;
  mutable std::mutex mutex_;
  mutable std::optional<Model> spare_;
};

}  // namespace taper::openvino
