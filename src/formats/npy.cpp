#include "formats/npy.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cstring>

#include "base/encodings.h"
#include "base/integers.h"
#include "base/layout.h"

namespace taper {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kNowhere = std::string_view::npos;

/// In the order of `DType`. NumPy lacks those with no code.
constexpr std::array<std::string_view, kDTypeCount> kTypeCodes = {
    "b1", "u1", "i1", "i2", "i4", "i8", "f2", "", "f4", "f8", "c8", "c16", "u2", "u4"};

/// The header is a Python dict. This gives its text from the value of one key on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t name = header.find(key);
  const size_t start =
      name == kNowhere ? name : header.find_first_not_of("'\": ", name + key.size());
  require(start != kNowhere, "its header has no {}", key);
  return header.substr(start);
}

Dims parse_shape(std::string_view text) {
  require(text.starts_with('(') && text.find(')') != kNowhere, "its header has no shape");
  text = text.substr(1, text.find(')') - 1);
  Dims shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != kNowhere;) {
    const auto [end, error] =
        std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    require(error == std::errc() && std::ssize(shape) <= kMaxRank,
            "its shape ({}) is damaged, or has over {} dimensions", text, kMaxRank);
    at = end - text.data();
  }
  return shape;
}

DType parse_dtype(std::string_view descr) {
  const auto code =
      std::ranges::find(kTypeCodes, descr.substr(descr.empty() ? 0 : 1)) - kTypeCodes.begin();
  if (descr.size() >= 3 && code < std::ssize(kTypeCodes)) return static_cast<DType>(code);
  if (descr.starts_with('[')) unsupported("it is a structured array");
  if (descr == "|O") unsupported("it holds Python objects");
  unsupported("its elements are of NumPy's type '{}'", descr);
}

}  // namespace

Tensor read_npy(const Bytes& file) {
  require(file.text().starts_with(kMagic), "it is not a NumPy array");
  const auto major = static_cast<int>(*file.slice(kMagic.size(), 1).data());
  if (major < 1 || major > 3) unsupported("it has .npy format version {}", major);
  const Bytes length_field = file.slice(kMagic.size() + 2, major == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const int64_t header_start = std::ssize(kMagic) + 2 + length_field.size();
  const std::string_view header = file.slice(header_start, length).text();

  const std::string_view from_descr = value_of(header, "descr");
  const std::string_view descr = from_descr.substr(0, from_descr.find_first_of("'\""));
  const DType dtype = parse_dtype(descr);
  const Dims shape = parse_shape(value_of(header, "shape"));
  Dims order = identity_order(std::ssize(shape));
  if (value_of(header, "fortran_order").starts_with("True")) std::ranges::reverse(order);

  const int64_t width = element_size(dtype);
  const Bytes data = file.slice(header_start + length, checked_mul(product(shape), width));
  Tensor tensor =
      Tensor::copy_of(data.as_tensor(dtype, shape, Layout::dense(shape, order).strides));
  auto* bytes = static_cast<std::byte*>(tensor.mutable_data());
  const int64_t word = element_size(encoding_of(dtype));
  for (int64_t at = 0; descr.starts_with('>') && at < tensor.byte_count(); at += word)
    std::reverse(bytes + at, bytes + at + word);
  return tensor;
}

std::string npy_header(const TensorView& tensor) {
  const std::string_view code = kTypeCodes.at(static_cast<size_t>(tensor.dtype()));
  if (code.empty()) unsupported("NumPy has no {}", to_string(tensor.dtype()));
  std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  element_size(tensor.dtype()) == 1 ? '|' : '<', code,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  // The data starts at a multiple of 64, after the magic, version, length, dict and a newline.
  constexpr int64_t kPrefix = kMagic.size() + 4;
  dict.resize(round_up(kPrefix + std::ssize(dict) + 1, 64) - kPrefix - 1, ' ');
  dict += '\n';
  return std::string(kMagic) + '\x01' + '\x00' + static_cast<char>(dict.size() & 0xFF) +
         static_cast<char>(dict.size() >> 8) + dict;
}

}  // namespace taper
