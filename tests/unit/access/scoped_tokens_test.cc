#include "server/access/scoped_tokens.h"

#include "absl/strings/escaping.h"
#include "base/sha256.h"
#include "base/text.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "tests/support/test_daemon.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

constexpr int64_t kDaySeconds = 86400;

// Time passes by making the stored row older.
class ScopedTokensTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(daemon_, OpenTestDaemon(directory_.path()));
    session_.set_id(std::string(snapshot::kIdDigits, 'a'));
  }

  Status EditRow(const std::function<void(records::ScopedTokens&)>& edit) {
    ASSIGN_OR_RETURN(const auto stored, ScopeLedger(daemon_->db).Find(session_.id()));
    records::ScopedTokens row = stored.value_or(records::ScopedTokens());
    edit(row);
    snapshot::Transaction transaction;
    transaction.Put(kScopedTokens, session_.id(), row);
    return daemon_->db.catalog().Commit(transaction);
  }

  Status SetSignerAge(const std::string& maker, int64_t seconds) {
    return EditRow([&](records::ScopedTokens& row) {
      (*row.mutable_signers())[maker] = TimestampNow().seconds() - seconds;
    });
  }

  StatusOr<v1::IssuedToken> IssueSigner() {
    v1::CreateScopedTokenRequest request;
    request.mutable_scope()->set_guest(true);
    return daemon_->scoped_tokens.Create(Caller(Tokens::Local(), Need::kUse), session_, request);
  }

  // What a daemon that starts now says to a signature with no expiry of its own.
  Status CheckAfterRestart(const std::string& signer) {
    v1::FileSignature signature;
    signature.set_path("/file");
    signature.set_digest(Sha256(Cat("/file:read::", signer)));
    ScopedTokens restarted(daemon_->db, daemon_->tokens, daemon_->vault);
    const Lease running = restarted.Start();
    return restarted
        .Find("snapvm_signed_" + absl::WebSafeBase64Escape(signature.SerializeAsString()))
        .status();
  }

  Status Publish(uint32_t port, int64_t seconds) {
    v1::CreateScopedTokenRequest request;
    request.mutable_scope()->set_port(port);
    request.mutable_lifetime()->set_seconds(seconds);
    request.set_published(true);
    return daemon_->scoped_tokens.Create(Caller(Tokens::Local(), Need::kUse), session_, request)
        .status();
  }

  const TempDirectory directory_;
  std::unique_ptr<Daemon> daemon_;
  v1::Session session_;
};

TEST_F(ScopedTokensTest, ASignatureEndsADayAfterItsSignerWasLastIssued) {
  ASSERT_OK_AND_ASSIGN(const v1::IssuedToken signer, IssueSigner());
  ASSERT_OK(SetSignerAge("local", kDaySeconds - 300));
  EXPECT_OK(CheckAfterRestart(signer.secret()));
  ASSERT_OK(SetSignerAge("local", kDaySeconds + 2));
  EXPECT_EQ(ReasonOf(CheckAfterRestart(signer.secret())), v1::TOKEN_INVALID);
  EXPECT_OK(daemon_->scoped_tokens.Find(signer.secret()));
  ASSERT_OK(IssueSigner());
  EXPECT_OK(CheckAfterRestart(signer.secret()));
}

TEST_F(ScopedTokensTest, ARowOutlastsASignerThatWasIssuedAgainWithNoWrite) {
  ScopeLedger ledger(daemon_->db);
  for (const int64_t past_seconds : {300, 600}) {
    ASSERT_OK(SetSignerAge("local", kDaySeconds + past_seconds));
    ASSERT_OK(ledger.Sweep());
    ASSERT_OK_AND_ASSIGN(const auto row, ledger.Find(session_.id()));
    EXPECT_EQ(row.has_value(), past_seconds < 600);
  }
}

TEST_F(ScopedTokensTest, ASessionHas64SignersUntilOneLapses) {
  ScopeLedger ledger(daemon_->db);
  for (int i = 0; i < 64; ++i) ASSERT_OK(ledger.NoteSigner(session_.id(), Cat("maker", i)));
  EXPECT_EQ(ReasonOf(IssueSigner().status()), v1::LIMIT_EXCEEDED);
  ASSERT_OK(SetSignerAge("maker0", 3600));
  EXPECT_OK(ledger.NoteSigner(session_.id(), "maker0"));
  ASSERT_OK(SetSignerAge("maker1", kDaySeconds));
  EXPECT_OK(IssueSigner());
}

TEST_F(ScopedTokensTest, ASessionIsPublished256TimesADayAndCanThenStillBeWithdrawn) {
  const int64_t day = TimestampNow().seconds() / kDaySeconds;
  ASSERT_OK(Publish(1, 600));
  ASSERT_OK(EditRow([](records::ScopedTokens& row) { row.set_publishings(255); }));
  EXPECT_OK(Publish(2, 600));
  const Status past_limit = Publish(3, 600);
  if (TimestampNow().seconds() / kDaySeconds != day) GTEST_SKIP() << "midnight has passed";
  EXPECT_EQ(ReasonOf(past_limit), v1::LIMIT_EXCEEDED);
  EXPECT_OK(Publish(2, 1));
  ASSERT_OK(EditRow([](records::ScopedTokens& row) { row.set_day(row.day() - 1); }));
  EXPECT_OK(Publish(3, 600));
}

}  // namespace
}  // namespace snapvm::server
