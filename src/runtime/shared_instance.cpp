#include "runtime/shared_instance.h"

#include <chrono>
#include <tuple>
#include <utility>

#include "base/check.h"

namespace taper {

SharedInstance::SharedInstance(Program program, SessionOptions options)
    : program_(std::move(program)),
      options_(std::move(options)),
      instance_(make_instance()),
      threads_(instance_->threads()) {}

SharedInstance::Turn::Turn(SharedInstance& shared) : shared_(shared) {
  if (shared.holder_ == std::this_thread::get_id())
    fail(ErrorKind::InvalidArgument, "a signal handler cannot use a model in the middle of a call");
  // The wait is cut into pieces, so that Ctrl-C can end it.
  constexpr std::chrono::milliseconds kBetweenPolls{50};
  if (!shared.mutex_.try_lock()) {
    while (!shared.mutex_.try_lock_for(kBetweenPolls)) poll_cancellation();
  }
  shared.holder_ = std::this_thread::get_id();
  shared.is_cancelled_.store(false, std::memory_order_relaxed);
}

SharedInstance::Turn::~Turn() {
  shared_.holder_ = std::thread::id();
  shared_.mutex_.unlock();
}

void SharedInstance::seed(uint64_t seed) {
  use([&](Instance& instance) {
    instance.seed(seed);
    seed_ = seed;
  });
}

std::unique_ptr<Instance> SharedInstance::make_instance() const {
  return std::make_unique<Instance>(program_, open_engines(options_, program_.model()),
                                    options_.loop_limit);
}

Instance& SharedInstance::instance() {
  if (instance_ == nullptr) {
    instance_ = make_instance();
    instance_->lose_state_to_fork();
    if (seed_) instance_->seed(*seed_);
  }
  return *instance_;
}

void SharedInstance::recover_from_fork() {
  // A signal handler may fork between two kernels. That thread's call goes on in the child.
  const bool goes_on = holder_ == std::this_thread::get_id();
  const bool is_torn = !goes_on && holder_ != std::thread::id();
  // What cannot be used cannot be destroyed either.
  if (is_torn || (instance_ != nullptr && !instance_->survives_fork()))
    std::ignore = instance_.release();
  if (goes_on) return;
  holder_ = std::thread::id();
  std::construct_at(&mutex_);
}

}  // namespace taper
