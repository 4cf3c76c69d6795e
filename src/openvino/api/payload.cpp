#include "openvino/api/payload.h"

#include <charconv>
#include <utility>

#include "base/check.h"
#include "base/thread_pool.h"
#include "openvino/api/maker.h"

namespace taper::openvino {
namespace {

constexpr std::string_view kNodePrefix = "taper";

Tuning default_tuning() { return {.threads = available_cores()}; }

}  // namespace

std::string layer_name(int64_t node, int64_t serial) {
  return fmt::format("{}{}.{}", kNodePrefix, node, serial);
}

Payload::Payload(Target target, const Outline& outline) : target_(std::move(target)) {
  for (const Outline::Value& value : outline.values) {
    works_.push_back(std::make_shared<Work>(outline.work_of(std::ssize(works_))));
    node_count_ += value.is_computed() ? 1 : 0;
  }
}

Payload::Payload(Bytes saved, Target target, const Outline& outline)
    : Payload(std::move(target), outline) {
  load_ = [saved = std::move(saved)](const Target& where, const Tuning& tuning) {
    require_device(where.device);
    try {
      Model model = import_model(saved, where, tuning);
      release_pages(saved.as_tensor(DType::UInt8, {saved.size()}, {1}));
      return model;
    } catch (const Error&) {
      require_same_maker(saved, where);
      throw;
    }
  };
  const Model& model = spare_.emplace(load_(target_, default_tuning()));
  input_count_ = model.input_count();
  output_shapes_ = model.output_shapes();
}

Payload::Payload(Ir ir, Target target, const Outline& outline)
    : Payload(std::move(target), outline) {
  load_ = std::bind_front(compile_model, std::move(ir));
}

/// OpenVINO adds to either end of our names for the layers that it derives.
std::shared_ptr<const Work> Payload::work_of(std::string_view layer) const {
  const size_t start = layer.find(kNodePrefix);
  if (start == std::string_view::npos) return nullptr;
  size_t value = SIZE_MAX;
  std::from_chars(layer.begin() + start + kNodePrefix.size(), layer.end(), value);
  return value < works_.size() ? works_[value] : nullptr;
}

Model Payload::load(const Tuning& tuning) const {
  {
    const std::scoped_lock lock(mutex_);
    std::optional<Model> spare = std::exchange(spare_, std::nullopt);
    if (spare && tuning == default_tuning()) return std::move(*spare);
  }
  return load_(target_, tuning);
}

}  // namespace taper::openvino
