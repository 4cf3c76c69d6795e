#include "tools/download/aws_settings.h"

#include "base/check.h"
#include "tools/download/ini.h"
#include "tools/download/settings.h"

namespace taper::download {
namespace {

AwsKeys keys_in(Section section) {
  const std::string& token = section["aws_session_token"];
  return {section["aws_access_key_id"], section["aws_secret_access_key"],
          token.empty() ? section["aws_security_token"] : token};
}

/// The key's ID, its secret and the session token all come from one place.
AwsKeys choose_keys(const Section& credentials, const Section& config) {
  AwsKeys keys = {environment({"AWS_ACCESS_KEY_ID"}), environment({"AWS_SECRET_ACCESS_KEY"}),
                  environment({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"})};
  // Beside a role, stored keys serve only to assume it.
  if (!credentials.contains("role_arn") && !config.contains("role_arn")) {
    if (keys.id.empty()) keys = keys_in(credentials);
    if (keys.id.empty()) keys = keys_in(config);
  }
  if (!keys.id.empty() && keys.secret.empty())
    fail(ErrorKind::InvalidArgument, "an AWS access key ID is set, but not its secret access key");
  return keys;
}

}  // namespace

AwsSettings read_aws_settings() {
  const std::string config_file = in_home(environment({"AWS_CONFIG_FILE"}, "~/.aws/config"));
  const std::string credentials_file =
      in_home(environment({"AWS_SHARED_CREDENTIALS_FILE"}, "~/.aws/credentials"));
  Sections config = read_sections(config_file);
  Sections credentials = read_sections(credentials_file);

  const std::string name = environment({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default");
  std::string section = "profile " + name;
  if (!config.contains(section) && name == "default") {
    section = name;
  } else if (!config.contains(section) && !credentials.contains(name)) {
    fail(ErrorKind::InvalidArgument, "the AWS profile {} is in neither {} nor {}", name,
         config_file, credentials_file);
  }
  Section profile = credentials[name];
  profile.insert(config[section].begin(), config[section].end());

  AwsSettings settings{
      .keys = choose_keys(credentials[name], config[section]),
      .region = environment({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]),
      .addressing_style = profile["s3.addressing_style"],
      .ca_bundle = in_home(environment({"AWS_CA_BUNDLE"}, profile["ca_bundle"])),
      .uses_fips = is_true(environment({"AWS_USE_FIPS_ENDPOINT"}, profile["use_fips_endpoint"])),
      .uses_dualstack =
          is_true(environment({"AWS_USE_DUALSTACK_ENDPOINT"}, profile["use_dualstack_endpoint"]))};
  if (settings.region.empty()) settings.region = "us-east-1";
  if (!is_true(environment({"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"},
                           profile["ignore_configured_endpoint_urls"]))) {
    const std::string& for_s3 = config["services " + profile["services"]]["s3.endpoint_url"];
    settings.endpoint = environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                                    for_s3.empty() ? profile["endpoint_url"] : for_s3);
  }
  return settings;
}

}  // namespace taper::download
