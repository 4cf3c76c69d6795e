#include "tools/web/page.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

namespace taper::web {
namespace {

// The policy allows no request at all, no script or style but these, and no string to be parsed as
// markup. All that comes from a user's files is in the JSON.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; script-src{script_hashes}; style-src {style_hash}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>taper</title>
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
{scripts}</body>
</html>
)";

/// How a Content-Security-Policy names an inline script or style.
std::string hash_source(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::array<char, 2 * digest.size()> base64{};
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(base64.data()), digest.data(), digest.size());
  return fmt::format("'sha256-{}'", base64.data());
}

}  // namespace

std::string render_page(std::string_view json, std::initializer_list<std::string_view> scripts,
                        std::string_view style) {
  std::string data;
  // In JSON a `<` can only be in a string, where an escape means the same.
  for (const char letter : json) {
    if (letter == '<') {
      data += "\\u003c";
    } else {
      data += letter;
    }
  }
  std::string elements;
  std::string hashes;
  for (const std::string_view script : scripts) {
    elements += fmt::format("<script>{}</script>\n", script);
    hashes += ' ' + hash_source(script);
  }
  return fmt::format(kPage, fmt::arg("data", data), fmt::arg("scripts", elements),
                     fmt::arg("script_hashes", hashes), fmt::arg("style", style),
                     fmt::arg("style_hash", hash_source(style)));
}

}  // namespace taper::web
