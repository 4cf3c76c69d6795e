#include "emit/delegates/vulkan/specs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>
#include <memory>

#include "base/check.h"

namespace taper::emit::vulkan {
namespace {

using Words = std::vector<std::string_view>;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// One spec's text, which is read as whatever its key calls for.
class Setting {
 public:
  Setting(std::string_view key, std::string_view text, Specs& specs)
      : key_(key), text_(trimmed(text)), specs_(specs) {}

  bool flag() const {
    const bool is_on = text_ == "1" || (text_ != "0" && position_among({"false", "true"}) == 1);
    store(is_on ? 1 : 0, 1);
    return is_on;
  }

  /// The words are in the order of their codes. `none` stands for no code.
  template <typename Code>
  std::optional<Code> code(const Words& words, std::string_view none) const {
    if (word() == none) return std::nullopt;
    const int64_t position = position_among(words);
    store(position, 4);
    return static_cast<Code>(position);
  }

  int64_t limit() const {
    int32_t number = 0;
    const char* end = std::to_address(text_.end());
    if (std::from_chars(std::to_address(text_.begin()), end, number).ptr != end || number < 1)
      reject(fmt::format("a number from 1 to {}", INT32_MAX));
    store(number, 4);
    return number;
  }

  /// "X,Y,Z", which stands for three specs.
  void read_texture_limits() const {
    if (std::ranges::count(text_, ',') != 2) reject("three numbers, such as 2048,2048,512");
    std::string_view rest = text_;
    for (size_t axis = 0; axis < 3; ++axis) {
      const std::string_view part = rest.substr(0, rest.find(','));
      const std::string key = fmt::format("{}_{}", key_, "xyz"[axis]);
      specs_.texture_limits.at(axis) = Setting(key, part, specs_).limit();
      rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    }
  }

 private:
  [[noreturn]] void reject(const std::string& expected) const {
    fail(ErrorKind::InvalidArgument, "the spec {} takes {}, not '{}'", key_, expected, text_);
  }

  /// In lower case, and without the name of a Python enum before it.
  std::string word() const {
    std::string word(text_.starts_with("Vk") ? text_.substr(text_.find('.') + 1) : text_);
    for (char& letter : word) letter = std::tolower(static_cast<unsigned char>(letter));
    return word;
  }

  int64_t position_among(const Words& words) const {
    const auto found = std::ranges::find(words, word());
    if (found == words.end()) reject(fmt::format("{}", fmt::join(words, " or ")));
    return found - words.begin();
  }

  /// ExecuTorch's runtime aborts unless the length is the one that it expects.
  void store(int64_t number, int bytes) const {
    std::string value;
    for (int k = 0; k < bytes; ++k) value.push_back(static_cast<char>(number >> (8 * k)));
    std::erase_if(specs_.stored, [&](const pte::CompileSpec& spec) { return spec.key == key_; });
    specs_.stored.push_back({std::string(key_), std::move(value)});
  }

  std::string_view key_;
  std::string_view text_;
  Specs& specs_;
};

using Readers = std::map<std::string_view, std::function<void(const Setting&)>>;

/// In the order of their keys, a narrower texture limit follows a broader one, and so wins.
Readers readers_into(Specs& specs) {
  const auto flag = [](bool& field) { return [&](const Setting& text) { field = text.flag(); }; };
  const auto limit = [](int64_t& field) {
    return [&](const Setting& text) { field = text.limit(); };
  };
  return {
      {"buffer_limit", limit(specs.buffer_limit)},
      {"downcast_64_bit", flag(specs.downcast_64_bit)},
      {"force_fp16", flag(specs.force_fp16)},
      {"memory_layout_override",
       [&](const Setting& text) {
         specs.packing_override = text.code<vk::Packing>(
             {"tensor_width_packed", "tensor_height_packed", "tensor_channels_packed"},
             "default_layout");
       }},
      {"require_dynamic_shapes", flag(specs.require_dynamic_shapes)},
      {"skip_bool_tensors", flag(specs.skip_bool_tensors)},
      {"skip_memory_planning", flag(specs.skip_memory_planning)},
      {"small_texture_limits",
       [&](const Setting& text) {
         if (text.flag()) specs.texture_limits = {2048, 2048, 2048};
       }},
      {"storage_type_override",
       [&](const Setting& text) {
         specs.storage_override =
             text.code<vk::Storage>({"buffer", "texture_3d"}, "default_storage");
       }},
      {"texture_limits", &Setting::read_texture_limits},
      {"texture_limits_x", limit(specs.texture_limits[0])},
      {"texture_limits_y", limit(specs.texture_limits[1])},
      {"texture_limits_z", limit(specs.texture_limits[2])},
      {"warmup_execute_after_compile", &Setting::flag},
  };
}

}  // namespace

double above_zero_in_half(double guard) {
  constexpr double kRoundsToZero = 0x1p-25;
  return guard > 0 && guard <= kRoundsToZero ? kSmallestHalf : guard;
}

DType Specs::staged(DType dtype) const {
  if (downcast_64_bit && dtype == DType::Int64) return DType::Int32;
  if (downcast_64_bit && dtype == DType::Float64) return DType::Float32;
  return dtype;
}

DType Specs::effective(DType dtype) const {
  return force_fp16 && staged(dtype) == DType::Float32 ? DType::Float16 : staged(dtype);
}

Specs parse_specs(const std::map<std::string, std::string>& given) {
  static const std::map<std::string_view, std::string_view> kOnlyInExecuTorch = {
      {"alias_buffer_mutations", "state stays outside the delegate"},
      {"external_constants_max_data_bytes", "--weights-out writes one file for all weights"},
      {"skip_tag_memory_metadata", "ExecuTorch's runtime needs every tensor's layout"}};
  Specs specs;
  const Readers readers = readers_into(specs);
  for (const auto& [key, text] : given) {
    const auto reader = readers.find(key);
    if (const auto known = kOnlyInExecuTorch.find(key); known != kOnlyInExecuTorch.end())
      unsupported("ExecuTorch's spec {} has no meaning here: {}", key, known->second);
    if (reader == readers.end()) {
      Words keys;
      for (const auto& known : readers) keys.push_back(known.first);
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("the vulkan backend has no spec '{}'", key), "",
                  fmt::format("it has {}", fmt::join(keys, ", ")));
    }
    reader->second(Setting(key, text, specs));
  }
  return specs;
}

}  // namespace taper::emit::vulkan
