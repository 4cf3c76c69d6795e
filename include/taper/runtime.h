#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taper/error.h"
#include "taper/operators.h"
#include "taper/tensor.h"

namespace taper {

/// An input or output of a method.
struct TensorInfo {
  /// From the source, where it had one and the file keeps it. Other outputs are "output0" and so
  /// on.
  std::string name;
  DType dtype;
  /// The largest size of each dimension, or INT64_MAX where there is no limit.
  Dims shape;
  /// For a Python number that export baked into the graph: the only value that a call may pass.
  std::optional<Tensor> baked_value = {};
};

struct MethodInfo {
  std::string name;
  std::vector<TensorInfo> inputs;
  /// The new values of inputs that the model mutates, then its flattened results.
  std::vector<TensorInfo> outputs;
};

/// Whether loading verifies the checksums that a file has.
enum class Checksums : uint8_t { Verify, Ignore };

/// A file's contents, in memory that `owner` keeps alive, or that you do if that is null. They must
/// stay as they are until the program that is loaded from them, and its sessions, are gone.
struct MemoryFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner = {};
};

struct Model;
class PreparedProgram;

/// A loaded model. It is immutable, cheap to copy, and can be shared between threads. Its
/// sessions share its optimized graphs, and on the CPU its packed weights, which last as long as
/// it. Weights are mapped from a large file. If that is overwritten in place, calls fail with
/// `ErrorKind::Io`. It may be deleted, or replaced by a rename.
class TAPER_API Program {
 public:
  /// Loads an ExecuTorch program (`.pte`, or bundled as `.bpte`). `load_model` in compiler.h also
  /// takes a `.pt2`.
  static Program load(const std::filesystem::path& path);
  /// The same, for a program that keeps weights in `.ptd` files.
  static Program load(const std::filesystem::path& path,
                      const std::vector<std::filesystem::path>& weights);
  static Program load(const std::filesystem::path& path,
                      const std::vector<std::filesystem::path>& weights, Checksums checksums);
  /// The same from memory, which is not copied if it is aligned to 16 bytes.
  static Program load_from_memory(const MemoryFile& file,
                                  const std::vector<MemoryFile>& weights = {},
                                  Checksums checksums = Checksums::Verify);

  /// For the library's own readers and engines.
  explicit Program(std::shared_ptr<const Model> model);
  const Model& model() const { return *model_; }
  PreparedProgram& prepared() const { return *prepared_; }

  const std::vector<MethodInfo>& methods() const { return methods_; }
  /// A file that was stored with `CompileOptions::files`. Its bytes last as long as the program.
  std::optional<std::span<const std::byte>> file(std::string_view name) const;

 private:
  std::shared_ptr<const Model> model_;
  std::shared_ptr<PreparedProgram> prepared_;
  std::vector<MethodInfo> methods_;
};

enum class Precision : uint8_t {
  Float32,
  /// Matmuls and convolutions may round their operands to 16 bits, and still sum in 32.
  Float16,
};

inline constexpr int64_t kDefaultLoopLimit = 10'000'000;

struct SessionOptions {
  /// By default "forward", or else the program's only method.
  std::string method = {};
  /// A name from `devices()`. By default "cpu", or a hardware GPU for a Vulkan program.
  std::string device = {};
  /// By default one for each physical core that the process may use, within its CPU quota.
  int threads = 0;
  Precision precision = Precision::Float32;
  /// Where a GPU's compiled shaders are kept between processes. If it is empty, they are not.
  std::filesystem::path cache_folder = {};
  /// A call fails if its loops together make more iterations than this, since one may never end.
  int64_t loop_limit = kDefaultLoopLimit;
  /// The kernels of the program's custom operators.
  Operators operators = {};
};

/// A program on one device, with its state and scratch memory. The method that the options choose
/// is ready at once, and others from their first call. Threads that share a session take turns, so
/// make one for each caller. A forked child may go on using it.
class TAPER_API Session {
 public:
  explicit Session(const Program& program, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Another session with the same program and options, in the initial state, that shares this
  /// one's worker threads. Calls of both at once then share the cores, and do not fight over them.
  Session spawn() const;

  /// Runs the method. A rank-0 tensor serves for a scalar input.
  std::vector<Tensor> run(std::span<const TensorView> inputs);
  std::vector<Tensor> run(std::initializer_list<TensorView> inputs);

  /// Runs the method into `outputs`. With contiguous inputs of a recent shape, the CPU engine then
  /// allocates nothing.
  ///
  /// A tensor there that borrows your memory is written in place, and takes the output's shape. It
  /// must be contiguous, of the output's dtype and large enough, or the call fails. One that an
  /// earlier call left is reused, unless it is shared or is an input of this call.
  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs);

  /// Runs another method. All share one state, and the weights that they have in common.
  std::vector<Tensor> call(const std::string& method, std::span<const TensorView> inputs);
  std::vector<Tensor> call(const std::string& method, std::initializer_list<TensorView> inputs);
  void call(const std::string& method, std::span<const TensorView> inputs,
            std::vector<Tensor>& outputs);

  /// Does what a method's first call with these inputs would do only once: it compiles, packs
  /// weights and plans. It runs only as much as decides shapes, and leaves the state as it is.
  void prepare(const std::string& method, std::span<const TensorView> inputs);

  /// Makes the call in progress, if there is one, fail with `ErrorKind::Cancelled` before its next
  /// kernel. It does not wait for a turn, and may be called from a signal handler.
  void cancel() noexcept;

  /// Makes the model's random numbers from here on follow from the seed. Without one, they differ
  /// in each session and in each forked child.
  void seed(uint64_t seed);

  /// The buffers that the model mutates, by name. A call that fails leaves them as they were.
  using State = std::map<std::string, Tensor>;

  /// Gives the state its initial values again.
  void reset();
  /// A copy of the state.
  State snapshot() const;
  /// Takes a snapshot of any session of this program. If that throws, nothing has changed.
  void restore(const State& state);

  const MethodInfo& method() const;
  const std::string& device() const;
  int threads() const;
  /// How many tensor nodes each engine runs in a call with the latest shapes.
  std::map<std::string, int64_t> node_counts() const;

  /// The time that one kernel took, with the source line of its heaviest node.
  struct KernelTime {
    std::string kernel;
    std::string location;
    double milliseconds = 0;
  };
  /// Runs the method, and returns the time of each kernel in order of execution.
  std::vector<KernelTime> profile(std::span<const TensorView> inputs);

  /// For the library's own tools.
  class __attribute__((visibility("hidden"))) Impl;
  explicit Session(std::unique_ptr<Impl> impl);
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

struct DeviceInfo {
  std::string name;
  std::string description;
};

/// The devices that this build can use on this machine, starting with "cpu".
TAPER_API std::vector<DeviceInfo> devices();

/// How many bytes the tensors, packed weights and scratch memory of the whole process may take. By
/// default, what the machine or its container has. Mapped files do not count.
TAPER_API int64_t memory_limit();
/// 0 restores the default.
TAPER_API void set_memory_limit(int64_t bytes);

/// Such as "0.1.0".
TAPER_API const char* version();

}  // namespace taper
