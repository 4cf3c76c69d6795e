#include "tools/profile/trace.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "tools/profile/profile.h"

namespace taper::profile {
namespace {

using Json = nlohmann::ordered_json;

/// Slices are pairs of "B" and "E" events, which nest however a reader rounds their times.
class TraceWriter {
 public:
  TraceWriter(AtomicFile& file, Clock::time_point zero) : file_(file), zero_(zero), now_(zero) {
    add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", "taper"}}}});
  }

  /// Time never goes back, though a GPU's clock or a summed loop may overrun the next event.
  void move_to(Clock::time_point time) { now_ = std::max(now_, time); }
  Clock::time_point now() const { return now_; }

  void begin(std::string_view category, std::string_view name, Json details = Json::object()) {
    add({{"ph", "B"}, {"cat", category}, {"name", name}, {"args", std::move(details)}});
  }
  void end() { add({{"ph", "E"}}); }

  void finish() {
    pending_ += "\n]}\n";
    flush();
  }

 private:
  static constexpr size_t kBufferBytes = 1 << 20;

  void add(Json event) {
    event["pid"] = event["tid"] = 1;
    event["ts"] = std::chrono::duration<double, std::micro>(now_ - zero_).count();
    pending_ += std::exchange(separator_, ",\n");
    pending_ += event.dump(-1, ' ', false, Json::error_handler_t::replace);
    if (pending_.size() > kBufferBytes) flush();
  }

  void flush() {
    file_.write(pending_.data(), std::ssize(pending_));
    pending_.clear();
  }

  AtomicFile& file_;
  Clock::time_point zero_;
  Clock::time_point now_;
  std::string pending_ = R"({"displayTimeUnit": "ns", "traceEvents": [)";
  std::string_view separator_ = "\n";
};

/// "a" and "a.b", for a kernel in the module "a.b".
std::vector<std::string> modules_around(const Work& work) {
  std::vector<std::string> paths;
  const std::string path = work.origins.empty() ? "" : work.origins[0]->module;
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.') paths.push_back(path.substr(0, end));
  }
  return paths;
}

void write_kernels(const std::vector<Event>& events, TraceWriter& trace) {
  std::vector<std::string> open;
  const auto enter = [&](const std::vector<std::string>& modules, Clock::time_point start) {
    const auto kept = static_cast<size_t>(std::ranges::mismatch(open, modules).in1 - open.begin());
    for (size_t k = kept; k < open.size(); ++k) trace.end();
    trace.move_to(start);
    for (size_t k = kept; k < modules.size(); ++k) trace.begin("module", modules[k]);
    open = modules;
  };
  for (const Event& event : events) {
    const Work& work = *event.kernel->work;
    enter(modules_around(work), event.start);
    trace.begin("kernel", event.kernel->name,
                {{"operators", operator_names(work.origins)},
                 {"source", location_of(work.origins)},
                 {"shapes", shapes_of(work)},
                 {"engine", event.kernel->engine}});
    trace.move_to(trace.now() + event.duration);
    trace.end();
  }
  enter({}, trace.now());
}

}  // namespace

void write_trace(const Recording& recording, std::string_view method, AtomicFile& file) {
  TraceWriter trace(file, recording.load_start);
  trace.begin("load", "load");
  trace.move_to(recording.load_start + recording.load_duration);
  trace.end();
  for (size_t pass = 0; pass < recording.passes.size(); ++pass) {
    for (size_t index = 0; const TimedCall& call : recording.passes[pass]) {
      trace.move_to(call.start);
      trace.begin("call", method, {{"pass", pass}, {"call", index++}});
      write_kernels(call.events, trace);
      trace.move_to(call.start + call.duration);
      trace.end();
    }
  }
  trace.finish();
}

}  // namespace taper::profile
