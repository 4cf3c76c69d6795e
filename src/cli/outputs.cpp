#include "cli/outputs.h"

#include "base/atomic_file.h"
#include "base/check.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

volatile std::sig_atomic_t pending_signal = 0;

void note_signal(int signal) { pending_signal = signal; }

/// A signal that is ignored, as Ctrl-C is in a background job, stays so.
auto defer(int signal) {
  const auto before = std::signal(signal, note_signal);
  if (before == SIG_IGN) std::signal(signal, SIG_IGN);
  return before;
}

/// Neither need exist yet.
bool is_same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  std::error_code error;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path), error);
  };
  return fs::equivalent(a, b, error) || (resolved(a) == resolved(b) && !error);
}

}  // namespace

void require_distinct(const std::vector<OutputFile>& outputs,
                      const std::vector<std::string>& inputs, std::string_view role) {
  for (const auto& [flag, path] : outputs) {
    for (const std::string& input : inputs) {
      if (!is_same_file(path, input)) continue;
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("the output would replace the {} {}", role, input), "",
                  fmt::format("give {} another name", flag));
    }
    for (const OutputFile& other : outputs) {
      if (&other.path != &path && is_same_file(path, other.path))
        fail(ErrorKind::InvalidArgument, "{} and {} are both {}", flag, other.flag, path.native());
    }
  }
}

void require_writable(const std::vector<OutputFile>& outputs) {
  for (const OutputFile& output : outputs) {
    if (!output.path.empty()) AtomicFile(output.path).close();
  }
}

void write_file(const fs::path& path, std::string_view content) {
  const DeferredInterrupts deferred;
  AtomicFile file(path);
  file.write(content.data(), std::ssize(content));
  file.commit();
}

DeferredInterrupts::DeferredInterrupts()
    : on_interrupt_(defer(SIGINT)),
      on_terminate_(defer(SIGTERM)),
      on_hangup_(defer(SIGHUP)),
      cancellation_([] { return pending_signal != 0; }) {}

DeferredInterrupts::~DeferredInterrupts() {
  std::signal(SIGINT, on_interrupt_);
  std::signal(SIGTERM, on_terminate_);
  std::signal(SIGHUP, on_hangup_);
  if (pending_signal != 0) std::raise(pending_signal);
}

}  // namespace taper::cli
