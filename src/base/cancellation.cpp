#include "base/cancellation.h"

#include <utility>

#include "taper/error.h"

namespace taper {
namespace {

thread_local CancellationScope* innermost = nullptr;

}  // namespace

CancellationScope::CancellationScope(std::function<bool()> is_wanted)
    : is_wanted_(std::move(is_wanted)), outer_(std::exchange(innermost, this)) {}

CancellationScope::~CancellationScope() { innermost = outer_; }

void poll_cancellation() {
  for (CancellationScope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    scope->was_wanted_ = scope->was_wanted_ || scope->is_wanted_();
    if (scope->was_wanted_) throw Error(ErrorKind::Cancelled, "the call was cancelled");
  }
}

}  // namespace taper
