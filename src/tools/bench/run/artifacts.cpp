#include "tools/bench/run/artifacts.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "tools/bench/run/answers.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

namespace fs = std::filesystem;

std::string hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Each file's size, by its path in the folder.
std::map<std::string, int64_t> contents_of(const fs::path& folder) {
  std::map<std::string, int64_t> sizes;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file())
      sizes[file.path().lexically_relative(folder)] = static_cast<int64_t>(file.file_size());
  }
  return sizes;
}

fs::path stamp_path(const fs::path& folder) { return folder.native() + ".json"; }

/// A folder's stamp, or nothing if that is absent or damaged.
Json read_stamp(const fs::path& folder) {
  const fs::path path = stamp_path(folder);
  const Json stamp =
      fs::exists(path) ? Json::parse(Bytes::map_file(path).text(), nullptr, false) : Json();
  return stamp.is_object() ? stamp : Json::object();
}

/// Other files do not count, since a command may keep its own in a folder that it reads.
bool is_intact(const fs::path& folder, const Json& sizes) {
  for (const auto& [name, size] : sizes.items()) {
    std::error_code absent;
    if (size != fs::file_size(folder / name, absent)) return false;
  }
  return true;
}

/// A command's own time is taken if it gives one, so that it can leave out its start-up.
Json measurements_of(const Finished& finished, const std::map<std::string, int64_t>& files) {
  const Json report = finished.report();
  int64_t bytes = 0;
  for (const auto& [name, size] : files) bytes += size;
  const Json time = report.value("compile_ms", Json());
  Json measured = {{"file_bytes", bytes},
                   {"compilation_time_ms", time.is_number() ? time : Json(finished.milliseconds)}};
  if (const Json peak = report.value("peak_mib", Json()); peak.is_number())
    measured["compilation_peak_bytes"] = std::llround(peak.get<double>() * (1 << 20));
  return measured;
}

void write_stamp(const fs::path& folder, const std::string& fingerprint, const Finished& finished) {
  const std::map<std::string, int64_t> files = contents_of(folder);
  const std::string text = json_text({{"fingerprint", fingerprint},
                                      {"files", files},
                                      {"measured", measurements_of(finished, files)}},
                                     2);
  AtomicFile stamp(stamp_path(folder));
  stamp.write(text.data(), std::ssize(text));
  stamp.commit();
}

}  // namespace

Json Artifacts::build(const Module& module, TimeLimit& limit) {
  const ModelPart& model = module.model;
  const Words files = commands_.locate(model, model.files());
  if (!model.import.empty())
    make(commands_.import_folder(model), commands_.import(model), files, limit);
  for (const std::string& file : files) hash_of_file(file);  // Says so if it is missing.

  const Words command = commands_.compile(module);
  if (!command.empty())
    return make(commands_.module_folder(module), command, {commands_.module_file(module)}, limit);
  uintmax_t bytes = 0;
  for (const std::string& file : files_of(module)) bytes += fs::file_size(file);
  return {{"file_bytes", bytes}};
}

Words Artifacts::expected_outputs(const ModelPart& model, TimeLimit& limit) {
  if (!model.expected.empty()) return commands_.locate(model, model.expected);
  const fs::path folder = commands_.reference_folder(model);
  make(folder, commands_.reference(model), {}, limit);
  return written_outputs(folder, model);
}

void Artifacts::require_unchanged(const Module& module) const {
  for (const fs::path& folder :
       {commands_.import_folder(module.model), commands_.module_folder(module)}) {
    if (!stamps_.contains(folder) || stamps_.at(folder) == read_stamp(folder)) continue;
    throw Error(ErrorKind::Io, fmt::format("another run has rebuilt {}", folder.native()), "",
                "give runs of different suites or builds --artifacts of their own");
  }
}

void Artifacts::bring_into_cache(const Module& module) const {
  for (const std::string& file : files_of(module))
    std::ifstream(file, std::ios::binary).ignore(std::numeric_limits<std::streamsize>::max());
}

Words Artifacts::files_of(const Module& module) const {
  if (module.compile.backend == CompilePart::kNoBackend) {
    Words files = {module.model.source};
    append(files, module.model.weights);
    return commands_.locate(module.model, files);
  }
  const fs::path folder = commands_.module_folder(module);
  Words files;
  for (const auto& [name, size] : contents_of(folder)) files.push_back(folder / name);
  return files;
}

std::string Artifacts::fingerprint(const Words& command, const std::string& output) {
  const auto is_file = [](const std::string& word) {
    std::error_code absent;
    return fs::is_regular_file(word, absent);
  };
  std::string text;
  for (const std::string& word : command) {
    const std::string value = word.substr(word.find('=') + 1);
    if (!output.empty() && word.starts_with(output)) continue;
    if (word == commands_.taper() && text.empty()) {
      text += hash_of_file("/proc/self/exe");
    } else if (is_file(word)) {
      text += hash_of_file(word);
    } else {
      text += hash_of(word) + (is_file(value) ? hash_of_file(value) : "");
    }
  }
  return hash_of(text);
}

std::string Artifacts::hash_of_file(const fs::path& path) {
  if (!hashes_.contains(path)) hashes_.emplace(path, hash_of(Bytes::map_file(path).text()));
  return hashes_.at(path);
}

Json Artifacts::make(const fs::path& folder, const Words& command, const Words& needed,
                     TimeLimit& limit) {
  if (stamps_.contains(folder)) return stamps_[folder]["measured"];
  if (failed_.contains(folder)) throw failed_.at(folder);
  try {
    const FileLock lock(folder.native() + ".lock");
    limit.wait_for(lock);
    const std::string wanted = fingerprint(command, folder);
    const auto is_there = [](const std::string& file) { return fs::is_regular_file(file); };
    Json stamp = read_stamp(folder);
    if (stamp["fingerprint"] != wanted || !is_intact(folder, stamp["files"]) ||
        !std::ranges::all_of(needed, is_there)) {
      fs::remove(stamp_path(folder));
      fs::remove_all(folder);
      fs::create_directories(folder);
      const Finished finished = execute(command, limit.deadline, commands_.taper());
      if (const auto missing = std::ranges::find_if_not(needed, is_there); missing != needed.end())
        fail(ErrorKind::Io, "this did not write {}: {}", *missing, text::shell_command(command));
      write_stamp(folder, wanted, finished);
    }
    return (stamps_[folder] = read_stamp(folder))["measured"];
  } catch (const Error& error) {
    failed_.emplace(folder, error);
    throw;
  }
}

}  // namespace taper::bench
