#include "tools/bench/suite/suite_file.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/check.h"
#include "base/memory.h"
#include "tools/bench/suite/toml_table.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 10'000;

enum Kind : uint8_t { Models, Compiles, Runs, Devices };
constexpr std::array kTimingKeys = {"repetitions", "warm_up", "seconds", "timeout"};
constexpr std::array kKindKeys = {"models", "compile", "run", "devices"};

/// One table of the file, and which parts of the other kinds it goes with.
struct Section {
  std::string name;
  TomlTable table;
  Words labels = {};
  /// Names or tags. An empty list takes all.
  std::array<Words, kKindKeys.size()> with = {};

  bool is_called(const std::string& word) const { return std::ranges::count(labels, word) > 0; }
  bool takes(Kind kind, const Section& other) const {
    return with.at(kind).empty() ||
           std::ranges::any_of(with.at(kind),
                               [&](const std::string& word) { return other.is_called(word); });
  }
};

class SuiteReader {
 public:
  SuiteReader(const fs::path& path, const toml::table& file)
      : folder_(path.parent_path()), root_(file, "") {}

  Suite read() {
    Words keys(kKindKeys.begin(), kKindKeys.end());
    keys.insert(keys.end(), kTimingKeys.begin(), kTimingKeys.end());
    root_.allow_only(keys);
    models_ = read_parts(Models, "", &SuiteReader::read_model);
    compiles_ = read_parts(Compiles, "portable", &SuiteReader::read_compile);
    runs_ = read_parts(Runs, "default", &SuiteReader::read_run);
    devices_ = read_parts(Devices, "cpu", &SuiteReader::read_device);
    for (std::vector<Section>& sections : sections_) {
      for (Section& section : sections) read_with(section);
    }
    std::vector<size_t> chosen;
    cross(chosen);
    require_all_used();
    return {read_timing(), std::move(entries_)};
  }

 private:
  Timing read_timing() const {
    const Timing usual;
    return {root_.integer("repetitions", 1, kMostRepetitions).value_or(usual.repetitions),
            root_.number("warm_up", 0, kMostSeconds).value_or(usual.warm_up),
            root_.number("seconds", 0, kMostSeconds).value_or(usual.seconds),
            root_.number("timeout", 0.001, kMostSeconds).value_or(usual.timeout)};
  }

  /// A kind with no tables has one empty one, called `usual_name`.
  template <typename P>
  std::vector<P> read_parts(Kind kind, const std::string& usual_name,
                            void (SuiteReader::*read_rest)(const TomlTable&, P&) const) {
    std::vector<Section>& sections = sections_.at(kind);
    const std::optional<TomlTable> all = root_.table(kKindKeys.at(kind));
    for (const std::string& name : all ? all->keys() : Words()) {
      if (name.empty() || text::printable(name) != name)
        all->fail_at(name, "a name must be one line of text");
      sections.push_back({name, all->table(name).value()});
    }
    if (sections.empty() && usual_name.empty()) {
      root_.fail_at("models", "the suite has no model",
                    "add a table such as [models.NAME], with source = \"model.pt2\"");
    }
    if (sections.empty()) sections.push_back({usual_name, TomlTable(empty_, "")});

    std::vector<P> parts;
    std::set<std::string> ids;
    for (Section& section : sections) {
      P& part = parts.emplace_back();
      part.name = section.name;
      (this->*read_rest)(section.table, part);
      part.id = section.table.text("id").value_or(part.name);
      part.tags = section.table.texts("tags");
      section.labels = part.labels();
      part.tolerance = section.table.number("tolerance", 0, 1);
      if (!ids.insert(part.id).second)
        section.table.fail_at("id", fmt::format("the id '{}' is used twice", part.id));
    }
    return parts;
  }

  static void allow(const TomlTable& table, Words keys) {
    keys.insert(keys.end(), {"tags", "with", "tolerance", "id"});
    for (const char* key : kTimingKeys) {
      if (table.has(key))
        table.fail_at(key, fmt::format("unknown key '{}'", key),
                      "it belongs at the top, before any table");
    }
    table.allow_only(keys);
  }

  /// The result starts with `./` or `/`, so that it is neither a flag nor looked up in `PATH`.
  std::string from_suite(const std::string& path) const {
    std::string joined = folder_ / (path.starts_with("./") ? path.substr(2) : path);
    return names_a_path(joined) ? joined : "./" + joined;
  }

  /// A word that starts with `./` or `../` is a path from the suite's folder, as is such a value
  /// after its first `=`.
  Words read_words(const TomlTable& table, std::string_view key) const {
    Words words = table.texts(key);
    if (table.has(key) && !table.is_list(key) && words[0].find(' ') != std::string::npos) {
      table.fail_at(key, fmt::format("'{}' is one word, with a space in it", key),
                    R"(write a list of words, such as ["python", "./run.py"])");
    }
    for (std::string& word : words) {
      const size_t start =
          names_a_path(word) ? 0 : word.find('=') + 1;  // With no `=`, that is 0 too.
      if (names_a_path(word.substr(start)))
        word = word.substr(0, start) + from_suite(word.substr(start));
    }
    return words;
  }

  Words read_command(const TomlTable& table, std::string_view key) const {
    Words words = read_words(table, key);
    if (table.has(key) && (words.empty() || words[0].empty()))
      table.fail_at(key, fmt::format("'{}' names no program", key));
    return words;
  }

  /// For a key that the table's name stands in for. A valid word that ends in a colon takes any
  /// ending.
  static void require_among(const TomlTable& table, std::string_view key, const std::string& word,
                            const Words& valid) {
    const auto matches = [&](const std::string& other) {
      return other.ends_with(':') ? word.starts_with(other) : word == other;
    };
    if (std::ranges::any_of(valid, matches)) return;
    const std::string reason =
        table.has(key) ? "" : fmt::format("a table with no '{}' is named after one; ", key);
    table.fail_at(key, fmt::format("unknown {} '{}'", key, word),
                  reason + text::suggestion(word, valid));
  }

  void read_model(const TomlTable& table, ModelPart& model) const {
    allow(table, {"source", "weights", "inputs", "expect", "method", "import"});
    if (!table.has("source")) table.fail_at("source", "'source' is missing");
    model.import = read_command(table, "import");
    const auto located = [&](Words files) {
      for (std::string& file : files) file = model.import.empty() ? from_suite(file) : file;
      return files;
    };
    model.source = located({table.text("source").value()})[0];
    model.weights = located(table.texts("weights"));
    model.inputs = located(table.texts("inputs"));
    model.expected = located(table.texts("expect"));
    model.method = table.text("method").value_or("");
  }

  void read_compile(const TomlTable& table, CompilePart& compile) const {
    allow(table, {"backend", "specs", "flags", "command", "output"});
    compile.command = read_command(table, "command");
    compile.output = table.text("output").value_or("module.pte");
    if (compile.output.find('/') != std::string::npos || compile.output.starts_with('.'))
      table.fail_at("output", "'output' must be a plain file name, such as \"model.onnx\"");
    if (!compile.command.empty() && table.has("backend"))
      table.fail_at("backend", "'backend' is for taper's own compiler, and there is a 'command'");
    if (compile.command.empty()) {
      const Words backends = {"portable", "xnnpack", "vulkan", "openvino",
                              std::string(CompilePart::kNoBackend)};
      compile.backend = table.text("backend").value_or(compile.name);
      require_among(table, "backend", compile.backend, backends);
      compile.flags = {"--backend", compile.backend};
    }
    for (const char* key : {"specs", "flags", "output"}) {
      if (compile.backend == CompilePart::kNoBackend && table.has(key))
        table.fail_at(key, fmt::format("'{}' has no use where nothing is compiled", key));
    }
    const std::optional<TomlTable> specs = table.table("specs");
    for (const std::string& key : specs ? specs->keys() : Words())
      append(compile.flags, {"--spec", key + "=" + specs->scalar(key)});
    append(compile.flags, read_words(table, "flags"));
  }

  void read_run(const TomlTable& table, RunPart& run) const {
    allow(table, {"threads", "precision", "flags", "command"});
    run.command = read_command(table, "command");
    if (const auto threads = table.integer("threads", 1, 1024))
      append(run.flags, {"--threads", std::to_string(*threads)});
    if (const auto precision = table.choice("precision", {"fp32", "fp16"})) {
      append(run.flags, {"--precision", *precision});
      run.is_half_precision = *precision == "fp16";
    }
    append(run.flags, read_words(table, "flags"));
  }

  void read_device(const TomlTable& table, DevicePart& device) const {
    allow(table, {"device", "shards", "architecture"});
    device.device = table.text("device").value_or(device.name);
    require_among(table, "device", device.device,
                  {"cpu", "vulkan", "openvino", "reference", "vulkan:", "openvino:"});
    utsname system{};
    uname(&system);
    device.architecture = table.text("architecture").value_or(system.machine);
    device.shards = table.integer("shards", 1, kMostShards).value_or(1);
  }

  void read_with(Section& section) const {
    const std::optional<TomlTable> with = section.table.table("with");
    if (!with) return;
    with->allow_only({kKindKeys.begin(), kKindKeys.end()});
    for (size_t kind = 0; kind < kKindKeys.size(); ++kind) {
      const char* key = kKindKeys.at(kind);
      section.with.at(kind) = with->texts(key);
      if (with->has(key) && section.with.at(kind).empty())
        with->fail_at(key, fmt::format("'{}' is empty", key));
      for (const std::string& word : section.with.at(kind)) {
        const auto is_meant = [&](const Section& other) { return other.is_called(word); };
        if (std::ranges::any_of(sections_.at(kind), is_meant)) continue;
        Words known;
        for (const Section& other : sections_.at(kind)) append(known, other.labels);
        with->fail_at(key, fmt::format("nothing in [{}] has the name or tag '{}'", key, word),
                      text::suggestion(word, known));
      }
    }
  }

  /// Whether a part of the next kind goes with those that are chosen.
  bool fits(const std::vector<size_t>& chosen, size_t index) const {
    const auto kind = static_cast<Kind>(chosen.size());
    const Section& next = sections_.at(kind)[index];
    for (size_t earlier = 0; earlier < chosen.size(); ++earlier) {
      const Section& other = sections_.at(earlier)[chosen[earlier]];
      if (!other.takes(kind, next) || !next.takes(static_cast<Kind>(earlier), other)) return false;
    }
    if (kind != Runs || !runs_[index].command.empty()) return true;
    const CompilePart& compile = compiles_[chosen[Compiles]];
    return compile.command.empty() || compile.output.ends_with(".pte");
  }

  void cross(std::vector<size_t>& chosen) {
    if (chosen.size() == kKindKeys.size()) return add_entry(chosen);
    for (size_t index = 0; index < sections_.at(chosen.size()).size(); ++index) {
      if (!fits(chosen, index)) continue;
      chosen.push_back(index);
      cross(chosen);
      chosen.pop_back();
    }
  }

  void add_entry(const std::vector<size_t>& chosen) {
    if (entries_.size() == kMostEntries)
      root_.fail_at("", fmt::format("the suite has over {} entries", kMostEntries), "split it");
    const Entry entry{{models_[chosen[Models]], compiles_[chosen[Compiles]]},
                      runs_[chosen[Runs]],
                      devices_[chosen[Devices]]};
    if (!entry.run.command.empty() && entry.module.model.inputs.empty() &&
        entry.module.model.expected.empty()) {
      sections_[Models][chosen[Models]].table.fail_at(
          "inputs", "'inputs' is missing",
          fmt::format(
              "the command of [run.{}] must be given the inputs that its answer is checked on",
              entry.run.name));
    }
    for (size_t kind = 0; kind < chosen.size(); ++kind)
      used_.insert(&sections_.at(kind)[chosen[kind]]);
    entries_.push_back(entry);
  }

  void require_all_used() const {
    for (const std::vector<Section>& sections : sections_) {
      for (const Section& section : sections) {
        if (used_.contains(&section)) continue;
        section.table.fail_at("with", fmt::format("no entry has '{}'", section.name),
                              "the 'with' keys must allow it, and a run with no 'command' takes "
                              "only a .pte");
      }
    }
  }

  fs::path folder_;
  TomlTable root_;
  toml::table empty_;
  std::array<std::vector<Section>, kKindKeys.size()> sections_;
  std::vector<ModelPart> models_;
  std::vector<CompilePart> compiles_;
  std::vector<RunPart> runs_;
  std::vector<DevicePart> devices_;
  std::vector<Entry> entries_;
  std::set<const Section*> used_;
};

}  // namespace

Suite read_suite(const fs::path& path) {
  const Bytes file = Bytes::map_file(path);
  try {
    return SuiteReader(path, toml::parse(file.text(), path.native())).read();
  } catch (const toml::parse_error& error) {
    invalid("{}:{}: it is not valid TOML in UTF-8: {}", path.native(), error.source().begin.line,
            text::printable(error.description()));
  }
}

}  // namespace taper::bench
