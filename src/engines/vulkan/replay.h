#pragma once

#include <memory>
#include <vector>

#include "engines/engine.h"
#include "engines/vulkan/residents.h"

namespace taper::vulkan {

/// Runs a plan. Its commands are recorded at the first run, and again only if a buffer has moved.
class Replay : public Executable {
 public:
  /// The graph that was planned must be alive during this call.
  Replay(Plan plan, Gpu& gpu, Residents& residents);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() override { residents_.drop_recordings(this); }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override;
  void undo() override { restore_after(plan_.dispatches.size()); }

 private:
  Recordings& bind(std::span<const void* const> inputs);
  Range range_of(size_t buffer) const;
  Range faults() const;
  Range fault_of(const Dispatch& dispatch) const;
  std::unique_ptr<Recording> record(const std::vector<Dispatch>& dispatches,
                                    std::span<const Slice> slices) const;
  /// Adds the seconds of each dispatch to `seconds`, unless that is empty.
  void submit(const Recordings& recordings, std::span<double> seconds);
  void restore_after(size_t finished);
  void run_on_device(std::span<const void* const> inputs, std::span<void* const> outputs,
                     std::vector<Event>* events);
  void report_failure();

  Plan plan_;
  Gpu& gpu_;
  Residents& residents_;
  /// The dispatches that can fail, in the program's order.
  std::vector<const Dispatch*> fallible_;
  std::vector<Range> constants_;
  Range parameters_;
  Range saved_;
  /// The mirrors that the recording refers to.
  std::vector<std::shared_ptr<Mirror>> mirrors_;
};

}  // namespace taper::vulkan
