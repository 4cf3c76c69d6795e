#include "tools/inspect/debugger/debugger.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "tools/inspect/debugger/catalog.h"
#include "tools/inspect/debugger/console.h"
#include "tools/inspect/debugger/layout.h"
#include "tools/inspect/debugger/matching.h"
#include "tools/inspect/debugger/screens.h"
#include "tools/inspect/debugger/tables.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

using Kind = listing::Node::Kind;

// The rows of each table in the overview.
constexpr size_t kRowsOnAScreen = 5;
constexpr size_t kRowsInAPipe = 25;

constexpr std::array kAllSubjects{Subject::Node, Subject::Type, Subject::Module, Subject::Graph};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  fail<Args...>(ErrorKind::InvalidArgument, format, args...);
}

/// A line's first word, and the rest. Names may have spaces in them, so nothing is quoted.
std::pair<std::string_view, std::string_view> split_line(std::string_view line) {
  const size_t end = std::min(line.find_first_of(" \t"), line.size());
  return {line.substr(0, end), text::trim(line.substr(end))};
}

class Debugger;

struct Command {
  std::string_view name;
  std::string_view alias;
  std::string_view argument;  ///< As help shows it. It is optional if it is in brackets.
  std::string_view summary;
  void (*obey)(Debugger& debugger, std::string_view argument);
  /// What the argument names. The command selects that before it is obeyed.
  std::vector<Subject> subjects = {};
};

const std::vector<Command>& commands();

/// By name or alias, in either case.
const Command* find_command(std::string_view word) {
  const std::string name = text::lowered(word);
  const auto found = std::ranges::find_if(commands(), [&](const Command& command) {
    return name == command.name || name == command.alias;
  });
  return found == commands().end() || name.empty() ? nullptr : &*found;
}

std::vector<std::string> command_names(std::string_view start = "") {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name.starts_with(start)) names.emplace_back(command.name);
  }
  return names;
}

std::string usage_of(const Command& command) {
  return std::string(text::trim(fmt::format("{} {}", command.name, command.argument)));
}

class Debugger {
 public:
  Debugger(const Inspection& inspection, bool verbose)
      : inspection_(inspection),
        verbose_(verbose),
        console_([this](std::string_view line) { return complete(line); }) {
    // Start where the times are.
    const auto& graphs = inspection.graphs;
    const auto interest = [](const InspectedGraph& graph) {
      return std::pair(graph.verdict && !graph.verdict->is_right, !graph.runs.empty());
    };
    const Index first = std::ranges::max_element(graphs, {}, interest) - graphs.begin();
    trail_.push_back({first, Subject::Graph, first});
  }

  void run() {
    show_overview();
    if (console_.is_interactive())
      console_.print('\n' + paragraph("`help` lists the commands. Tab completes.", view().width()));
    while (!is_done_) {
      const std::optional<std::string> line = console_.read(prompt());
      if (!line) return;
      try {
        obey(*line);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::InvalidArgument) throw;
        console_.complain(error.message());
      }
    }
  }

  void show_overview() {
    console_.print(
        overview(inspection_, view(), console_.is_interactive() ? kRowsOnAScreen : kRowsInAPipe));
  }

  void list_values(Kind kind) {
    list(value_table(view(), nodes_of(view(), kind)), fmt::format("{}s", name_of(kind)));
  }

  void list_operators() { list(node_table(view(), operators_of(view())), "operators"); }

  void list_slowest() {
    if (!view().is_timed()) refuse("this graph has no times; --etdump attaches them");
    list(node_table(view(), slowest_first(view(), operators_of(view()))), "operators");
  }

  void list_types() { list(type_table(view(), all_of(graph().by_type)), "operators"); }
  void list_modules() { list(module_table(view(), all_of(graph().by_module)), "modules"); }
  void list_graphs() { list(graph_table(inspection_, view()), "graphs"); }
  void list_producers() { list(node_table(view(), producers_of(view(), members())), "producers"); }
  void list_consumers() { list(node_table(view(), consumers_of(view(), members())), "consumers"); }

  void find(std::string_view part) {
    list(search_results(view(), part), fmt::format("matches for `{}`", part));
  }

  void show_selection() {
    const auto [_, subject, index] = trail_.back();
    switch (subject) {
      case Subject::Node: return console_.print_paged(node_details(view(), index));
      case Subject::Type: return console_.print_paged(type_details(view(), graph().by_type[index]));
      case Subject::Module:
        return console_.print_paged(module_details(view(), graph().by_module[index]));
      case Subject::Graph: return show_overview();
    }
  }

  void go_back() {
    if (trail_.size() == 1) refuse("there is nothing to go back to");
    trail_.pop_back();
    show_selection();
  }

  void show_more(std::string_view amount) {
    if (!amount.empty() && amount != "all") refuse("usage: more [all]");
    if (!console_.has_more()) refuse("there is no more");
    console_.print_more(amount == "all");
  }

  void set_verbose(std::string_view setting) {
    if (!setting.empty() && setting != "on" && setting != "off") refuse("usage: verbose [on|off]");
    verbose_ = setting.empty() ? !verbose_ : setting == "on";
    console_.print(paragraph(verbose_ ? "Verbose is on." : "Verbose is off.", view().width()));
  }

  void show_help(std::string_view topic) {
    const Command* const only = topic.empty() ? nullptr : &command_for(topic);
    std::vector<listing::Field> lines;
    for (const Command& command : commands()) {
      if (only == nullptr || only == &command)
        lines.push_back({usage_of(command), std::string(command.summary)});
    }
    console_.print_paged(field_list(lines, view().width()));
  }

  void quit() { is_done_ = true; }

 private:
  const InspectedGraph& graph() const { return inspection_.graphs[trail_.back().graph]; }
  /// The width is read each time, because a window can be resized.
  View view() const { return {graph(), text::output_width(), verbose_}; }
  Catalog catalog(std::span<const Subject> subjects) const {
    return {inspection_, trail_.back().graph, subjects};
  }

  std::string prompt() const {
    std::string place = text::printable(graph().graph.name);
    if (trail_.back().subject != Subject::Graph) place += '/' + name_of(inspection_, trail_.back());
    return text::shorten_start(place, text::output_width() / 2) + "> ";
  }

  /// The nodes that are selected.
  std::vector<Index> members() const {
    const auto [_, subject, index] = trail_.back();
    if (subject == Subject::Graph) refuse("select a node, a type or a module first");
    if (subject == Subject::Node) return with_contents(view(), index);
    return (subject == Subject::Type ? graph().by_type : graph().by_module)[index].nodes;
  }

  void list(std::string table, std::string_view things) {
    if (table.empty()) table = paragraph(fmt::format("There are no {}.", things), view().width());
    console_.print_paged(std::move(table));
  }

  void select(const Selection& selection) {
    if (selection != trail_.back()) trail_.push_back(selection);
  }

  /// Takes the start of a command too, if only one starts so.
  const Command& command_for(std::string_view word) const {
    if (const Command* command = find_command(word)) return *command;
    std::vector<std::string> meant = command_names(text::lowered(word));
    if (meant.size() == 1) return *find_command(meant.front());
    if (meant.empty()) meant = {nearest(word, command_names())};
    if (meant.front().empty()) meant = {nearest(word, catalog(kAllSubjects).names())};
    if (meant.front().empty()) refuse("there is no command `{}`; `help` lists them", word);
    refuse("there is no command `{}`; did you mean `{}`?", word,
           fmt::to_string(fmt::join(meant, "` or `")));
  }

  void obey(std::string_view line) {
    if (line.empty()) {
      if (console_.has_more()) console_.print_more(false);
      return;
    }
    const auto [word, argument] = split_line(line);
    if (find_command(word) == nullptr) {
      if (const std::optional<Selection> named = catalog(kAllSubjects).find(line)) {
        select(*named);
        return show_selection();
      }
    }
    const Command& command = command_for(word);
    const bool is_optional = command.argument.starts_with('[');
    if (!is_optional && argument.empty() != command.argument.empty())
      refuse("usage: {}", usage_of(command));
    if (!command.subjects.empty()) select(catalog(command.subjects).resolve(argument));
    command.obey(*this, argument);
  }

  text::Completions complete(std::string_view line) const {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const std::string_view word = split_line(line).first;
    std::vector<std::string> words;
    if (word.size() == line.size()) {
      words = command_names(word);
      if (words.size() == 1 && !find_command(words.front())->argument.empty()) words.front() += ' ';
      if (words.empty()) words = catalog(kAllSubjects).names();
    } else if (const Command* command = find_command(word)) {
      line.remove_prefix(std::min(line.find_first_not_of(' ', word.size()), line.size()));
      words = command->name == "help" ? command_names() : catalog(command->subjects).names();
    } else {
      words = catalog(kAllSubjects).names();
    }
    std::erase_if(words, [&](const std::string& name) { return !name.starts_with(line); });
    // A node and a module can share a name.
    std::ranges::sort(words);
    words.erase(std::ranges::unique(words).begin(), words.end());
    return {line.size(), std::move(words)};
  }

  const Inspection& inspection_;
  bool verbose_;
  bool is_done_ = false;
  std::vector<Selection> trail_;  ///< What `back` retraces. The last is selected.
  Console console_;
};

/// Calls a member with fixed arguments.
template <auto Member, auto... Arguments>
void call(Debugger& debugger, std::string_view /*argument*/) {
  (debugger.*Member)(Arguments...);
}

/// Calls a member with the rest of the line.
template <auto Member>
void pass(Debugger& debugger, std::string_view argument) {
  (debugger.*Member)(argument);
}

const std::vector<Command>& commands() {
  using D = Debugger;
  constexpr auto kShow = call<&D::show_selection>;
  // clang-format off
  static const std::vector<Command> all{
    {"overview", "", "", "The top of each table", call<&D::show_overview>},
    {"inputs", "", "", "The graph's inputs", call<&D::list_values, Kind::Input>},
    {"constants", "", "", "Its weights and other constants", call<&D::list_values, Kind::Constant>},
    {"states", "", "", "What it keeps between calls", call<&D::list_values, Kind::State>},
    {"operators", "ops", "", "Its operators, in order of execution", call<&D::list_operators>},
    {"slowest", "", "", "Its operators, slowest first", call<&D::list_slowest>},
    {"outputs", "", "", "Its outputs", call<&D::list_values, Kind::Output>},
    {"types", "", "", "Counts and times by operator type", call<&D::list_types>},
    {"modules", "", "", "Counts and times by module", call<&D::list_modules>},
    {"graphs", "methods", "", "The file's methods or graphs", call<&D::list_graphs>},
    {"find", "", "TEXT", "Search names, operators, modules, shapes and source", pass<&D::find>},
    {"node", "", "NAME", "Select a node, by name or number", kShow, {Subject::Node}},
    {"type", "", "NAME", "Select an operator type", kShow, {Subject::Type}},
    {"module", "", "NAME", "Select a module", kShow, {Subject::Module}},
    {"graph", "method", "NAME", "Switch to another method or graph", kShow, {Subject::Graph}},
    {"select", "", "NAME", "Select any of those. A whole name needs no command", kShow,
     {kAllSubjects.begin(), kAllSubjects.end()}},
    {"producers", "", "", "What the selection reads", call<&D::list_producers>},
    {"consumers", "", "", "What reads the selection", call<&D::list_consumers>},
    {"back", "", "", "Return to the previous selection", call<&D::go_back>},
    {"more", "", "[all]", "Go on with a long answer, as Enter does", pass<&D::show_more>},
    {"verbose", "", "[on|off]", "Show or hide arguments and metadata", pass<&D::set_verbose>},
    {"help", "?", "[COMMAND]", "List the commands", pass<&D::show_help>},
    {"quit", "exit", "", "End, as Ctrl-D does", call<&D::quit>},
  };
  // clang-format on
  return all;
}

}  // namespace

void run_debugger(const Inspection& inspection, bool verbose) {
  require(!inspection.graphs.empty(), "{} has no methods or graphs", inspection.file.name);
  Debugger(inspection, verbose).run();
}

}  // namespace taper::inspect
