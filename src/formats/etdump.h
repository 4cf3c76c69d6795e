// An ETDump: the timed events of a program's runs, keyed by instruction.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"

namespace taper::etdump {

/// The names of runs that load a method, and of those that call one.
inline constexpr std::string_view kLoadRun = "Default";
inline constexpr std::string_view kCallRun = "Execute";
/// A run like a call's, that only carries what a check found of a method whose calls all failed.
inline constexpr std::string_view kUntimedRun = "Findings";
/// The events that span those.
inline constexpr std::string_view kLoadEvent = "Method::init";
inline constexpr std::string_view kCallEvent = "Method::execute";
/// The events that span an instruction.
inline constexpr std::string_view kOperatorEvent = "OPERATOR_CALL";
inline constexpr std::string_view kDelegateEvent = "DELEGATE_CALL";
struct Control {
  std::string_view op;
  std::string_view event;
};
inline constexpr std::array kControlEvents = {Control{"jump_if_false", "JF_CALL"},
                                              Control{"move", "MOVE_CALL"},
                                              Control{"free", "FREE_CALL"}};
/// With a kernel's name, the event that spans it.
inline constexpr std::string_view kKernelPrefix = "native_call_";

/// "add.out" for "aten::add.out".
constexpr std::string_view kernel_name(std::string_view op) {
  const size_t colons = op.find("::");
  return colons == std::string_view::npos ? op : op.substr(colons + 2);
}

/// What `taper check` concluded of a method.
struct Verdict {
  bool is_right;
  /// Whole sentences. If it is wrong and no node is marked, they say why none can be.
  std::string text;
  std::optional<double> error = {};  ///< Of the outputs, on the given calls.
};

/// What taper adds to an event. What is unknown is empty or 0.
struct Note {
  // On `kCallEvent`: what was run.
  std::string method = {};
  uint64_t program_hash = 0;
  std::optional<Verdict> verdict = {};
  /// The call belongs with the one before it, as the steps of a model with state do.
  bool continues_pass = false;

  // On the event of a kernel, or of a call inside a delegate.
  std::string engine = {};
  /// The fused kernel that ran it. Only the heaviest of its instructions is given the time.
  std::string kernel = {};
  double flops = 0;
  int64_t bytes = 0;
  /// From `taper check`: the error that is the node's own, rather than inherited.
  std::optional<double> error = {};
  bool is_first_wrong = false;
  /// The type of its first result, which tells apart the records of similar programs.
  std::string result = {};
  /// Its operator, where the event's name does not say.
  std::string op = {};
  /// If another event has the time of its kernel: its instruction, and its call in a delegate.
  int64_t host_instruction = -1;
  std::string host_call = {};
};

struct Event {
  std::string name = {};  ///< Empty inside a delegate.
  /// -1 for the runtime's own events, such as `kCallEvent`, and for work that belongs to no
  /// instruction, which has a note.
  int64_t instruction = -1;
  // Inside a delegate, one of these says which of its calls or phases it is.
  int64_t debug_handle = -1;
  std::string debug_name = {};
  // In ticks, which on POSIX systems are nanoseconds.
  uint64_t start = 0;
  uint64_t end = 0;
  std::optional<Note> note = {};
};

/// Events come in the order in which they ended.
struct Run {
  std::string name;
  std::vector<Event> events;
};

std::vector<Run> read(const Bytes& file);
std::string serialize(const std::vector<Run>& runs);

}  // namespace taper::etdump
