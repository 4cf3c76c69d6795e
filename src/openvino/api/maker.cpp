#include "openvino/api/maker.h"

#include <algorithm>

#include "base/check.h"

namespace taper::openvino {
namespace {

/// A field that is unknown is empty.
struct Maker {
  std::string version;
  std::string instruction_set;
};

/// The printable text from the end of `key` up to any of `ends`, or "".
std::string value_after(std::string_view key, std::string_view text, std::string_view ends) {
  constexpr size_t kLongest = 64;
  const size_t start = text.find(key);
  if (start == std::string_view::npos) return "";
  text = text.substr(start + key.size(), kLongest);
  const auto is_end = [&](char c) {
    return c < ' ' || c > '~' || ends.find(c) != std::string_view::npos;
  };
  return {text.begin(), std::ranges::find_if(text, is_end)};
}

Maker maker_of(const Bytes& saved) {
  // Newer CPU payloads start with 8 bytes of magic, a 32-bit version, and a text after its length.
  constexpr std::string_view kMagic = "RR_UPCVO";
  constexpr size_t kTextOffset = 20;
  const std::string_view all = saved.text();
  if (all.starts_with(kMagic) && all.size() > kTextOffset) {
    const std::string_view text =
        all.substr(kTextOffset, static_cast<uint8_t>(all[kTextOffset - 8]));
    return {value_after(";ov=", text, ";"), value_after(";isa=", text, ";")};
  }
  // Older payloads end in the model's XML.
  return {value_after("<Runtime_version value=\"", all, "-\""), ""};
}

/// The C API does not tell the instruction set, but any payload does.
Maker own_maker(const Target& target) {
  const Ir trivial{R"(<net version="11"><layers>
    <layer id="0" name="x" type="Parameter" version="opset1"><data shape="" element_type="f32"/>
      <output><port id="0" precision="FP32"/></output></layer>
    <layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
    </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>)",
                   {}};
  const std::string instruction_set =
      target.is_cpu() ? maker_of(compile_model(trivial, target, {}).save()).instruction_set : "";
  return {version(), instruction_set};
}

std::string describe(const Maker& maker) {
  const std::string name = "OpenVINO " + maker.version;
  return maker.instruction_set.empty() ? name
                                       : fmt::format("{} for {}", name, maker.instruction_set);
}

}  // namespace

void require_same_maker(const Bytes& saved, const Target& target) {
  const Maker theirs = maker_of(saved);
  const Maker ours = own_maker(target);
  const bool differs =
      theirs.version != ours.version || theirs.instruction_set != ours.instruction_set;
  if (theirs.version.empty() || !differs) return;
  const std::string install =
      theirs.version == ours.version
          ? ""
          : fmt::format(", or run `pip install openvino=={}`", theirs.version);
  throw Error(
      ErrorKind::Device,
      fmt::format("it was compiled by {}, and this is {}", describe(theirs), describe(ours)), "",
      "compile the model again on this machine" + install);
}

}  // namespace taper::openvino
