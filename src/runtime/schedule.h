#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.h"

namespace taper {

/// A graph of fixed sizes, shared out among engines. Each node goes to the first that takes it.
class Schedule : public Executable {
 public:
  /// `carried` is as for `Engine::prepare`.
  Schedule(const Graph& graph, int64_t carried, std::span<const std::unique_ptr<Engine>> engines);

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override;

  /// By engine name.
  const std::map<std::string, int64_t>& node_counts() const { return node_counts_; }

 private:
  struct Stage {
    std::unique_ptr<Executable> executable;
    /// The first engine, if that is not this stage's and so may hold its inputs.
    Engine* fetch_from;
    std::vector<NodeId> inputs;
    std::vector<const void*> input_data;
    std::vector<void*> output_data;
    /// Its last outputs are these of the graph's, by index.
    Dims delivered;
  };

  std::vector<NodeId> inputs_;
  std::vector<Stage> stages_;
  /// Where each value that crosses between stages is, by node.
  std::vector<const void*> addresses_;
  std::shared_ptr<std::byte> arena_;
  std::map<std::string, int64_t> node_counts_;
};

}  // namespace taper
