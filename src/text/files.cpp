#include "text/files.h"

#include <array>
#include <fstream>

#include "base/check.h"
#include "taper/text.h"
#include "text/shim.h"

namespace taper {
namespace text {
namespace {

namespace fs = std::filesystem;

std::string read_bytes(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  while (file.read(buffer.data(), buffer.size()).gcount() > 0)
    bytes.append(buffer.data(), file.gcount());
  if (!file.eof()) fail_with_errno("read", path.native());
  return bytes;
}

std::string read_if_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) ? read_bytes(path) : "";
}

Json read_object(const fs::path& path) {
  return parse_object(read_if_present(path), ErrorKind::InvalidFile, path.native());
}

/// With what older and newer versions of transformers keep in other files.
Json read_tokenizer_config(const fs::path& folder) {
  Json config = read_object(folder / "special_tokens_map.json");
  config.update(read_object(folder / kTokenizerConfig));
  config.erase("added_tokens_decoder");  // It is long, and the tokenizer has it too.
  if (std::string source = read_if_present(folder / "chat_template.jinja"); !source.empty())
    config["chat_template"] = std::move(source);
  return config;
}

}  // namespace

Json parse_object(std::string_view text, ErrorKind kind, std::string_view name) {
  if (text.empty()) return Json::object();
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) fail(kind, "{} is not a JSON object", name);
  return json;
}

std::string read_text(const fs::path& path) {
  std::string text = shim::take(shim::functions().decode_file(shim::slice(read_bytes(path))),
                                ErrorKind::InvalidFile, path.native());
  require(text.find('\0') == std::string::npos, "{}: it is not text in UTF-8", path.native());
  size_t length = 0;
  for (size_t k = 0; k < text.size(); ++k) {
    if (text[k] == '\r' && text[k + 1] == '\n') continue;
    text[length++] = text[k] == '\r' ? '\n' : text[k];
  }
  text.resize(length);
  return text;
}

}  // namespace text

TokenizerFiles read_tokenizer_files(const std::filesystem::path& path) {
  using namespace text;
  std::error_code error;
  const fs::path file = fs::is_directory(path, error) ? path / kTokenizerFile : path;
  TokenizerFiles files;
  const std::string& tokenizer = files[kTokenizerFile] = read_bytes(file);
  const size_t start = tokenizer.find_first_not_of(" \t\r\n");
  if (start == std::string::npos || tokenizer[start] != '{') {
    throw Error(ErrorKind::InvalidFile, fmt::format("{} is not a tokenizer.json", file.native()),
                "", "transformers' `save_pretrained` makes one from any other kind of tokenizer");
  }
  if (file.filename() != kTokenizerFile) return files;
  const auto add = [&](const char* name, const Json& json) {
    if (!json.empty()) files[name] = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  add(kTokenizerConfig, read_tokenizer_config(file.parent_path()));
  add(kGenerationConfig, read_object(file.parent_path() / kGenerationConfig));
  return files;
}

}  // namespace taper
