#include "listing/export/record_sites.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/check.h"
#include "formats/vulkan.h"
#include "formats/xnnpack.h"
#include "listing/common_origin.h"
#include "listing/graph_editor.h"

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

using Handles = std::set<int64_t>;

/// Of one handle, or of a list of them.
Handles handles_in(Json stored) {
  if (stored.is_int64()) return {int64_t(stored)};
  Handles handles;
  if (!stored.is_array()) return handles;
  for (const Json item : simdjson::dom::array(stored)) handles.merge(handles_in(item));
  return handles;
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
    std::map<int64_t, Dims> kernels;
    for (const auto& [instruction, stored] : handles) {
      for (const int64_t handle : handles_in(stored)) {
        ++claims_[handle];
        if (!stored.is_array() && !delegates.contains(instruction))
          kernels[handle].push_back(instruction);
      }
    }
    for (const auto& [handle, instructions] : kernels) place_kernels(handle, instructions);
    for (const auto& [instruction, stored] : handles) {
      const auto known = delegates.find(instruction);
      if (known == delegates.end() && !stored.is_array()) continue;
      const Index delegate = add_delegate(instruction, handles_in(stored));
      if (known != delegates.end()) describe(delegate, handles_in(stored), known->second);
    }
    graph_.sort(keys_);
  }

 private:
  std::vector<Index> calls_of(const Handles& handles) const {
    std::vector<Index> calls;
    for (const int64_t handle : handles) {
      if (const auto found = listed_.by_debug_handle.find(handle);
          found != listed_.by_debug_handle.end())
        calls.insert(calls.end(), found->second.begin(), found->second.end());
    }
    return calls;
  }

  void place_kernels(int64_t handle, const Dims& instructions) {
    const std::vector<Index> calls = calls_of({handle});
    const bool is_paired = calls.size() == instructions.size() && calls.size() == claims_[handle];
    for (size_t k = 0; k < instructions.size() && !calls.empty(); ++k) {
      sites_[{instructions[k]}] = {calls[is_paired ? k : 0]};
      if (is_paired) graph_[calls[k]].instruction = instructions[k];
    }
  }

  Index add_delegate(int64_t instruction, const Handles& handles) {
    // A graph that was recorded after lowering has the delegate in place of its calls.
    if (next_lowered_ < lowered_.size()) {
      const Index node = lowered_[next_lowered_++];
      graph_[node].instruction = instruction;
      sites_[{instruction}] = {node};
      return node;
    }
    // The record does not say which of the calls that share a handle went to which instruction.
    Handles own = handles;
    std::erase_if(own, [&](int64_t handle) { return claims_[handle] > 1; });
    const std::vector<Index> candidates = calls_of(handles);
    const std::vector<Index> calls = calls_of(own);
    const Index first =
        candidates.empty() ? first_output() : std::ranges::min(calls.empty() ? candidates : calls);
    const Index parent = candidates.empty() ? -1 : graph_[first].parent;
    Node node{.kind = Node::Delegate,
              .name = fmt::format("delegate_{}", instruction),
              .op = "delegate",
              .origins = common_origin(listed_.graph, candidates),
              .parent = parent,
              .instruction = instruction};
    for (const int64_t handle : handles) {
      if (own.contains(handle)) continue;
      node.metadata.push_back({fmt::format("debug_handle {}", handle),
                               "it also runs some of the calls that have this"});
    }
    const Index added = graph_.add_instruction(std::move(node));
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

  void describe(Index delegate, const Handles& delegated, Json description) {
    graph_[delegate].op = pt2::text_of(description["name"]);
    simdjson::dom::object events;
    if (description["delegate_map"].get(events) != simdjson::SUCCESS) return;
    // ExecuTorch's Vulkan backend numbers its nodes afresh, and so its map leads to the wrong
    // calls.
    Handles mapped;
    for (const auto [event, handles] : events) mapped.merge(handles_in(handles));
    if (graph_[delegate].op == vk::kBackend && mapped != delegated) return;
    for (const auto [event, handles] : events) place_event(delegate, event, handles_in(handles));
    // Its XNNPACK backend writes no map, but gives the nodes of a payload the handles of their
    // calls.
    if (graph_[delegate].op != xnn::kBackend || events.size() > 0) return;
    for (const int64_t handle : delegated) place_event(delegate, std::to_string(handle), {handle});
  }

  void place_event(Index delegate, std::string_view event, const Handles& handles) {
    std::vector<Index> calls = calls_of(handles);
    std::erase_if(calls, [&](Index call) { return graph_[call].parent != delegate; });
    if (calls.empty()) return;
    for (const Index call : calls) graph_[call].debug_handle = as_number(event).value_or(-1);
    sites_[{graph_[delegate].instruction, std::string(event)}] = std::move(calls);
  }

  const ExportedGraph& listed_;
  std::map<Site, std::vector<Index>>& sites_;
  GraphEditor graph_;
  /// For each node. They put a delegate just before its first call.
  std::vector<int64_t> keys_;
  std::map<int64_t, size_t> claims_;  ///< How many instructions name each handle.
  std::vector<Index> lowered_;
  size_t next_lowered_ = 0;
};

}  // namespace

void place_instructions(ExportedGraph& listed, Json handles, Json delegates) {
  InstructionPlacer(listed).place(by_instruction(handles, listed.graph.name),
                                  by_instruction(delegates, listed.graph.name));
}

}  // namespace taper::listing
