#include "tools/inspect/comparison/notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/inspect/comparison/pairing.h"

namespace taper::comparison {
namespace {

constexpr Both<std::string_view> kDumpFlags = {"`--baseline-etdump`", "`--etdump`"};

bool has_errors(const Side& side) {
  return std::ranges::any_of(side.graph.measurements,
                             [](const auto& measured) { return measured.error.has_value(); });
}

bool is_quantized(const Side& side) { return side.graph.graph.quantization.has_value(); }

bool ran_once(const Side& side) {
  return !side.graph.are_runs_cold &&
         std::ranges::count(side.graph.runs, false, &inspect::Run::continues_pass) == 1;
}

bool has_opaque_delegate(const Side& side) {
  for (Index node = 0; node < side.size(); ++node) {
    if (side[node].kind == listing::Node::Delegate && side.computes(node)) return true;
  }
  return false;
}

bool is_record_without_weights(const Side& side) {
  const listing::Graph& graph = side.graph.graph;
  return graph.is_record &&
         std::ranges::count(graph.nodes, listing::Node::Constant, &listing::Node::kind) == 0;
}

}  // namespace

std::vector<std::string> notes_on(const Method& method, const Both<Side>& sides) {
  std::vector<std::string> notes;
  // The sentence is given the sides that it is true of, and their flags.
  const auto note_if = [&](const auto& is_true, std::string_view sentence) {
    std::vector<std::string_view> names;
    std::vector<std::string_view> flags;
    for (const size_t side : kSides) {
      if (!is_true(sides[side])) continue;
      names.push_back(kSideNames[side]);
      flags.push_back(kDumpFlags[side]);
    }
    if (names.empty()) return;
    notes.push_back(fmt::format(fmt::runtime(sentence), names.size() > 1 ? "each side" : names[0],
                                fmt::format("{}", fmt::join(flags, " and "))));
  };
  if (method.layers.empty()) return notes;
  if (method.basis == Basis::Shapes) {
    notes.push_back(fmt::format(
        "Layers were matched by the order and shapes of their heavy operators, since {}. Each "
        "includes the light operators after it.",
        std::ranges::all_of(sides, has_names) ? "their names differ" : "a file lacks their names"));
  }
  note_if(is_record_without_weights,
          "The record of {0} lists no weights. For their sizes, give its program instead.");
  note_if(has_opaque_delegate, "A delegate of {0} does not open, so it counts as one layer.");
  for (const size_t side : kSides) {
    if (const auto& verdict = sides[side].graph.verdict; verdict && !verdict->is_right)
      notes.push_back(fmt::format("The check of {} failed. {}", kSideNames[side], verdict->text));
  }
  note_if([](const Side& side) { return side.graph.runs.empty(); },
          "For the times of {0}, give {1} a dump of `taper run --repeat 20 --etdump`.");
  note_if([](const Side& side) { return side.graph.are_runs_cold; },
          "The times of {0} are those of a check, whose calls are cold. Give {1} a dump of "
          "`taper run --repeat 20 --etdump` too.");
  note_if(ran_once,
          "Only one iteration of {0} was timed, so noise cannot be told from change. Give {1} a "
          "dump of `taper run --repeat 20 --etdump`.");
  // A baseline that is not quantized counts as exact.
  note_if(
      [&](const Side& side) {
        return !has_errors(side) && (is_quantized(side) || &side == &sides[kAfter]);
      },
      "For the errors of {0}, give {1} a dump of `taper check --against SOURCE.pt2 "
      "--etdump` too.");
  return notes;
}

}  // namespace taper::comparison
