#include "clients/cli/blocked.h"

#include "tests/support/testing.h"

namespace snapvm::cli {
namespace {

std::string LineOnRefused(const std::string& host) {
  v1::NetworkUse use;
  v1::Connection& refused = *use.add_refusals();
  refused.set_host(host);
  refused.set_port(80);
  refused.set_refusal(v1::Connection::NO_RULE);
  refused.set_detail("no rule allows " + host + ":80");
  return DescribeBlocked(use, "work").at(0);
}

TEST(BlockedTest, SaysHowToAllowAHostButNotAMetadataService) {
  EXPECT_EQ(
      LineOnRefused("10.0.0.1"),
      "blocked: no rule allows 10.0.0.1:80; to allow it: snapctl policy allow work 10.0.0.1:80");
  EXPECT_EQ(LineOnRefused("169.254.169.254"),
            "blocked: no rule allows 169.254.169.254:80, where a cloud hands out this host's "
            "credentials");
}

}  // namespace
}  // namespace snapvm::cli
