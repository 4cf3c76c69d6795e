// Amazon S3, and the stores that speak its protocol.
#pragma once

#include <string>
#include <string_view>

#include "tools/download/aws_settings.h"
#include "tools/download/http.h"

namespace taper::download {

/// Where the object at `s3://BUCKET/KEY` is served. `location` is what follows the `s3://`.
std::string s3_url(std::string_view location, const AwsSettings& settings);

void fetch_from_s3(std::string_view location, const Transfer& transfer);

}  // namespace taper::download
