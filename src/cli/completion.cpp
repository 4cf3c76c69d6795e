#include "cli/completion.h"

#include "taper/runtime.h"

namespace taper::cli {
namespace {

std::vector<std::string> values_of(const CLI::Option& option) {
  if (option.check_name("--backend")) return {"portable", "xnnpack", "vulkan", "openvino"};
  std::vector<std::string> values;
  if (option.check_name("--device")) {
    for (const DeviceInfo& device : devices()) values.push_back(device.name);
  }
  // CLI11 describes a choice as "TEXT:{int8,int4}".
  const std::string type = option.get_type_name();
  if (const size_t brace = type.find('{'); brace != std::string::npos && type.ends_with('}'))
    values = CLI::detail::split(type.substr(brace + 1, type.size() - brace - 2), ',');
  return values;
}

}  // namespace

std::vector<std::string> complete(const CLI::App& app, std::span<char* const> words) {
  if (words.empty()) return {};
  const CLI::App* command = &app;
  const CLI::Option* flag = nullptr;
  for (const std::string word : words.first(words.size() - 1)) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->check_name(word); });
    if (!named.empty()) command = named[0];
    flag = word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
  }

  const std::string_view start = words.back();
  std::vector<std::string> candidates;
  if (flag != nullptr && flag->get_expected_min() > 0) {
    candidates = values_of(*flag);
  } else if (start.starts_with('-')) {
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) candidates.push_back("--" + name);
    }
  } else {
    for (const CLI::App* each : command->get_subcommands({}))
      candidates.push_back(each->get_name());
  }
  std::erase_if(candidates, [&](const std::string& each) { return !each.starts_with(start); });
  return candidates;
}

}  // namespace taper::cli
