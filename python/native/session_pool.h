#pragma once

#include <deque>
#include <set>
#include <thread>

#include "taper/runtime.h"

namespace taper::python {

/// The sessions of one Python model. Threads that call a model without state or random numbers get
/// a session each, up to one for each core, and any others take turns on one.
///
/// The GIL guards the pool. So a fork never finds it half changed, and a child only finds the
/// sessions of its lost threads for ever taken.
class SessionPool {
  struct Entry {
    Session session;
    std::multiset<std::thread::id> users = {};
  };

 public:
  /// The use of one session. Make and destroy it with the GIL.
  class Lease {
   public:
    explicit Lease(SessionPool& pool) : entry_(pool.choose()) {
      entry_.users.insert(std::this_thread::get_id());
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { entry_.users.erase(entry_.users.find(std::this_thread::get_id())); }

    Session& session() const { return entry_.session; }

   private:
    Entry& entry_;
  };

  SessionPool(const Program& program, const SessionOptions& options);
  SessionPool(const SessionPool&) = delete;
  SessionPool& operator=(const SessionPool&) = delete;
  ~SessionPool() = default;

  /// The one that has the state.
  Session& first() { return entries_.front().session; }
  void cancel();

 private:
  Entry& choose();

  std::deque<Entry> entries_;
  int spare_ = 0;  ///< How many more may be spawned.
};

}  // namespace taper::python
