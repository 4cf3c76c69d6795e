#include "cli/output_folder.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <list>
#include <set>

#include "base/check.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "graph/model.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

/// Whether the file ends in this text.
bool ends_in(const fs::path& path, const std::string& text) {
  std::string ending(text.size(), '\0');
  std::ifstream(path, std::ios::binary)
      .seekg(-std::ssize(ending), std::ios::end)
      .read(ending.data(), std::ssize(ending));
  return ending == text;
}

/// A .npz is named after its input, so only the end of its comment shows that a run wrote it. A
/// copy under another name is its owner's.
std::string mark_for(const fs::path& file) {
  return "written by taper run as " + text::printable(file.filename().native());
}

/// Our checksums and a zip archive's come last in a file, so its end tells one model from another.
std::string comment_for(const fs::path& file, const Program& program) {
  constexpr size_t kEndBytes = 1 << 16;
  const std::string_view whole = program.model().files.back().text();
  const std::string_view end = whole.substr(whole.size() - std::min(whole.size(), kEndBytes));
  return fmt::format("of model {:x}, {}", std::hash<std::string_view>()(end), mark_for(file));
}

/// The same model's results for other inputs still hold.
bool is_stale(const fs::path& path, const Program& program) {
  const std::string name = path.filename();
  size_t index = 0;
  std::from_chars(name.data() + std::min(name.find_first_of("0123456789"), name.size()),
                  name.data() + name.size(), index);
  return name == array_name("output", index) ||
         (ends_in(path, mark_for(path)) && !ends_in(path, comment_for(path, program)));
}

void remove_stale_outputs(const fs::path& folder, const Program& program,
                          const std::vector<std::string>& kept) {
  std::error_code error;
  std::set<fs::path> resolved;
  for (const std::string& path : kept) resolved.insert(fs::canonical(path, error));
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::canonical(folder), error)) {
    const fs::path& path = entry.path();
    if (entry.is_symlink(error) || !entry.is_regular_file(error) || resolved.contains(path) ||
        !is_stale(path, program))
      continue;
    fs::remove(path, error);
    if (error) fail(ErrorKind::Io, "cannot remove {}: {}", path.native(), error.message());
    print_err("note: removed {}, an earlier run's output\n", (folder / path.filename()).native());
  }
}

}  // namespace

std::vector<OutputFile> output_files(const fs::path& folder, const std::vector<Call>& calls,
                                     const MethodInfo& method) {
  std::error_code absent;
  if (fs::exists(folder, absent) && !fs::is_directory(folder, absent))
    fail(ErrorKind::Io, "-o takes a folder, and {} is a file", folder.native());
  std::set<fs::path> names;
  for (const Call& call : calls) {
    for (size_t k = 0; call.archive.empty() && k < method.outputs.size(); ++k)
      names.insert(array_name("output", k));
    if (!call.archive.empty() && !names.insert(call.archive.filename()).second) {
      fail(ErrorKind::InvalidArgument,
           "two inputs are called {}, and their outputs would be one file",
           call.archive.filename().native());
    }
  }
  std::vector<OutputFile> files;
  files.reserve(names.size());
  for (const fs::path& name : names) files.push_back({"-o", folder / name});
  return files;
}

void write_outputs(const fs::path& folder, const Program& program, const std::vector<Call>& calls,
                   const std::vector<std::string>& inputs) {
  const DeferredInterrupts deferred;
  create_folder(folder);
  std::list<AtomicFile> files;
  for (const Call& call : calls) {
    if (!call.archive.empty()) {
      write_npz(files.emplace_back(folder / call.archive.filename()), "output", call.outputs,
                comment_for(call.archive, program));
      continue;
    }
    for (size_t k = 0; const Tensor& output : call.outputs)
      write_npy(files.emplace_back(folder / array_name("output", k++)), output);
  }
  AtomicFile::commit_all(files);

  std::vector<std::string> kept = inputs;
  for (const AtomicFile& file : files) kept.push_back(file.path());
  remove_stale_outputs(folder, program, kept);
}

}  // namespace taper::cli
