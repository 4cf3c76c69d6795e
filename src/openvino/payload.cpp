#include "openvino/payload.h"

#include <charconv>
#include <utility>

#include "base/check.h"
#include "base/thread_pool.h"
#include "openvino/maker.h"

namespace taper::openvino {
namespace {

constexpr std::string_view kNodePrefix = "taper";

Tuning default_tuning() { return {.threads = available_cores()}; }

}  // namespace

std::string layer_name(int64_t node, int64_t serial) {
  return fmt::format("{}{}.{}", kNodePrefix, node, serial);
}

std::optional<size_t> node_in_name(std::string_view name) {
  const size_t start = name.find(kNodePrefix);
  if (start == std::string_view::npos) return std::nullopt;
  name.remove_prefix(start + kNodePrefix.size());
  size_t node = 0;
  const bool is_number = std::from_chars(name.begin(), name.end(), node).ec == std::errc();
  return is_number ? std::optional(node) : std::nullopt;
}

Payload::Payload(Bytes saved, Target target, Layers layers)
    : target_(std::move(target)), layers_(std::move(layers)) {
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

Payload::Payload(Ir ir, Target target, Layers layers)
    : load_(std::bind_front(compile_model, std::move(ir))),
      target_(std::move(target)),
      layers_(std::move(layers)) {}

Model Payload::load(const Tuning& tuning) const {
  {
    const std::scoped_lock lock(mutex_);
    std::optional<Model> spare = std::exchange(spare_, std::nullopt);
    if (spare && tuning == default_tuning()) return std::move(*spare);
  }
  return load_(target_, tuning);
}

}  // namespace taper::openvino
