#include "engines/vulkan/driver/spirv.h"

#include <cstring>
#include <set>
#include <string_view>

namespace taper::vulkan {
namespace {

using Words = std::vector<uint32_t>;

constexpr size_t kHeaderWords = 5;

constexpr uint32_t kOpName = 5;
constexpr uint32_t kOpExtension = 10;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kSpecId = 1;

/// Calls `visit` with each instruction's opcode and operands.
void for_each_instruction(std::span<const uint32_t> code, const auto& visit) {
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16)
    visit(code[at] & 0xFFFF, code.subspan(at + 1, (code[at] >> 16) - 1));
}

void append_instruction(Words& code, uint32_t op, std::span<const uint32_t> operands) {
  code.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | op);
  code.insert(code.end(), operands.begin(), operands.end());
}

Words string_literal(std::string_view text) {
  Words words((text.size() / sizeof(uint32_t)) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

std::map<std::string, uint32_t> find_constant_ids(std::span<const uint32_t> code) {
  std::map<uint32_t, const char*> names;
  std::map<std::string, uint32_t> ids;
  for_each_instruction(code, [&](uint32_t op, std::span<const uint32_t> operands) {
    if (op == kOpName) names[operands[0]] = reinterpret_cast<const char*>(&operands[1]);
    if (op == kOpDecorate && operands[1] == kSpecId && names.contains(operands[0]))
      ids[names[operands[0]]] = operands[2];
  });
  return ids;
}

std::vector<uint32_t> with_float_controls(std::span<const uint32_t> code,
                                          std::span<const FloatControl> controls) {
  std::set<uint32_t> capabilities;
  for (const FloatControl& control : controls) capabilities.insert(control.mode.capability);
  // A module starts with its capabilities, then its extensions. Modes follow its one entry point.
  Words amended(code.begin(), code.begin() + kHeaderWords);
  for_each_instruction(code, [&](uint32_t op, std::span<const uint32_t> operands) {
    if (op != kOpCapability && !capabilities.empty()) {
      for (const uint32_t& each : capabilities)
        append_instruction(amended, kOpCapability, {&each, 1});
      append_instruction(amended, kOpExtension, string_literal("SPV_KHR_float_controls"));
      capabilities.clear();
    }
    append_instruction(amended, op, operands);
    if (op != kOpEntryPoint) return;
    for (const auto& [mode, bits] : controls)
      append_instruction(amended, kOpExecutionMode, Words{operands[1], mode.execution_mode, bits});
  });
  return amended;
}

}  // namespace taper::vulkan
