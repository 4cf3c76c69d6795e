#include "tools/bench/configs/iree_commands.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/check.h"
#include "tools/bench/suite/commands.h"
#include "tools/text/text.h"

namespace taper::bench::iree {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// As Python's `PurePosixPath.parts`: any root, then what is neither empty nor `.`.
Words parts_of(std::string_view path) {
  Words parts;
  const size_t slashes = std::min(path.find_first_not_of('/'), path.size());
  if (slashes > 0) parts.emplace_back(slashes == 2 ? "//" : "/");
  for (const auto piece : std::views::split(path, '/')) {
    const std::string part(piece.begin(), piece.end());
    if (!part.empty() && part != ".") parts.push_back(part);
  }
  return parts;
}

std::string joined(std::string_view folder, const Words& more) {
  Words parts = parts_of(folder);
  append(parts, more);
  std::string path;
  for (const std::string& part : parts)
    path += (path.empty() || path.ends_with('/') ? "" : "/") + part;
  return path;
}

/// As Python's `urlparse` finds it.
std::string_view path_of_url(std::string_view url) {
  url = url.substr(0, url.find_first_of("?#"));
  std::string scheme;
  if (const size_t colon = url.find(':');
      colon != kNowhere && std::isalpha(static_cast<unsigned char>(url[0])) != 0 &&
      std::ranges::all_of(url.substr(0, colon), [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '+' || letter == '-' || letter == '.';
      })) {
    scheme = text::lowered(url.substr(0, colon));
    url.remove_prefix(colon + 1);
  }
  if (url.starts_with("//")) url.remove_prefix(std::min(url.find('/', 2), url.size()));
  const bool has_parameters =
      scheme.empty() || scheme.starts_with("http") || scheme.ends_with("ftp");
  return has_parameters ? url.substr(0, url.find(';', url.rfind('/') + 1)) : url;
}

/// All of a file name's suffixes, less those of an archive.
std::string extension_of(std::string_view url) {
  const Words parts = parts_of(path_of_url(url));
  if (parts.empty() || parts.back().ends_with('.')) return "";
  const std::string& name = parts.back();
  std::string extension =
      name.substr(std::min(name.find('.', name.find_first_not_of('.')), name.size()));
  while (extension.ends_with(".tar") || extension.ends_with(".gz"))
    extension.resize(extension.rfind('.'));
  return extension;
}

std::string artifact(const std::string& root, const std::string& name) {
  return joined(root, {safe_file_name(name)});
}

std::string source_path(const Json& model, const std::string& root) {
  return artifact(root, "model_" + model.at("name").get<std::string>() +
                            extension_of(model.at("source_url").get<std::string>()));
}

std::string imported_path(const Json& imported, const std::string& root) {
  const Json& model = imported.at("model");
  if (model.at("source_type").get<std::string>().ends_with("_MLIR"))
    return source_path(model, root);
  return artifact(root, "iree_" + imported.at("name").get<std::string>() + ".mlir");
}

std::string module_folder(const Json& generation, const std::string& root) {
  return artifact(root, "iree_module_" + generation.at("name").get<std::string>());
}

std::string module_path(const Json& generation, const std::string& root) {
  return module_folder(generation, root) + "/module.vmfb";
}

/// Changes what follows the first `=` of each flag, and the whole of each other argument.
Words with_values_changed(const Json& stored, const auto& change) {
  Words flags = stored;
  for (std::string& flag : flags) {
    const bool is_option = flag.starts_with('-');
    if (is_option && flag.find('=') == kNowhere) continue;
    const size_t start = is_option ? flag.find('=') + 1 : 0;
    flag = flag.substr(0, start) + change(flag.substr(start));
  }
  return flags;
}

/// As Python's `string.Template`, with one variable.
std::string substituted(const std::string& text, std::string_view variable,
                        std::string_view value) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    if (!rest.starts_with('$') || rest.starts_with("$$")) {
      result += rest[0];
      rest.remove_prefix(rest[0] == '$' ? 2 : 1);
      continue;
    }
    const bool has_braces = rest.starts_with("${");
    rest.remove_prefix(has_braces ? 2 : 1);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, is_in_name));
    rest.remove_prefix(name.size());
    require(name == variable && (!has_braces || rest.starts_with('}')),
            "the flag value '{}' has a $ that is neither ${{{}}} nor $$", text::printable(text),
            variable);
    rest.remove_prefix(has_braces ? 1 : 0);
    result += value;
  }
  return result;
}

}  // namespace

Words run_command(const Json& run, const std::string& root) {
  const Json& generation = run.at("module_generation_config");
  require(run.at("tool") == "IREE_BENCHMARK_MODULE", "the tool {} cannot run IREE's modules",
          run.at("tool").dump());
  Words words = {"iree-benchmark-module", "--module=" + module_path(generation, root)};
  append(words, with_values_changed(run.at("run_flags"), [](const std::string& value) {
           return substituted(value, "GPU_ID", "0");
         }));
  // The layout of 2024 leaves the inputs out of the flags.
  if (std::ranges::none_of(words,
                           [](const std::string& word) { return word.starts_with("--input="); })) {
    for (const Json& type : generation.at("imported_model").at("model").at("input_types"))
      words.push_back("--input=" + type.get<std::string>() + "=0");
  }
  return words;
}

Words compile_command(const Json& generation, const std::string& root) {
  constexpr std::string_view kVariable = "${MODULE_DIR}";
  Words words = {"iree-compile", imported_path(generation.at("imported_model"), root), "-o",
                 module_path(generation, root)};
  append(words, with_values_changed(generation.at("compile_flags"), [&](const std::string& value) {
           const Words parts = parts_of(value);
           if (std::ranges::count(parts, kVariable) == 0) return value;
           require(parts[0] == kVariable, "{} must come first in the flag value '{}'", kVariable,
                   text::printable(value));
           return joined(module_folder(generation, root), {parts.begin() + 1, parts.end()});
         }));
  return words;
}

Words import_command(const Json& generation, const std::string& root) {
  const Json& imported = generation.at("imported_model");
  const Json& config = imported.at("import_config");
  const Json& model = imported.at("model");
  if (config.at("tool") == "NONE") return {};
  Words words = {config.at("tool") == "TF_IMPORTER" ? "iree-import-tf" : "iree-import-tflite",
                 source_path(model, root), "-o", imported_path(imported, root)};
  append(words, with_values_changed(config.at("import_flags"), [&](const std::string& value) {
           return substituted(value, "ENTRY_FUNCTION",
                              model.at("entry_function").get<std::string>());
         }));
  return words;
}

}  // namespace taper::bench::iree
