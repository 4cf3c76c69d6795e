#include "openvino/api/fork.h"

#include <unistd.h>

#include <atomic>

#include "taper/error.h"

namespace taper::openvino {
namespace {

/// The process in which OpenVINO started its threads, or 0.
std::atomic<pid_t> thread_owner = 0;

}  // namespace

bool lost_threads() { return thread_owner != 0 && thread_owner != getpid(); }

void claim_threads() {
  if (thread_owner == 0) thread_owner = getpid();
  if (!lost_threads()) return;
  throw Error(ErrorKind::Device,
              "OpenVINO cannot run in a process that was forked after OpenVINO had loaded a model",
              "", "fork before loading or compiling the model, or spawn the process instead");
}

}  // namespace taper::openvino
