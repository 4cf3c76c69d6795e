#include "cli/calibration.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/check.h"
#include "cli/calls.h"
#include "cli/text_samples.h"
#include "formats/file_kind.h"
#include "text/files.h"

namespace taper::cli {
namespace {

/// It leaves nothing behind.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (!line_.empty()) std::fputs("\r\x1b[K", stderr);
  }

  void operator()(std::string_view activity, double share) {
    constexpr int kCells = 20;
    const auto percent = static_cast<int>(100 * share);
    std::string line = fmt::format("\r{} [{:<{}}] {}%\x1b[K", activity,
                                   std::string(percent * kCells / 100, '#'), kCells, percent);
    if (line == line_) return;
    line_ = std::move(line);
    std::fputs(line_.c_str(), stderr);
  }

 private:
  std::string line_;
};

/// The file, or the .npz files in a folder, with "2.npz" before "10.npz".
std::vector<std::string> sample_files(const std::filesystem::path& file_or_folder) {
  std::error_code error;
  if (!std::filesystem::is_directory(file_or_folder, error)) return {file_or_folder};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(file_or_folder, error)) {
    if (entry.path().extension() == ".npz") files.push_back(entry.path());
  }
  if (error) fail(ErrorKind::Io, "cannot read {}: {}", file_or_folder.native(), error.message());
  if (files.empty())
    fail(ErrorKind::InvalidArgument, "there is no .npz in {}", file_or_folder.native());
  std::ranges::sort(files, {},
                    [](const std::string& file) { return std::pair(file.size(), file); });
  return files;
}

/// The call in a .npz, for the method that takes samples.
Sample read_sample(const std::string& file, const Program& model) {
  const std::vector<MethodInfo>& methods = model.methods();
  if (methods.empty()) fail(ErrorKind::InvalidArgument, "the model has no method to calibrate");
  const auto forward = std::ranges::find(methods, "forward", &MethodInfo::name);
  Call call = read_calls({file}, forward != methods.end() ? *forward : methods[0])[0];
  if (call.archive.empty()) {
    throw Error(ErrorKind::InvalidArgument, fmt::format("{}: a sample is a .npz", file), "",
                "save the inputs of each call with numpy.savez");
  }
  return {std::move(call.inputs), file};
}

}  // namespace

void add_samples(const std::vector<std::string>& paths, const Program& model,
                 const std::vector<OutputFile>& outputs, CompileOptions& options) {
  const bool is_given = options.files.contains(text::kTokenizerFile);
  const bool has_tokenizer = is_given || model.file(text::kTokenizerFile);
  std::vector<std::string> texts;
  for (const std::string& path : paths) {
    const std::vector<std::string> files = sample_files(path);
    require_distinct(outputs, files, "sample");
    for (const std::string& file : files) {
      if (has_tokenizer && identify(Bytes::map_file(file)) != FileKind::Zip) {
        texts.push_back(file);
      } else if (file.ends_with(".txt")) {
        fail(ErrorKind::InvalidArgument, "{}: calibrating on text needs --tokenizer", file);
      } else {
        options.calibration.push_back(read_sample(file, model));
      }
    }
  }
  if (texts.empty()) return;
  const Tokenizer tokenizer = is_given ? Tokenizer(options.files) : Tokenizer(model);
  std::ranges::move(text_samples(texts, tokenizer, model, options),
                    std::back_inserter(options.calibration));
}

CompileReport compile_with_progress(const Program& model, const std::filesystem::path& output,
                                    CompileOptions options) {
  ProgressBar bar;
  if (isatty(STDERR_FILENO) != 0) options.progress = std::ref(bar);
  return compile(model, output, options);
}

}  // namespace taper::cli
