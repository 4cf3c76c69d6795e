#include "base/fork.h"

#include <utility>

#include "base/os/threads.h"

namespace taper {
namespace {

std::mutex fork_mutex;
ForkHook* latest_hook = nullptr;
int generation = 0;  ///< Written only while a child has one thread.

void before_fork() { fork_mutex.lock(); }
void after_fork() { fork_mutex.unlock(); }

}  // namespace

int fork_generation() { return generation; }

std::unique_lock<std::mutex> delay_forks() { return std::unique_lock(fork_mutex); }

// As the library loads, so that no fork can come between its first use and this.
const bool ForkHook::kRegistered = (os::call_around_forks(before_fork, after_fork, run_all), true);

ForkHook::ForkHook(std::function<void()> in_child) : in_child_(std::move(in_child)) {
  const std::unique_lock lock = delay_forks();
  previous_ = std::exchange(latest_hook, this);
  if (previous_ != nullptr) previous_->next_ = this;
}

ForkHook::~ForkHook() {
  const std::unique_lock lock = delay_forks();
  if (previous_ != nullptr) previous_->next_ = next_;
  (next_ != nullptr ? next_->previous_ : latest_hook) = previous_;
}

void ForkHook::run_all() {
  after_fork();
  ++generation;
  for (const ForkHook* hook = latest_hook; hook != nullptr; hook = hook->previous_)
    hook->in_child_();
}

}  // namespace taper
