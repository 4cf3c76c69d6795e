#include "tools/bench/suite/suite.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

namespace taper::bench {
namespace {

/// As IREE composes ids.
std::string composite_id(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (int index = 0; const std::string_view part : parts) {
    text += fmt::format("{}{}-{}", index == 0 ? "" : ":", index, part);
    ++index;
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

Words Part::labels() const {
  Words words = {name};
  append(words, tags);
  return words;
}

Words ModelPart::files() const {
  Words words = {source};
  for (const Words* more : {&weights, &inputs, &expected}) append(words, *more);
  return words;
}

std::string imported_id(const ModelPart& model) { return composite_id({model.id, kImportId}); }

std::string Module::name() const { return fmt::format("{} [{}]", model.name, compile.name); }

std::string Module::id() const { return composite_id({imported_id(model), compile.id}); }

std::string Entry::name() const {
  return fmt::format("{} {} @ {}", module.name(), run.name, device.name);
}

std::string Entry::id() const { return composite_id({module.id(), run.id, device.id, kInputsId}); }

}  // namespace taper::bench
