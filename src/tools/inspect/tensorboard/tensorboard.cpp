#include "tools/inspect/tensorboard/tensorboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/check.h"
#include "tools/inspect/tensorboard/event_file.h"
#include "tools/inspect/tensorboard/fields.h"
#include "tools/inspect/tensorboard/scopes.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;
using Kind = listing::Node::Kind;

constexpr std::string_view kFilePrefix = "events.out.tfevents.";
constexpr std::string_view kFileSuffix = ".taper";

const listing::Node& node_of(const ScopedNode& scoped) {
  return scoped.graph->graph.nodes[scoped.index];
}

const Measurement& measurement_of(const ScopedNode& scoped) {
  return scoped.graph->measurements[scoped.index];
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// TensorBoard draws any node whose operator contains "Const" as a dot beside its reader, untimed.
std::string operator_of(const listing::Node& node) {
  if (node.kind == Kind::Input) return "Input";
  if (node.kind == Kind::Constant) return "Const";
  if (node.kind == Kind::State) return "State";
  if (node.kind == Kind::Output) return "Output";
  return replaced(text::printable(node.op), "Const", "const");
}

/// TensorBoard ignores the times of a device that is not spelled like this.
std::string device_of(const Measurement& measurement) {
  const std::string engine = replaced(text::printable(measurement.engine), ":", "_");
  return fmt::format("/device:{}:0", engine.empty() ? "CPU" : engine);
}

/// The shape in a type such as "float32[s0, 3]". A dynamic size is -1.
std::string shape_of(std::string_view type) {
  std::string bytes;
  pbf_writer shape(bytes);
  for (size_t at = type.find('['); at < type.size() && type[at] != ']';) {
    const size_t end = std::min(type.find_first_of(",]", at + 1), type.size());
    std::string_view text = type.substr(at + 1, end - at - 1);
    if (text.starts_with(' ')) text.remove_prefix(1);
    at = end;
    if (text.empty()) continue;
    int64_t size = -1;
    if (std::from_chars(text.data(), text.data() + text.size(), size).ptr !=
        text.data() + text.size())
      size = -1;
    pbf_writer(shape, tf::tensor_shape::kDim).add_int64(tf::dim::kSize, size);
  }
  return bytes;
}

/// What the node's card shows. It has one text for each name, and ours come before the file's.
std::map<std::string, std::string> attributes_of(const ScopedNode& scoped) {
  const listing::Node& node = node_of(scoped);
  const Measurement& measurement = measurement_of(scoped);
  std::map<std::string, std::string> attributes;
  const auto add = [&](std::string_view name, std::string_view value) {
    // The page would show the bytes of the sign in octal.
    if (!value.empty())
      attributes.emplace(text::printable(name), replaced(text::printable(value), "≤", "<="));
  };
  if (!node.origins.empty() && !node.origins.front()->file.empty())
    add("source", to_string(*node.origins.front()));
  if (const Statistics times = statistics_of(measurement.milliseconds); times.count > 0) {
    add("time", fmt::format("{:.4g} ms", measurement.typical_ms));
    add("runs", fmt::format("mean {:.4g} ms, min {:.4g}, p10 {:.4g}, p90 {:.4g}, max {:.4g}",
                            times.mean, times.min, times.p10, times.p90, times.max));
  }
  add("kernel", measurement.kernel);
  if (measurement.error) {
    add("error", fmt::format("{:.3g}{}", *measurement.error,
                             measurement.is_first_wrong ? "; the first wrong node" : ""));
  }
  const listing::Graph& graph = scoped.graph->graph;
  std::vector<std::string> texts;
  texts.reserve(node.writes.size());
  for (const Index state : node.writes) texts.push_back(graph.nodes[state].name);
  add("writes", fmt::to_string(fmt::join(std::exchange(texts, {}), ", ")));
  // A graph has no card of its own, so its inputs and outputs speak for it.
  if (node.kind == Kind::Input) {
    std::ranges::transform(graph.symbols, std::back_inserter(texts), range_text);
    add("sizes", fmt::to_string(fmt::join(texts, ", ")));
  }
  if (node.kind == Kind::Output || measurement.is_first_wrong)
    add("check", verdict_text(*scoped.graph));
  std::vector<std::string_view> types;
  types.reserve(node.results.size());
  for (const listing::Result& result : node.results) types.push_back(result.type);
  add("type", fmt::to_string(fmt::join(types, ", ")));
  for (const auto& [name, value] : node.arguments) add("arguments." + name, value);
  for (const auto& [name, value] : node.metadata) add("metadata." + name, value);
  return attributes;
}

void add_attribute(pbf_writer& node, const std::string& name, uint32_t field,
                   const std::string& content) {
  pbf_writer entry(node, tf::node_def::kAttr);
  entry.add_string(tf::map_entry::kKey, name);
  pbf_writer(entry, tf::map_entry::kValue).add_bytes(field, content);
}

std::string graph_def(const std::vector<ScopedNode>& nodes) {
  std::string bytes;
  pbf_writer graph(bytes);
  for (Index k = 0; k < std::ssize(nodes); ++k) {
    const ScopedNode& scoped = nodes[k];
    const listing::Node& node = node_of(scoped);
    pbf_writer definition(graph, tf::graph_def::kNode);
    definition.add_string(tf::node_def::kName, scoped.name);
    definition.add_string(tf::node_def::kOp, operator_of(node));
    for (const listing::Edge& edge : node.operands) {
      const std::string& producer = nodes[k - scoped.index + edge.node].name;
      definition.add_string(
          tf::node_def::kInput,
          edge.result == 0 ? producer : fmt::format("{}:{}", producer, edge.result));
    }
    if (!measurement_of(scoped).milliseconds.empty())
      definition.add_string(tf::node_def::kDevice, device_of(measurement_of(scoped)));
    for (const auto& [name, value] : attributes_of(scoped))
      add_attribute(definition, name, tf::attr_value::kString, value);

    std::string shapes;
    for (const listing::Result& result : node.results)
      pbf_writer(shapes).add_message(tf::list_value::kShape, shape_of(result.type));
    if (!shapes.empty()) add_attribute(definition, "_output_shapes", tf::attr_value::kList, shapes);
  }
  return bytes;
}

/// Each node's typical time and the size of its results, or "" if none ran.
///
/// TensorBoard takes a scope's time to be from its first start to its last end, in whole
/// microseconds. So nodes are laid end to end by name, and it is the clock that is rounded: every
/// scope then shows the sum of its nodes.
std::string run_metadata(std::vector<ScopedNode> nodes) {
  std::erase_if(nodes, [](auto& scoped) { return measurement_of(scoped).milliseconds.empty(); });
  std::ranges::sort(nodes, {}, [](const ScopedNode& scoped) { return scoped.name + '/'; });

  std::map<std::string, std::string> stats_by_device;
  double clock = 1;  // The page reads a start of 0 as absent.
  for (const ScopedNode& scoped : nodes) {
    const double microseconds = 1000 * measurement_of(scoped).typical_ms;
    const int64_t start = std::llround(clock);
    clock += microseconds;
    int64_t bytes = 0;
    for (const listing::Result& result : node_of(scoped).results) bytes += result.bytes;

    pbf_writer device(stats_by_device[device_of(measurement_of(scoped))]);
    pbf_writer stats(device, tf::device_step_stats::kNodeStats);
    stats.add_string(tf::node_exec_stats::kNodeName, scoped.name);
    stats.add_int64(tf::node_exec_stats::kAllStartMicros, start);
    stats.add_int64(tf::node_exec_stats::kAllEndRelMicros, std::llround(clock) - start);
    stats.add_int64(tf::node_exec_stats::kAllEndRelNanos, std::llround(1000 * microseconds));
    pbf_writer(stats, tf::node_exec_stats::kMemory)
        .add_int64(tf::allocator_memory_used::kTotalBytes, bytes);
  }

  std::string step;
  for (auto& [device, stats] : stats_by_device) {
    pbf_writer(stats).add_string(tf::device_step_stats::kDevice, device);
    pbf_writer(step).add_message(tf::step_stats::kDevStats, stats);
  }
  std::string metadata;
  if (!step.empty()) pbf_writer(metadata).add_message(tf::run_metadata::kStepStats, step);
  return metadata;
}

/// A run's name is its path below the log folder.
fs::path make_run_folder(const fs::path& folder, const std::string& run_name) {
  const fs::path relative = fs::path(run_name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || relative == "." || *relative.begin() == "..") {
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("a run called \"{}\" would not be inside {}", text::printable(run_name),
                            folder.native()),
                "", "choose another --run_name");
  }
  fs::path run = folder / relative;
  std::error_code error;
  fs::create_directories(run, error);
  if (error) fail(ErrorKind::Io, "cannot make the folder {}: {}", run.native(), error.message());
  return run;
}

/// TensorBoard would lay the times of our earlier files over the new graph.
void remove_earlier_files(const fs::path& latest) {
  for (const fs::directory_entry& entry : fs::directory_iterator(latest.parent_path())) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kFilePrefix) && name.ends_with(kFileSuffix) && name != latest.filename())
      fs::remove(entry);
  }
}

}  // namespace

fs::path write_tensorboard_run(const Inspection& inspection, const fs::path& folder) {
  fs::path run = make_run_folder(folder, inspection.run_name);
  // A server that is running notices only files that sort after those it has read.
  const double now =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  const fs::path path = run / fmt::format("{}{:.6f}{}", kFilePrefix, now, kFileSuffix);

  EventFile file(path, now);
  const std::vector<ScopedNode> nodes = scoped_nodes(inspection);
  file.add_graph(graph_def(nodes));
  if (const std::string metadata = run_metadata(nodes); !metadata.empty())
    file.add_run_metadata("mean", metadata);
  for (const InspectedGraph& graph : inspection.graphs) {
    for (Index k = 0; k < std::ssize(graph.runs); ++k) {
      file.add_scalar("call_ms/" + text::printable(graph.graph.name), k,
                      static_cast<float>(graph.runs[k].milliseconds));
    }
  }
  file.commit();
  remove_earlier_files(path);
  return run;
}

}  // namespace taper::inspect
