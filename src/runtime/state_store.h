#pragma once

#include <string>
#include <vector>

#include "engines/engine.h"
#include "graph/model.h"
#include "taper/runtime.h"

namespace taper {

/// A session's mutable buffers, such as KV caches. Their addresses never change, and pages that
/// hold only zeros take no memory and no time to copy.
///
/// `holder` is the engine that may keep newer values in memory of its own.
class StateStore {
 public:
  explicit StateStore(const std::vector<State>& states);

  void* address_of(const std::string& name) { return buffers_.at(name).mutable_data(); }

  void reset(Engine& holder) { restore(initial_, holder); }
  Session::State snapshot(Engine& holder) const;
  void restore(const Session::State& state, Engine& holder);

  /// If there are buffers, makes `require_intact` throw until they are reset or restored.
  void lose_to_fork() { is_lost_ = !buffers_.empty(); }
  void require_intact() const;

 private:
  Session::State initial_;
  Session::State buffers_;
  bool is_lost_ = false;
};

}  // namespace taper
