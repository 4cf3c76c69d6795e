// A Vulkan device, reduced to what the engine needs. Only this folder sees the Vulkan API.
// Every failure is an `Error` of kind `Device`.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/vulkan/kernel.h"
#include "engines/vulkan/shaders/interface.h"
#include "engines/vulkan/traits.h"

namespace taper::vulkan {

/// The usable devices, the most capable first. Throws if there is no driver.
std::vector<Traits> list_gpus();

/// A device that cannot run the shaders.
struct RefusedGpu {
  std::string name;
  std::string reason;
};

/// Throws if there is no driver.
std::vector<RefusedGpu> list_refused_gpus();

enum class Heap : uint8_t {
  Device,
  Upload,    ///< The host writes it, and should not read it.
  Download,  ///< The host reads it. It may need `flush` and `invalidate`.
};

struct Allocation;
struct DeviceReport;

/// Part of a buffer, which it keeps alive.
struct Range {
  std::shared_ptr<const Allocation> allocation = {};
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Null in the device's heap.
  std::byte* host = nullptr;

  Range part(int64_t start, int64_t length) const {
    return {allocation, offset + start, length, host != nullptr ? host + start : nullptr};
  }

  /// Lets the device see what the host wrote.
  void flush() const;
  /// Lets the host see what the device wrote.
  void invalidate() const;
};

struct Command {
  const Kernel* kernel;
  int64_t groups;
  /// The command runs only this one of so many equal parts of the workgroups.
  int64_t part;
  int64_t parts;
  /// Whether the command waits for all before it.
  bool follows_barrier;
  std::array<Range, kBindings> bindings;
};

/// Commands that are recorded once, and replayed as one submission.
class Recording {
 public:
  virtual ~Recording() = default;

  /// Returns once the commands have finished.
  virtual void replay() = 0;
  /// The same, with a timestamp after each command. Gives the seconds from each to the next.
  virtual std::vector<double> replay_timed() = 0;
};

struct GpuOptions {
  /// The device's index in `list_gpus`.
  int64_t index = 0;
  /// Holds compiled pipelines between processes, unless it is empty.
  std::filesystem::path cache_folder = {};
  /// If set, the validation layer must be installed. Its messages, on synchronization too, go here.
  std::function<void(std::string_view)> on_validation_message = {};
  /// Lets a test change what each device says of itself.
  std::function<void(DeviceReport&)> pretend = {};
};

/// An open device, which must outlive its ranges and recordings.
class Gpu {
 public:
  explicit Gpu(const GpuOptions& options);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  const Traits& traits() const;

  Range allocate(int64_t bytes, Heap heap);
  /// Copies ranges pair by pair, and waits until that is done.
  void copy(std::span<const Range> from, std::span<const Range> to);
  /// Makes the pipelines that are new, in parallel.
  void compile(std::span<const Kernel* const> kernels);
  /// The kernels must be compiled.
  std::unique_ptr<Recording> record(std::vector<Command> commands);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace taper::vulkan
