#include "tools/inspect/debugger/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/check.h"
#include "tools/inspect/debugger/matching.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

constexpr size_t kSuggestions = 5;

/// A subject's name, which is also the command that selects one.
std::string_view word_for(Subject subject) {
  constexpr std::array<std::string_view, 4> kWords{"node", "type", "module", "graph"};
  return kWords[static_cast<size_t>(subject)];
}

Index count_of(const Inspection& inspection, const InspectedGraph& graph, Subject subject) {
  if (subject == Subject::Node) return std::ssize(graph.graph.nodes);
  if (subject == Subject::Graph) return std::ssize(inspection.graphs);
  return std::ssize(subject == Subject::Type ? graph.by_type : graph.by_module);
}

/// The number in "12" or "#12", or else -1.
Index number_in(std::string_view text) {
  if (text.starts_with('#')) text.remove_prefix(1);
  Index number = -1;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : -1;
}

}  // namespace

Catalog::Catalog(const Inspection& inspection, Index graph, std::span<const Subject> subjects) {
  for (const Subject subject : subjects) {
    if (!kinds_.empty()) kinds_ += subject == subjects.back() ? " or " : ", ";
    kinds_ += word_for(subject);
    for (Index k = 0; k < count_of(inspection, inspection.graphs[graph], subject); ++k) {
      selections_.push_back({subject == Subject::Graph ? k : graph, subject, k});
      names_.push_back(name_of(inspection, selections_.back()));
    }
  }
}

std::optional<Selection> Catalog::find(std::string_view name) const {
  const Index number = number_in(name);
  std::optional<Selection> named;
  std::optional<Selection> numbered;
  for (size_t k = 0; k < names_.size(); ++k) {
    const Selection& selection = selections_[k];
    if (selection.subject == Subject::Node && selection.index == number) numbered = selection;
    if (names_[k] != name) continue;
    if (named && named->subject != selection.subject) {
      fail(ErrorKind::InvalidArgument, "`{0}` names two things: type `{1} {0}` or `{2} {0}`", name,
           word_for(named->subject), word_for(selection.subject));
    }
    if (!named) named = selection;
  }
  return named ? named : numbered;
}

Selection Catalog::resolve(std::string_view part) const {
  if (const std::optional<Selection> found = find(part)) return *found;
  // A number that no node has must not pass for the end of some name.
  const bool is_number = number_in(part) >= 0;
  std::vector<size_t> matches;
  for (size_t k = 0; k < names_.size(); ++k) {
    if (contains(names_[k], part) && !(is_number && selections_[k].subject == Subject::Node))
      matches.push_back(k);
  }
  if (matches.size() == 1) return selections_[matches.front()];
  if (matches.empty()) {
    const std::string close = is_number ? "" : nearest(part, names_);
    fail(ErrorKind::InvalidArgument, "there is no {} `{}`{}", kinds_, part,
         close.empty() ? "" : fmt::format("; did you mean `{}`?", close));
  }
  std::vector<std::string_view> shown;
  for (size_t k = 0; k < std::min(matches.size(), kSuggestions); ++k)
    shown.push_back(names_[matches[k]]);
  fail(ErrorKind::InvalidArgument, "{} names contain `{}`: {}{}", matches.size(), part,
       fmt::to_string(fmt::join(shown, ", ")), shown.size() < matches.size() ? ", …" : "");
}

std::string name_of(const Inspection& inspection, const Selection& selection) {
  const InspectedGraph& graph = inspection.graphs[selection.graph];
  if (selection.subject == Subject::Graph) return text::printable(graph.graph.name);
  if (selection.subject == Subject::Node)
    return text::printable(graph.graph.nodes[selection.index].name);
  const auto& groups = selection.subject == Subject::Type ? graph.by_type : graph.by_module;
  return text::printable(groups[selection.index].name);
}

}  // namespace taper::inspect
