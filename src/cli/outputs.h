// Writing files without losing any, or leaving any half-written.
#pragma once

#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/cancellation.h"

namespace taper::cli {

struct OutputFile {
  std::string_view flag;
  std::filesystem::path path;  ///< Empty if the flag was not given.
};

/// Throws if an output would replace an input or another output. `role` names the inputs.
void require_distinct(const std::vector<OutputFile>& outputs,
                      const std::vector<std::string>& inputs, std::string_view role = "input");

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
