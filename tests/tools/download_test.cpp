// The addresses of the real services, which no test may contact.
#include <gtest/gtest.h>

#include "tools/download/s3.h"

namespace taper::download {
namespace {

TEST(S3Url, HasTheBucketInItsHostWhereACertificateAllows) {
  const AwsSettings settings{.region = "eu-west-1"};
  EXPECT_EQ(s3_url("my-bucket/a/b c", settings),
            "https://my-bucket.s3.eu-west-1.amazonaws.com/a/b%20c");
  EXPECT_EQ(s3_url("my.bucket/a", settings), "https://s3.eu-west-1.amazonaws.com/my.bucket/a");
  EXPECT_EQ(s3_url("OldBucket/a", settings), "https://s3.eu-west-1.amazonaws.com/OldBucket/a");
}

TEST(S3Url, FollowsTheSettings) {
  EXPECT_EQ(s3_url("bucket/a", {.region = "cn-north-1", .addressing_style = "path"}),
            "https://s3.cn-north-1.amazonaws.com.cn/bucket/a");
  EXPECT_EQ(s3_url("bucket/a", {.region = "eusc-de-east-1"}),
            "https://bucket.s3.eusc-de-east-1.amazonaws.eu/a");
  EXPECT_EQ(s3_url("bucket/a", {.region = "us-east-2", .uses_fips = true, .uses_dualstack = true}),
            "https://bucket.s3-fips.dualstack.us-east-2.amazonaws.com/a");
  EXPECT_EQ(s3_url("bucket/a", {.region = "auto",
                                .endpoint = "https://store.example:9000/",
                                .addressing_style = "virtual"}),
            "https://bucket.store.example:9000/a");
}

}  // namespace
}  // namespace taper::download
