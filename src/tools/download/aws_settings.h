// AWS's settings, found as its own tools find them: in the environment, then in a profile.
#pragma once

#include <string>

namespace taper::download {

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string session_token;
};

struct AwsSettings {
  /// Empty if there are none. Only stored keys are read: no program is run, and no service asked.
  AwsKeys keys = {};
  std::string region = {};
  std::string endpoint = {};          ///< Empty for AWS itself.
  std::string addressing_style = {};  ///< "path", "virtual", or anything else for the usual.
  std::string ca_bundle = {};
  bool uses_fips = false;
  bool uses_dualstack = false;
};

AwsSettings read_aws_settings();

}  // namespace taper::download
