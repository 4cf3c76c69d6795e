#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/model.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {

/// Gives parameters, buffers and constants their memory, as constants or as state.
///
/// Stored tensors whose ranges of one storage overlap are a family. A family has one state, of
/// which its members are views, so that each sees the others' writes.
class HeldTensors {
 public:
  /// Buffers become state, and so does all of each family in `mutated`. Whether a buffer is a
  /// constant after all depends on the other methods of the program.
  HeldTensors(const StoredTensors& tensors, const std::set<std::string>& mutated, Builder& builder,
              MemoryModel& memory, Operators& operators);

  /// Takes a qualified name. A new state is the graph's next input.
  Alias hold(const std::string& name, bool is_buffer);
  /// One that `hold` was given.
  const Alias& find(std::string_view name) const;
  const std::vector<Alias>& states() const { return states_; }

  // These follow the reading of the nodes.
  /// Fills in the states and the names of the constants.
  void describe(Interface& interface) const;
  /// The families that the graph wrote, and of which it uses a member as a constant.
  std::set<std::string> mistaken_for_constants() const;

 private:
  using Stored = StoredTensors::value_type;

  /// The memory of one view that is a constant, or of a family's state.
  struct Held {
    Alias alias;
    std::string name;
    Tensor value;
    bool is_state;
  };

  struct Family {
    std::vector<const Stored*> members;
    std::vector<size_t> held = {};  ///< Positions in `held_`.
  };

  void find_families();
  /// The same memory again for a tied weight.
  Alias hold_whole(Family& family, const std::string& name, const StoredTensor& stored,
                   bool is_state);
  Alias hold_view(Family& family, const StoredTensor& stored);

  const StoredTensors& tensors_;
  const std::set<std::string>& mutated_;
  Builder& builder_;
  MemoryModel& memory_;
  Operators& operators_;
  /// By the name of the first member, which `family_names_` has for each tensor.
  std::map<std::string_view, Family> families_;
  std::map<std::string_view, std::string_view> family_names_;
  std::vector<Held> held_;
  std::map<std::string, size_t> held_by_view_;
  std::map<std::string, Alias, std::less<>> by_name_;
  std::vector<Alias> states_;
};

}  // namespace taper::pt2
