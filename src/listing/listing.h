// A program as it is stored, call by call, for people to look at. No operator is given a meaning,
// so programs that taper cannot run are listed too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/model.h"
#include "taper/runtime.h"

namespace taper::listing {

/// A position in `Graph::nodes`.
using Index = int64_t;

struct Field {
  std::string name;
  std::string text;
};

/// A tensor or a number that a node gives.
struct Result {
  /// Such as "float32[1, 3, 224, 224]" or "int". A dynamic size is its symbol, or "≤8" if the file
  /// does not say which sizes vary.
  std::string type;
  int64_t bytes = 0;  ///< At the largest sizes, or the example's where there is no bound.
  /// The elements of a constant, where they are at hand.
  std::optional<Tensor> data = {};
  // Of a tensor. The code is that of a `.pte`.
  std::optional<int64_t> dtype_code = {};
  Dims largest = {};
};

struct Edge {
  Index node;
  int64_t result = 0;

  bool operator==(const Edge&) const = default;
};

/// What an argument is, rather than how it reads.
struct Argument {
  struct DTypeCode {
    int64_t code;
  };

  /// A `Result` is a tensor that no node gives, such as an empty one. After a branch, the `Edge` is
  /// that of its last side.
  std::variant<std::monostate, bool, int64_t, double, std::string, DTypeCode, Edge, Result,
               std::vector<Argument>>
      value;
};

struct Node {
  enum Kind : uint8_t {
    Input,
    Constant,
    State,
    Call,
    /// Holds its calls, if its payload can be read or a record lists them.
    Delegate,
    /// A jump, move or free. Or a branch, loop or region, which holds its bodies.
    Control,
    /// Holds the nodes of one side of a branch, or of a loop's condition or body. Its `op` is its
    /// label, such as "if true".
    Body,
    Output,
  } kind;
  /// Unique in its graph, such as "x", "conv1.weight" or "convolution_3".
  std::string name;
  /// As the file spells it, such as "aten::add.out", or a delegate's backend. Empty for inputs,
  /// constants, states and outputs.
  std::string op = {};
  /// The values that it reads. An edge leads from the call that makes a value to the call that
  /// reads it, wherever they are nested. A node that holds others has no edges of its own.
  std::vector<Edge> operands = {};
  std::vector<Result> results = {};
  /// Every argument, such as {"stride", "[2, 2]"} or {"weight", "%conv1.weight"}.
  std::vector<Field> arguments = {};
  /// For a call in a `.pte`, what each of those is.
  std::vector<Argument> argument_values = {};
  /// Anything else that the file says about it.
  std::vector<Field> metadata = {};
  /// The calls in the user's model that it comes from. The first gives its source line and module.
  Origins origins = {};
  Index parent = -1;               ///< The node that holds it, which comes before it.
  std::vector<Index> writes = {};  ///< The states that it gives new values.

  // What an ETDump calls it, or -1. A call inside a delegate has the delegate's instruction.
  int64_t instruction = -1;
  int64_t debug_handle = -1;
};

/// Such as "constant".
std::string_view name_of(Node::Kind kind);

/// A tensor's place in a planned arena, from the node that writes it to the last that reads it.
struct Allocation {
  Edge value;
  Index last_use;
  int64_t offset;
  int64_t bytes;
};

struct Arena {
  std::string name;
  int64_t bytes;
  std::vector<Allocation> allocations;
};

/// What an event in an ETDump is about.
struct Site {
  int64_t instruction;
  /// Inside a delegate, the event's number or name.
  std::string call = {};

  /// `debug_handle` is -1 outside a delegate.
  static Site of(int64_t instruction, int64_t debug_handle) {
    return {instruction, debug_handle < 0 ? "" : std::to_string(debug_handle)};
  }

  auto operator<=>(const Site&) const = default;
};

/// A size that varies between calls, by the name that types give it.
struct Symbol {
  std::string name;
  int64_t min;
  std::optional<int64_t> max;
};

/// A method of a program, or a graph of a record.
struct Graph {
  std::string name;
  /// In order of execution, with operands first. Inputs lead, and outputs come last.
  std::vector<Node> nodes;
  /// Empty unless the file plans memory.
  std::vector<Arena> arenas = {};
  std::vector<Symbol> symbols = {};
  bool is_record = false;
  /// Of the program's file, so that no two builds have the same. It is 0 for a record that does not
  /// say which program it was written with.
  uint64_t program_hash = 0;
  /// The node at each site, or the nodes that the file does not tell apart, the likeliest first.
  std::map<Site, std::vector<Index>> sites = {};
  std::optional<Quantization> quantization = {};
};

/// A part of the file. Its own parts, if it has any, add up to it.
struct Share {
  std::string name;
  int64_t bytes;
  std::vector<Share> parts = {};
};

struct Listing {
  std::string format;  ///< Such as "ExecuTorch program".
  std::vector<Graph> graphs;
  Share file;  ///< Named after the file.
};

/// As `Graph::program_hash`.
uint64_t hash_of_program(const Bytes& file);

/// Lists a `.pte`, a `.bpte` or a `.pt2`. `weights` are `.ptd` files, and need not be complete.
/// Weights are not read, and so not verified.
Listing list_program(const std::filesystem::path& path,
                     const std::vector<std::filesystem::path>& weights = {},
                     Checksums checksums = Checksums::Verify);
Listing list_record(const std::filesystem::path& path);

}  // namespace taper::listing
