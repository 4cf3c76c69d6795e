// What the runtime needs from a device.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engines/event.h"
#include "graph/graph.h"

namespace taper {

/// A graph that is ready to run.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Takes contiguous tensors of the graph's types. No output overlaps another, or an input,
  /// unless it is carried.
  /// Appends to `events`, unless that is null.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::vector<Event>* events) = 0;
  /// If it was prepared as revocable: gives what it carries the values from before its last run.
  virtual void undo() {}
};

/// Runs graphs on one device. It outlives its executables, which share its threads and its packed
/// weights, and of which one runs at a time.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  virtual int threads() const = 0;
  /// Whether a forked child can use it, or even destroy it. A driver's threads do not survive.
  virtual bool survives_fork() const { return false; }
  /// Sees each graph first, while its sizes may still vary, and may make opaque nodes of its parts.
  virtual Graph absorb(Graph graph) { return graph; }
  /// Why it cannot run a node that is not constant, or "" if it can.
  virtual std::string why_unsupported(const Graph& graph, NodeId id) const = 0;
  /// Takes a graph whose sizes are fixed, and none of whose nodes it refuses.
  /// Its last `carried` outputs will be at the addresses of its last `carried` inputs. A run that
  /// fails must leave those as they were.
  virtual std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) = 0;

  // An engine with memory of its own may leave a carried tensor there after a run. Anyone else must
  // call `fetch` or `forget` with its address before they read, write or free it.

  virtual bool has_own_memory() const { return false; }
  /// For such an engine: as `prepare`, but a run can be undone.
  virtual std::unique_ptr<Executable> prepare_revocable(const Graph& /*graph*/,
                                                        int64_t /*carried*/) {
    return nullptr;
  }
  /// Brings the tensor's value back.
  virtual void fetch(const void* /*carried*/) {}
  /// Drops the tensor's value.
  virtual void forget(const void* /*carried*/) noexcept {}
};

}  // namespace taper
