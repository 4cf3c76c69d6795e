// What `run` and `check` make of the flags that they share.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/calls.h"
#include "cli/commands.h"
#include "listing/listing.h"
#include "tools/checker/check.h"

namespace taper::cli {

Program load_program(const ModelFlags& flags);

/// With nothing left to a default, except the method.
SessionOptions session_options(const ModelFlags& flags, const Program& program);

/// Every file that the flags name.
std::vector<std::string> files_read(const ModelFlags& flags);

/// The methods as they are stored, whose instructions key an ETDump, by name.
using ListedMethods = std::map<std::string, listing::Graph>;
ListedMethods list_methods(const std::filesystem::path& model);
listing::Graph list_method(const std::filesystem::path& model, const std::string& method);

struct ChosenCalls {
  enum Kind : uint8_t { Given, TestCases, None, Examples, Random } kind;
  std::vector<Call> calls;
};

/// From `-i`, else the model's test cases, else the examples of a `.pt2`, else random.
ChosenCalls choose_calls(const ModelFlags& flags, const MethodInfo& method,
                         const std::string& source);

checker::Trial trial_of(ChosenCalls chosen);

/// Throws if a check could not fail.
void require_oracle(const std::string& device, const checker::Options& options,
                    const checker::Trial& trial);

}  // namespace taper::cli
