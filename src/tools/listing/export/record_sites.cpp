#include "tools/listing/export/record_sites.h"

#include <algorithm>
#include <charconv>

#include "base/check.h"
#include "tools/listing/graph_editor.h"

namespace taper::listing {
namespace {

using pt2::Json;

std::optional<int64_t> as_number(std::string_view key) {
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(key.begin(), key.end(), number);
  return error == std::errc() && stop == key.end() ? std::optional(number) : std::nullopt;
}

std::map<int64_t, Json> by_instruction(Json methods, const std::string& method) {
  std::map<int64_t, Json> entries;
  simdjson::dom::object stored;
  if (methods[method].get(stored) != simdjson::SUCCESS) return entries;
  for (const auto [key, value] : stored) {
    require(as_number(key).value_or(-1) >= 0, "it is damaged: '{}' is no instruction", key);
    entries.emplace(*as_number(key), value);
  }
  return entries;
}

/// The calls that have the handle, or any of a list of them.
std::vector<Index> calls_of(const ExportedGraph& listed, Json handles) {
  std::vector<Index> calls;
  if (handles.is_array()) {
    for (const Json handle : simdjson::dom::array(handles))
      std::ranges::copy(calls_of(listed, handle), std::back_inserter(calls));
  } else if (handles.is_int64() && listed.by_debug_handle.contains(handles)) {
    calls = listed.by_debug_handle.at(handles);
  }
  return calls;
}

class InstructionPlacer {
 public:
  explicit InstructionPlacer(ExportedGraph& listed)
      : listed_(listed), sites_(listed.graph.sites), graph_(listed.graph) {
    for (Index node = 0; node < graph_.size(); ++node) {
      keys_.push_back((2 * node) + 1);
      if (graph_[node].kind == Node::Delegate) lowered_.push_back(node);
    }
  }

  void place(const std::map<int64_t, Json>& handles, const std::map<int64_t, Json>& delegates) {
    std::map<std::vector<Index>, Dims> kernels;
    for (const auto& [instruction, handle] : handles) {
      if (!handle.is_array() && !delegates.contains(instruction))
        kernels[calls_of(listed_, handle)].push_back(instruction);
    }
    for (const auto& [calls, instructions] : kernels) {
      for (size_t k = 0; k < instructions.size() && !calls.empty(); ++k) {
        sites_[{instructions[k]}] = calls;
        if (calls.size() == instructions.size()) graph_[calls[k]].instruction = instructions[k];
      }
    }
    for (const auto& [instruction, handle] : handles) {
      const auto known = delegates.find(instruction);
      if (known == delegates.end() && !handle.is_array()) continue;
      const Index delegate = add_delegate(instruction, calls_of(listed_, handle));
      if (known != delegates.end()) describe(delegate, known->second);
    }
    graph_.sort(keys_);
  }

 private:
  Index add_delegate(int64_t instruction, std::vector<Index> calls) {
    // A graph that was recorded after lowering has the delegate in place of its calls.
    if (next_lowered_ < lowered_.size()) {
      const Index node = lowered_[next_lowered_++];
      graph_[node].instruction = instruction;
      sites_[{instruction}] = {node};
      return node;
    }
    std::erase_if(calls, [&](Index call) { return graph_[call].instruction >= 0; });
    const Index first = calls.empty() ? first_output() : std::ranges::min(calls);
    const Index parent = calls.empty() ? -1 : graph_[first].parent;
    const Index added = graph_.add_instruction({.kind = Node::Delegate,
                                                .name = fmt::format("delegate_{}", instruction),
                                                .op = "delegate",
                                                .parent = parent,
                                                .instruction = instruction});
    keys_.push_back(2 * first);
    for (const Index call : calls) {
      if (graph_[call].parent != parent) continue;
      graph_[call].parent = added;
      graph_[call].instruction = instruction;
    }
    return added;
  }

  Index first_output() const {
    const std::vector<Node>& nodes = listed_.graph.nodes;
    return std::ranges::find(nodes, Node::Output, &Node::kind) - nodes.begin();
  }

  void describe(Index delegate, Json description) {
    graph_[delegate].op = pt2::text_of(description["name"]);
    simdjson::dom::object events;
    if (description["delegate_map"].get(events) != simdjson::SUCCESS) return;
    for (const auto [event, handles] : events) {
      std::vector<Index> calls = calls_of(listed_, handles);
      std::erase_if(calls, [&](Index call) { return graph_[call].parent != delegate; });
      if (calls.empty()) continue;
      for (const Index call : calls) graph_[call].debug_handle = as_number(event).value_or(-1);
      sites_[{graph_[delegate].instruction, std::string(event)}] = std::move(calls);
    }
  }

  const ExportedGraph& listed_;
  std::map<Site, std::vector<Index>>& sites_;
  GraphEditor graph_;
  /// For each node. They put a delegate just before its first call.
  std::vector<int64_t> keys_;
  std::vector<Index> lowered_;
  size_t next_lowered_ = 0;
};

}  // namespace

void place_instructions(ExportedGraph& listed, Json handles, Json delegates) {
  InstructionPlacer(listed).place(by_instruction(handles, listed.graph.name),
                                  by_instruction(delegates, listed.graph.name));
}

}  // namespace taper::listing
