#include "tools/bench/run/artifacts.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "tools/bench/run/answers.h"
#include "tools/bench/run/file_lock.h"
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

/// Empty if it is absent or damaged.
Json read_stamp(const fs::path& path) {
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

}  // namespace

Json Artifacts::build(const Module& module, Deadline deadline) {
  const ModelPart& model = module.model;
  Words files = {model.source};
  append(files, model.inputs);
  append(files, model.expected);
  files = commands_.locate(model, files);
  if (!model.import.empty())
    make(commands_.import_folder(model), commands_.import(model), files, deadline);
  for (const std::string& file : files) hash_of_file(file);  // Says so if it is missing.

  const Words command = commands_.compile(module);
  if (command.empty()) return {{"file_bytes", fs::file_size(files[0])}};
  return make(commands_.module_folder(module), command, {commands_.module_file(module)}, deadline);
}

Words Artifacts::expected_outputs(const ModelPart& model, Deadline deadline) {
  if (!model.expected.empty()) return commands_.locate(model, model.expected);
  const fs::path folder = commands_.reference_folder(model);
  make(folder, commands_.reference(model), {}, deadline);
  return written_outputs(folder, model);
}

std::string Artifacts::fingerprint(const Words& command) {
  std::string text;
  for (size_t k = 0; k < command.size(); ++k) {
    const std::string& word = command[k];
    std::error_code absent;
    if (k > 0 && command[k - 1] == "-o") continue;
    if (k == 0 && word == commands_.taper()) {
      text += hash_of_file("/proc/self/exe");
    } else if (word.find('/') != std::string::npos && fs::is_regular_file(word, absent)) {
      text += hash_of_file(word);
    } else {
      text += hash_of(word);
    }
  }
  return hash_of(text);
}

std::string Artifacts::hash_of_file(const fs::path& path) {
  if (!hashes_.contains(path)) {
    std::string hash = hash_of(Bytes::map_file(path).text());
    hashes_[path] = std::move(hash);
  }
  return hashes_[path];
}

Json Artifacts::make(const fs::path& folder, const Words& command, const Words& needed,
                     Deadline deadline) {
  if (made_.contains(folder)) return made_[folder];
  if (failed_.contains(folder)) throw failed_.at(folder);
  const fs::path stamp_path = folder.native() + ".json";
  const FileLock lock(folder.native() + ".lock");
  const auto start_of_wait = Deadline::clock::now();
  lock.lock_with_children();
  deadline += Deadline::clock::now() - start_of_wait;

  const std::string wanted = fingerprint(command);
  const auto is_there = [](const std::string& file) { return fs::is_regular_file(file); };
  if (const Json stamp = read_stamp(stamp_path);
      stamp.value("fingerprint", Json()) == wanted &&
      is_intact(folder, stamp.value("files", Json::object())) &&
      std::ranges::all_of(needed, is_there))
    return made_[folder] = stamp.value("measured", Json::object());

  try {
    fs::remove(stamp_path);
    fs::remove_all(folder);
    fs::create_directories(folder);
    const Finished finished = execute(command, deadline, commands_.taper());
    if (const auto missing = std::ranges::find_if_not(needed, is_there); missing != needed.end())
      fail(ErrorKind::Io, "this did not write {}: {}", *missing, text::shell_command(command));

    const std::map<std::string, int64_t> files = contents_of(folder);
    const Json measured = measurements_of(finished, files);
    const std::string text =
        json_text({{"fingerprint", wanted}, {"files", files}, {"measured", measured}}, 2);
    AtomicFile stamp(stamp_path);
    stamp.write(text.data(), std::ssize(text));
    stamp.commit();
    return made_[folder] = measured;
  } catch (const Error& error) {
    failed_.emplace(folder, error);
    throw;
  }
}

}  // namespace taper::bench
