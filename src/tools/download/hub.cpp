#include "tools/download/hub.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "tools/download/ini.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper::download {
namespace {

constexpr std::array<std::string_view, 5> kTypes = {"models/", "datasets/", "spaces/", "kernels/",
                                                    "buckets/"};

std::string_view take_type(std::string_view& location) {
  for (const std::string_view type : kTypes) {
    if (!location.starts_with(type)) continue;
    location.remove_prefix(type.size());
    return type == "models/" ? "" : type;
  }
  return "";
}

/// A slash in a revision is written %2F, except in those of pull requests and conversions.
std::string complete_revision(std::string_view start, std::string_view& rest) {
  if (start != "refs" || !(rest.starts_with("pr/") || rest.starts_with("convert/")))
    return unescape(start);
  const std::string_view kind = take_until('/', rest);
  return fmt::format("refs/{}/{}", kind, take_until('/', rest));
}

std::filesystem::path token_file() {
  const std::string cache = environment({"XDG_CACHE_HOME"}, "~/.cache");
  const std::string home = environment({"HF_HOME"}, cache + "/huggingface");
  return in_home(environment({"HF_TOKEN_PATH"}, home + "/token"));
}

std::string find_token() {
  if (is_true(environment({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return "";
  // A profile names the account, so no other token may stand in for one that it lacks.
  if (const std::string profile = environment({"HF_PROFILE"}); !profile.empty())
    return read_sections(
        token_file().replace_filename("stored_tokens"))["oauth-" + profile]["hf_token"];
  std::string given(text::trim(environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (!given.empty()) return given;
  return std::string(text::trim(read_if_present(token_file())));
}

std::string help_for(const Response& response, bool has_token) {
  const std::string code = response.header("x-error-code");
  const std::string log_in = environment({"HF_PROFILE"}).empty()
                                 ? "set HF_TOKEN or run `hf auth login`"
                                 : "set HF_PROFILE to a profile that `hf auth login` has stored";
  if (code == "EntryNotFound") return "check the file's path; a revision is written NAME@REVISION";
  if (code == "RevisionNotFound") return "check the revision; a slash in it is written %2F";
  if (code == "GatedRepo")
    return "accept the repository's terms on its page" + (has_token ? "" : ", then " + log_in);
  // The Hub does not tell a stranger whether a private repository exists.
  if (code != "RepoNotFound" && response.status != 401 && response.status != 403) return "";
  return has_token ? "check the repository's name, and that your token may read it"
                   : "check the repository's name; if it is private, " + log_in;
}

}  // namespace

std::string hub_url(std::string_view location) {
  const std::string_view type = take_type(location);
  const std::string_view owner = take_until('/', location);
  std::string_view name_and_revision = take_until('/', location);
  const bool has_revision = name_and_revision.find('@') != std::string_view::npos;
  const std::string_view name = take_until('@', name_and_revision);
  const std::string revision =
      has_revision ? complete_revision(name_and_revision, location) : "main";
  const std::string_view path = location;

  const bool is_bucket = type == "buckets/";
  if (is_bucket && has_revision) fail(ErrorKind::InvalidArgument, "a bucket has no revisions");
  if (owner.empty() || owner.find('@') != std::string_view::npos || name.empty() ||
      revision.empty() || path.empty() || path.ends_with('/')) {
    throw Error(ErrorKind::InvalidArgument, "it does not name a file", "",
                "write hf://[datasets/|spaces/]OWNER/NAME[@REVISION]/PATH");
  }
  return fmt::format("{}/{}{}/{}/resolve/{}{}",
                     text::trim(environment({"HF_ENDPOINT"}, "https://huggingface.co"), "/"), type,
                     escape(owner), escape(name), is_bucket ? "" : escape(revision) + "/",
                     escape_path(path));
}

void fetch_from_hub(std::string_view location, const Transfer& transfer) {
  Request request{hub_url(location)};
  if (is_true(environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})))
    fail(ErrorKind::Io, "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set");
  const std::string token = find_token();
  if (!token.empty()) request.credentials.headers = {"Authorization: Bearer " + token};
  const Response response = transfer.get(request);
  if (!response.has_file)
    reject(response, response.header("x-error-message"), help_for(response, !token.empty()));
}

}  // namespace taper::download
