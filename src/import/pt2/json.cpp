#include "import/pt2/json.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/check.h"
#include "base/encodings.h"
#include "base/integers.h"
#include "base/memory_limit.h"

namespace taper::pt2 {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

/// A frame reads: File "<path>", line <number>, in <function>, and then the code on its own line.
void read_stack_trace(std::string_view trace, Origin& origin) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  bool found_user_code = false;
  for (size_t at = trace.find(kFile); at != kNowhere; at = trace.find(kFile, at + 1)) {
    const std::string_view frame = trace.substr(at + kFile.size());
    const std::string_view header = first_line(frame);
    const size_t line = header.rfind(kLine);
    if (line == kNowhere) continue;
    const std::string_view path = header.substr(0, line);
    const bool is_generated = path.starts_with("<eval_with_key>");
    const bool is_user_code =
        path.find("-packages/torch/") == kNowhere && path.find("-packages\\torch\\") == kNowhere;
    if (is_generated || (found_user_code && !is_user_code)) continue;
    found_user_code = is_user_code;
    origin.file = path;
    std::from_chars(header.begin() + line + kLine.size(), header.end(), origin.line);
    std::string_view code = first_line(frame.substr(std::min(header.size() + 1, frame.size())));
    code.remove_prefix(std::min(code.find_first_not_of(' '), code.size()));
    origin.code = code.starts_with(kFile) ? "" : code;
  }
}

/// The stack is "key,path,type" items joined by ';', outermost first. A module that is a global,
/// such as "G['helper']", has no place in the model, so its calls are its caller's.
std::string_view innermost_module(std::string_view stack) {
  if (const size_t global = stack.find(",G["); global != std::string_view::npos)
    stack = stack.substr(0, stack.rfind(';', global));
  const std::string_view item = stack.substr(0, stack.rfind(','));
  return item.substr(item.rfind(',') + 1);
}

std::string_view short_name(std::string_view target) {
  constexpr std::string_view kPrefix = "torch.ops.";
  return target.starts_with(kPrefix) ? target.substr(kPrefix.size()) : target;
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  // simdjson keeps the strings, and for each value an index and up to two words of its tape.
  constexpr int64_t kBytesPerValue = 24;
  const int64_t values = std::ranges::count_if(
      text, [](char each) { return each == ',' || each == ':' || each == '[' || each == '{'; });
  claim_ = hold_claim(std::ssize(text) + (values * kBytesPerValue));
  simdjson::dom::parser parser;
  root_ = parser.parse_into_document(document_, text.data(), text.size());
}

Tagged::Tagged(Json object) {
  const simdjson::dom::object fields = object;
  require(fields.size() == 1, "its graph is damaged: a union has {} members", fields.size());
  tag = fields.begin().key();
  value = fields.begin().value();
}

DType exact_dtype(int64_t code) {
  const DType dtype = real_dtype(code);
  if (!is_complex_code(code)) return dtype;
  if (dtype == DType::Float16) unsupported("the dtype complex32 is not supported");
  return dtype == DType::Float32 ? DType::Complex64 : DType::Complex128;
}

DType dtype_from_code(int64_t code) { return encoding_of(real_dtype(code)); }

DType real_dtype(int64_t code) {
  switch (code) {
    case 1: return DType::UInt8;
    case 2: return DType::Int8;
    case 3: return DType::Int16;
    case 4: return DType::Int32;
    case 5: return DType::Int64;
    case 6:
    case 9: return DType::Float16;
    case 7:
    case 10: return DType::Float32;
    case 8:
    case 11: return DType::Float64;
    case 12: return DType::Bool;
    case 13: return DType::BFloat16;
    case 28: return DType::UInt16;
    case 29: return DType::Float8E4M3FN;
    case 30: return DType::Float8E5M2;
    case 31: return DType::Float8E4M3FNUZ;
    case 32: return DType::Float8E5M2FNUZ;
    case 34: return DType::UInt32;
    default: unsupported("the dtype {} is not supported", unsupported_dtype(code));
  }
}

std::string_view unsupported_dtype(int64_t code) {
  if (code == 33) return "float8_e8m0fnu";
  if (code == 35) return "uint64";
  return (code >= 1 && code <= 13) || (code >= 28 && code <= 34) ? "" : "of a later PyTorch";
}

bool is_complex_code(int64_t code) { return code >= 9 && code <= 11; }

TensorMeta::TensorMeta(Json meta, const std::function<int64_t(Json)>& example)
    : dtype(real_dtype(meta["dtype"])), is_complex(is_complex_code(meta["dtype"])) {
  const auto value_of = [&](Json size) -> int64_t {
    const Tagged tagged(size);
    require(tagged.tag == "as_int" || example, "a stored tensor has a symbolic size");
    return tagged.tag == "as_int" ? int64_t(tagged.value) : example(tagged.value);
  };
  for (const Json size : simdjson::dom::array(meta["sizes"]))
    layout.shape.push_back(value_of(size));
  for (const Json stride : simdjson::dom::array(meta["strides"]))
    layout.strides.push_back(value_of(stride));
  layout.offset = value_of(meta["storage_offset"]);
  require(layout.strides.size() == layout.shape.size(),
          "a tensor's strides do not match its shape");
  const auto is_negative = [](int64_t number) { return number < 0; };
  require(std::ranges::none_of(layout.strides, is_negative), "a tensor has a negative stride");
  // This throws on sizes and strides whose products would overflow later.
  if (layout.element_count() > 0) checked_mul(extent(layout.shape, layout.strides), 2);
}

std::string_view target_of(Json node) { return short_name(node["target"]); }

std::string_view wrapped_target_of(Json node) {
  for (const Json input : simdjson::dom::array(node["inputs"])) {
    if (const Tagged tagged(input["arg"]); tagged.tag == "as_operator")
      return short_name(tagged.value);
  }
  invalid("its graph is damaged: {} is given no operator", target_of(node));
}

Origins origins_of(Json node, int64_t instruction) {
  auto origin = std::make_shared<Origin>();
  origin->instruction = instruction;
  origin->op = target_of(node);
  std::string_view text;
  if (node["metadata"]["stack_trace"].get(text) == simdjson::SUCCESS)
    read_stack_trace(text, *origin);
  if (node["metadata"]["nn_module_stack"].get(text) == simdjson::SUCCESS)
    origin->module = innermost_module(text);
  return {origin};
}

int64_t count_instructions(Json node, size_t arguments) {
  int64_t count = 1;
  for (const Json input : simdjson::dom::array(node["inputs"])) {
    if (arguments-- == 0) break;
    if (const Tagged tagged(input["arg"]); tagged.tag == "as_graph") {
      for (const Json inner : simdjson::dom::array(tagged.value["graph"]["nodes"]))
        count += count_instructions(inner);
    }
  }
  return count;
}

Members members_of(simdjson::simdjson_result<Json> object) {
  Members members;
  if (!object.is_object()) return members;
  for (const auto [key, value] : simdjson::dom::object(object)) members.emplace(key, value);
  return members;
}

}  // namespace taper::pt2
