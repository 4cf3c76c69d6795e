#include "cli/outputs.h"

#include "base/atomic_file.h"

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

}  // namespace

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
