#include "tools/download/held_signals.h"

#include <algorithm>
#include <array>

namespace taper::download {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

}  // namespace

HeldSignals::HeldSignals() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  sigemptyset(&held_);
  for (const int signal : kSignals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    // A signal that is ignored, as under nohup, must not stop a download.
    if (action.sa_handler != SIG_IGN && sigismember(&blocked, signal) == 0)
      sigaddset(&held_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &held_, nullptr);
}

HeldSignals::~HeldSignals() { pthread_sigmask(SIG_UNBLOCK, &held_, nullptr); }

bool HeldSignals::any_came() const {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kSignals, [&](int signal) {
    return sigismember(&held_, signal) == 1 && sigismember(&pending, signal) == 1;
  });
}

}  // namespace taper::download
