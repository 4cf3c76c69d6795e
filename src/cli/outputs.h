// Writing files without losing any, or leaving any half-written.
#pragma once

#include <csignal>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/cancellation.h"
#include "compiler/output_files.h"

namespace taper::cli {

/// Throws now if one could not be written later, after much work.
void require_writable(const std::vector<OutputFile>& outputs);

void write_file(const std::filesystem::path& path, std::string_view content);

/// While it lives, Ctrl-C, `kill` and a closed terminal cancel the work. They end the process only
/// when this ends, so that they leave no temporary file behind.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

 private:
  void (*on_interrupt_)(int);
  void (*on_terminate_)(int);
  void (*on_hangup_)(int);
  CancellationScope cancellation_;
};

}  // namespace taper::cli
