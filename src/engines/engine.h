// What the runtime needs from a device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engines/event.h"
#include "graph/bound_graph.h"

namespace taper {

/// A graph that is ready to run at one set of sizes.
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
  /// About how much memory it holds by itself, by which caches of executables are bounded. The
  /// default is a guess, for one that keeps a copy of its graph.
  virtual int64_t footprint() const { return int64_t{64} << 10; }
};

/// Makes the executable of a graph with dynamic shapes for the values of its symbols. That may
/// record events only if it was asked for as `profiled`.
using ShapePlanner = std::function<std::unique_ptr<Executable>(const Bindings&, bool profiled)>;

/// Runs graphs on one device, for one session. It outlives its executables, which share its threads
/// and its scratch memory, and of which one runs at a time.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  virtual int threads() const = 0;
  /// Whether a forked child can use it, or even destroy it. A driver's threads do not survive.
  virtual bool survives_fork() const { return false; }
  /// Whether it runs graph/fused_primitives.h. If a session's first engine does not, the session
  /// gets their definitions.
  virtual bool has_fused_kernels() const { return false; }
  /// Sees each graph first, with its control flow, and may make opaque nodes of its parts.
  virtual Graph absorb(Graph graph) { return graph; }
  /// Why it cannot run a node that is not constant, or "" if it can.
  virtual std::string why_unsupported(const Graph& graph, NodeId id) const = 0;
  /// Takes a graph whose sizes are fixed, and all of whose nodes it supports.
  /// Its last `carried` outputs will be at the addresses of its last `carried` inputs, as state and
  /// loop-carried values are. A run that fails must leave those as they were.
  virtual std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) = 0;

  /// Whether graphs stay symbolic when this is a session's first engine. If not, each new shape is
  /// specialized and optimized by itself.
  virtual bool takes_dynamic_shapes() const { return false; }
  /// As `prepare`, for a graph with dynamic shapes. It does now what no size affects. By default
  /// that is nothing, and each shape goes to `prepare`.
  virtual ShapePlanner prepare_dynamic(const Graph& graph, int64_t carried) {
    return [this, carried, bound = std::make_shared<BoundGraph>(graph)](const Bindings& sizes,
                                                                        bool /*profiled*/) {
      return prepare(bound->bind(sizes), carried);
    };
  }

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

/// In order of preference. Between them, they support every node of a program.
using Engines = std::vector<std::unique_ptr<Engine>>;

}  // namespace taper
