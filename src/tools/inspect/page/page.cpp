#include "tools/inspect/page/page.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "tools/inspect/page/assets.h"
#include "tools/inspect/page/page_data.h"

namespace taper::inspect {
namespace {

// The policy allows no request at all, no script or style but these, and no string to be parsed as
// markup. All that comes from the model is in the JSON.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; script-src {library_hash} {script_hash}; style-src {style_hash}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>taper</title>
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="inspection">{data}</script>
<script>{library}</script>
<script>{script}</script>
</body>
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

std::string render_page(const Inspection& inspection) {
  return fmt::format(
      kPage, fmt::arg("data", page_data(inspection)), fmt::arg("library", assets::layout_library),
      fmt::arg("library_hash", hash_source(assets::layout_library)),
      fmt::arg("script", assets::script), fmt::arg("script_hash", hash_source(assets::script)),
      fmt::arg("style", assets::style), fmt::arg("style_hash", hash_source(assets::style)));
}

}  // namespace taper::inspect
