#include "base/os/linux/bus_errors.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/fork.h"

namespace taper::os {
namespace {

constinit AddressRanges guarded_mappings;
struct sigaction earlier_action;
/// The thread that last gave a signal back to the earlier handler.
std::atomic<pid_t> forwarder = 0;

/// Threads that fault together each do this. The kernel replaces a mapping in one step, so none
/// finds a hole.
bool replace_with_zeros(const void* address) {
  const std::span<std::byte> mapping = guarded_mappings.find(address);
  return !mapping.empty() &&
         mmap(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
              MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/// The earlier handler is installed and not called, so that it runs with its own flags and mask.
void give_back(const siginfo_t& info) {
  // It may pass the signal back here, if it was itself installed over this handler.
  if (forwarder.exchange(gettid()) == gettid()) {
    std::signal(SIGBUS, SIG_DFL);
  } else {
    sigaction(SIGBUS, &earlier_action, nullptr);
  }
  // A fault happens again by itself, unlike a signal from a process or an early machine check.
  if (info.si_code <= 0 || info.si_code == BUS_MCEERR_AO) std::raise(SIGBUS);
}

void on_bus_error(int /*number*/, siginfo_t* info, void* /*context*/) {
  const int interrupted_errno = errno;
  if (info->si_code != BUS_ADRERR || !replace_with_zeros(info->si_addr)) give_back(*info);
  errno = interrupted_errno;
}

/// The alternate signal stack is not to be trusted. Each of OpenVINO's CPU plugins installs one,
/// and when two are destroyed oldest first, the thread is left with one that is unmapped. A handler
/// with SA_ONSTACK then dies of SIGSEGV before its first instruction. Only Go needs the flag, since
/// its own stacks are too small for a signal. Any Go program that calls C exports this symbol.
int handler_flags() {
  const bool is_go = dlsym(RTLD_DEFAULT, "_cgo_topofstack") != nullptr;
  return is_go ? SA_SIGINFO | SA_ONSTACK : SA_SIGINFO;
}

}  // namespace

BusErrorGuard::BusErrorGuard(std::span<std::byte> mapping) {
  ensure_bus_error_handler();
  unblock_bus_errors();
  entry_ = guarded_mappings.add(mapping);
}

void ensure_bus_error_handler() {
  struct sigaction current{};
  // Code that saves and restores the handler with `signal` changes its flags.
  const auto is_installed = [&] {
    constexpr int kDecisive = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
    sigaction(SIGBUS, nullptr, &current);
    return current.sa_sigaction == on_bus_error && (current.sa_flags & kDecisive) == SA_SIGINFO;
  };
  if (is_installed()) return;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = handler_flags();  // Before the lock, since it takes the dynamic loader's.
  const std::unique_lock lock = delay_forks();
  if (is_installed()) return;
  if (current.sa_sigaction != on_bus_error) earlier_action = current;
  forwarder = 0;
  sigaction(SIGBUS, &action, nullptr);
}

void unblock_bus_errors() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace taper::os
