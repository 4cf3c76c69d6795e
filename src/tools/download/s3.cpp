#include "tools/download/s3.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper::download {
namespace {

/// S3 wants the SHA-256 of the request's body, which is empty. libcurl 7 does not add it.
constexpr const char* kEmptyBodyHeader =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

bool is_name(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

/// A name with a dot would not match the server's certificate.
bool can_be_in_host(std::string_view bucket) {
  return is_name(bucket, "-") && bucket.size() >= 3 && bucket.size() <= 63 &&
         std::ranges::none_of(bucket, [](unsigned char c) { return std::isupper(c) != 0; });
}

std::string amazon_endpoint(const AwsSettings& settings) {
  const std::string& region = settings.region;
  const char* domain = "amazonaws.com";
  if (region.starts_with("cn-")) domain = "amazonaws.com.cn";
  if (region.starts_with("eusc-")) domain = "amazonaws.eu";
  return fmt::format("https://s3{}{}.{}.{}", settings.uses_fips ? "-fips" : "",
                     settings.uses_dualstack ? ".dualstack" : "", region, domain);
}

Request request_for(std::string_view location, const AwsSettings& settings) {
  Request request{.url = s3_url(location, settings), .ca_bundle = settings.ca_bundle};
  const AwsKeys& keys = settings.keys;
  if (keys.id.empty()) return request;
  request.credentials = {{kEmptyBodyHeader}, Signing{keys.id, keys.secret, settings.region}};
  if (!keys.session_token.empty())
    request.credentials.headers.push_back("x-amz-security-token: " + keys.session_token);
  return request;
}

/// A one-word field of S3's error document, or "".
std::string error_field(const Response& response, std::string_view name) {
  const std::string tag = fmt::format("<{}>", name);
  const size_t start = response.refusal.find(tag);
  if (start == std::string::npos) return "";
  std::string_view rest = std::string_view(response.refusal).substr(start + tag.size());
  return std::string(take_until('<', rest));
}

/// The bucket's region, if the response may be about that, or else "".
std::string region_named_in(const Response& response) {
  if (response.status < 300 || response.status > 400) return "";
  const std::string region = response.header("x-amz-bucket-region");
  return region.empty() ? error_field(response, "Region") : region;
}

std::string help_for(const Response& response, const std::string& code, bool is_signed) {
  if (code == "NoSuchBucket") return "check the bucket's name";
  if (code == "NoSuchKey") return "check the key, which is taken as it is written";
  if (code == "ExpiredToken") return "renew your AWS session";
  if (code == "RequestTimeTooSkewed") return "correct this machine's clock";
  if (response.status == 301 || code == "IllegalLocationConstraintException")
    return "set AWS_REGION to the bucket's region";
  if (response.status != 401 && response.status != 403) return "";
  if (is_signed) return "check that the object exists, and that your AWS keys may read it";
  return "no AWS keys were found, so the request was anonymous; set AWS_PROFILE, or for a role or "
         "single sign-on run `eval \"$(aws configure export-credentials --format env)\"`";
}

}  // namespace

std::string s3_url(std::string_view location, const AwsSettings& settings) {
  const std::string_view bucket = take_until('/', location);
  const std::string_view key = location;
  if (!is_name(bucket, "-._") || key.empty() || key.ends_with('/'))
    throw Error(ErrorKind::InvalidArgument, "it does not name a file", "", "write s3://BUCKET/KEY");
  if (!is_name(settings.region, "-_"))
    fail(ErrorKind::InvalidArgument, "'{}' is not the name of a region", settings.region);

  const bool is_amazon = settings.endpoint.empty();
  std::string url(is_amazon ? amazon_endpoint(settings) : text::trim(settings.endpoint, "/"));
  Url::parse(url);
  const std::string& style = settings.addressing_style;
  if (can_be_in_host(bucket) && (is_amazon ? style != "path" : style == "virtual")) {
    url.insert(url.find("://") + 3, fmt::format("{}.", bucket));
  } else {
    url += fmt::format("/{}", bucket);
  }
  return fmt::format("{}/{}", url, escape_path(key));
}

void fetch_from_s3(std::string_view location, const Transfer& transfer) {
  AwsSettings settings = read_aws_settings();
  Request request = request_for(location, settings);
  Response response = transfer.send(request);
  if (const std::string region = region_named_in(response);
      !region.empty() && region != settings.region) {
    settings.region = region;
    request = request_for(location, settings);
    response = transfer.send(request);
  }
  response = transfer.follow(request, response);
  if (response.has_file) return;
  const std::string code = error_field(response, "Code");
  reject(response, code, help_for(response, code, !settings.keys.id.empty()));
}

}  // namespace taper::download
