#include "server/access/signers.h"

#include <cstdio>

#include "base/sha256.h"
#include "base/text.h"
#include "proto/errors.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

// As long as a real one.
std::string SignerSecret(int number) { return Cat(std::string(110, 's'), number); }

void PutSigners(Signers& signers, int count) {
  for (int i = 0; i < count; ++i) signers.Put({Cat(i), "ci", SignerSecret(i)});
}

v1::FileSignature SignedWith(const std::string& secret) {
  v1::FileSignature signature;
  signature.set_path("/file");
  signature.set_digest(Sha256(Cat("/file:read::", secret)));
  return signature;
}

TEST(Signers, FindsTheOldestOfTenThousand) {
  Signers signers;
  PutSigners(signers, 10'000);
  for (const char* which : {"oldest", "same again"}) {
    const Deadline start = Clock::now();
    ASSERT_OK_AND_ASSIGN(const auto found, signers.Find(SignedWith(SignerSecret(0))));
    const std::chrono::duration<double, std::milli> taken = Clock::now() - start;
    std::printf("%s: %.3f ms\n", which, taken.count());
    EXPECT_EQ(found.session_id, "0");
  }
  EXPECT_TRUE(FailsWith(signers.Find(SignedWith("wrong")), "invalid signature"));
}

TEST(Signers, WrongSignaturesUseUpTheAllowanceButKeepNoRecentSignerOut) {
  Signers signers({.free = 10, .burst = 200, .per_second = 0});
  PutSigners(signers, 100);
  EXPECT_OK(signers.Find(SignedWith(SignerSecret(0))));
  EXPECT_EQ(ReasonOf(signers.Find(SignedWith("wrong")).status()), v1::TOKEN_INVALID);
  EXPECT_EQ(ReasonOf(signers.Find(SignedWith("wrong")).status()), v1::NO_CAPACITY);
  EXPECT_EQ(ReasonOf(signers.Find(SignedWith(SignerSecret(1))).status()), v1::NO_CAPACITY);
  EXPECT_OK(signers.Find(SignedWith(SignerSecret(0))));
  EXPECT_OK(signers.Find(SignedWith(SignerSecret(99))));
}

TEST(Signers, OneThatIsReplacedOrErasedSignsNoMore) {
  Signers signers({.free = 2});
  PutSigners(signers, 5);
  signers.Put({"1", "ci", "rotated"});
  signers.EraseIf([](const Signers::Signer& signer) { return signer.session_id == "0"; });
  for (int i = 0; i < 5; ++i) EXPECT_EQ(signers.Find(SignedWith(SignerSecret(i))).ok(), i > 1) << i;
  EXPECT_OK(signers.Find(SignedWith("rotated")));
}

}  // namespace
}  // namespace snapvm::server
