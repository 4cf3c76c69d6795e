#include "tools/download/aws_settings.h"

#include <map>

#include "base/check.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper::download {
namespace {

/// A setting that is indented under another is named by both, as in "s3.endpoint_url".
using Section = std::map<std::string, std::string>;
using Sections = std::map<std::string, Section>;

/// `profile  "my work"` becomes `profile my work`.
std::string section_name(std::string_view header) {
  header = text::trim(header);
  const std::string kind(take_until(' ', header));
  return header.empty() ? kind : fmt::format("{} {}", kind, text::trim(header, " \t\"'"));
}

/// The files look like INI, but settings nest by indentation, which INI libraries discard.
Sections read_sections(const std::string& path) {
  const std::string text = read_if_present(path);
  Sections sections;
  Section* section = nullptr;
  std::string parent;
  size_t parent_indent = 0;
  std::string_view rest = text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view whole_line = take_until('\n', rest);
    const std::string_view line = text::trim(whole_line);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = whole_line.find_first_not_of(" \t");
    const bool is_nested = !parent.empty() && indent > parent_indent;
    if (const size_t end = line.rfind(']'); line[0] == '[' && end != std::string_view::npos) {
      section = &sections[section_name(line.substr(1, end - 1))];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (is_nested && equals == std::string_view::npos) continue;
    // The line itself may hold a secret.
    require(section != nullptr && equals != std::string_view::npos,
            "line {} of {} is neither a [section] nor a setting in one", number, path);
    const std::string key = text::lowered(text::trim(line.substr(0, equals)));
    (*section)[is_nested ? fmt::format("{}.{}", parent, key) : key] =
        text::trim(line.substr(equals + 1));
    if (is_nested) continue;
    parent = key;
    parent_indent = indent;
  }
  return sections;
}

AwsKeys keys_in(Section section) {
  const std::string& token = section["aws_session_token"];
  return {section["aws_access_key_id"], section["aws_secret_access_key"],
          token.empty() ? section["aws_security_token"] : token};
}

/// All three come from one place.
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
