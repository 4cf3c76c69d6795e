#include "session_pool.h"

#include <algorithm>

#include "base/cores.h"
#include "bindings.h"
#include "runtime/prepared_program.h"

namespace taper::python {

SessionPool::SessionPool(const Program& program, const SessionOptions& options) {
  without_gil([&] {
    entries_.push_back({Session(program, options)});
    // On other devices, each session would have a copy of the weights.
    if (first().device() == "cpu" && !program.model().has_opaque_parts &&
        !program.prepared().has_history())
      spare_ = std::max(available_cores(), 2) - 1;
  });
}

SessionPool::Entry& SessionPool::choose() {
  // Two threads that each held one session and waited for the other's would never go on.
  const auto is_mine = [](const Entry& entry) {
    return entry.users.contains(std::this_thread::get_id());
  };
  if (const auto mine = std::ranges::find_if(entries_, is_mine); mine != entries_.end())
    return *mine;  // It refuses a call within a call.
  Entry& least_used = *std::ranges::min_element(
      entries_, {}, [](const Entry& entry) { return entry.users.size(); });
  if (least_used.users.empty() || spare_ == 0) return least_used;
  const Session& original = first();
  std::optional<Session> spawned;
  --spare_;
  try {
    without_gil([&] { spawned = original.spawn(); });
  } catch (const Error&) {
    return least_used;  // Its memory may pass the limit, which is no reason to fail a call.
  }
  entries_.push_back({std::move(spawned).value()});
  return entries_.back();
}

void SessionPool::cancel() {
  for (Entry& entry : entries_) entry.session.cancel();
}

}  // namespace taper::python
