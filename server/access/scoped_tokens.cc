#include "server/access/scoped_tokens.h"

#include <sodium.h>

#include <utility>

#include "audit/entry.h"
#include "base/log.h"
#include "proto/times.h"
#include "server/access/scope.h"
#include "server/core/repeat.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::hours kMaxScopedLifetime(7 * 24);
constexpr std::chrono::milliseconds kExpiryTick(500);
constexpr std::chrono::minutes kSweepInterval(1);

// The store has the tag of a published token, which must be of no use in a secret.
constexpr std::string_view kForSecret = "secret";
constexpr std::string_view kForStore = "published";

bool IsPast(const google::protobuf::Timestamp& time) {
  return Between(TimestampNow(), time) <= Duration::zero();
}

v1::Token SignerClaims(const std::string& session_id, const std::string& maker) {
  v1::Token claims;
  claims.set_name(maker);
  claims.mutable_scope()->set_session(session_id);
  claims.mutable_scope()->set_guest(true);
  return claims;
}

StatusOr<v1::Token> DraftClaims(const Caller& caller, const v1::Session& session,
                                const v1::CreateScopedTokenRequest& request) {
  v1::Token claims;
  claims.set_name(caller.name());
  ASSIGN_OR_RETURN(*claims.mutable_scope(), NormalisedScope(request.scope()));
  claims.mutable_scope()->set_session(session.id());
  if (request.published() &&
      (!request.has_lifetime() || claims.scope().guest() || !claims.scope().program().empty())) {
    return Error(v1::INVALID_REQUEST,
                 "a published token needs a lifetime, and a scope of ports alone");
  }
  if (!request.has_lifetime()) return claims;
  const Duration lifetime = FromProto(request.lifetime());
  if (lifetime < std::chrono::seconds(1) || lifetime > kMaxScopedLifetime) {
    return Error(v1::LIMIT_EXCEEDED, "a scoped token's lifetime must be from 1 second to 7 days");
  }
  const google::protobuf::Duration end = ToProto(Between({}, TimestampNow()) + lifetime);
  claims.mutable_expire_time()->set_seconds(end.seconds());
  claims.mutable_expire_time()->set_nanos(end.nanos());
  return claims;
}

// As GetCaller shows it.
v1::Token Derived(v1::Token claims, const v1::Token& maker) {
  claims.set_role(maker.role());
  if (maker.has_expire_time() && (!claims.has_expire_time() ||
                                  maker.expire_time().seconds() < claims.expire_time().seconds())) {
    *claims.mutable_expire_time() = maker.expire_time();
  }
  return claims;
}

}  // namespace

ScopedTokens::ScopedTokens(Database& db, Tokens& tokens, const Vault& vault)
    : db_(db), tokens_(tokens), key_(vault.DeriveKey("scoped tokens")), ledger_(db) {}

Lease ScopedTokens::Start() {
  // A damaged row must not keep the daemon from starting.
  if (const Status loaded = LoadSigners(); !loaded.ok()) {
    Log(LogLevel::kError, "some signed URLs will be refused: ", loaded.message());
  }
  return Both(Repeat("token-expiry", kExpiryTick, [this](const auto&) { CancelExpiredCalls(); }),
              Repeat("token-sweep", kSweepInterval, [this](const auto&) { ForgetLapsed(); }));
}

StatusOr<v1::IssuedToken> ScopedTokens::Create(const Caller& caller, const v1::Session& session,
                                               const v1::CreateScopedTokenRequest& request) {
  SNAPVM_CHECK(!caller.is_scoped());
  ASSIGN_OR_RETURN(const v1::Token claims, DraftClaims(caller, session, request));
  v1::IssuedToken issued;
  *issued.mutable_token() = Derived(claims, caller.token());
  if (request.published()) {
    issued.set_secret(FormatSecret(PublicSecret{session.id()}));
    RETURN_IF_ERROR(ledger_.Publish(
        session, claims, TagOf(kForStore, audit::Canonical(claims), caller.secret_hash())));
    const MutexLock lock(mutex_);
    for (ExpiringCall& call : calls_) {
      if (call.secret == issued.secret()) call.token.clear_expire_time();
    }
    return issued;
  }
  issued.set_secret(Seal(claims, caller.secret_hash()));
  if (claims.scope().guest() && !claims.has_expire_time()) {
    RETURN_IF_ERROR(ledger_.NoteSigner(session.id(), caller.name()));
    signers_.Put({session.id(), caller.name(), issued.secret(),
                  TimestampNow().seconds() + kSignerLifetime.count()});
  }
  return issued;
}

StatusOr<v1::Token> ScopedTokens::Find(std::string_view secret) {
  if (!IsScopedSecret(secret)) return tokens_.Find(secret);
  ASSIGN_OR_RETURN(Verified verified, Verify(secret));
  return std::move(verified.token);
}

StatusOr<Tokens::Bearer> ScopedTokens::Authenticate(std::string_view secret,
                                                    std::function<void()> cancel) {
  if (!IsScopedSecret(secret)) return tokens_.Authenticate(secret, std::move(cancel));
  ASSIGN_OR_RETURN(Verified verified, Verify(secret));
  Lease call = tokens_.ListCall(verified.maker_hash, cancel);
  // Verified again once it is listed, so that a revocation at this instant does not miss it.
  ASSIGN_OR_RETURN(Verified lasting, Verify(verified.lasting_secret));
  if (lasting.maker_hash != verified.maker_hash) return UnknownToken();
  if (!lasting.token.has_expire_time()) {
    return Tokens::Bearer{std::move(verified.token), "", std::move(call)};
  }
  if (!verified.token.scope().has_file()) verified.token = lasting.token;
  // It is looked at once more on the next tick, in case it has just been published anew.
  lasting.token.clear_expire_time();
  const MutexLock lock(mutex_);
  const auto listed = calls_.insert(
      calls_.end(), {verified.lasting_secret, std::move(lasting.token), std::move(cancel)});
  Lease expiring([this, listed] {
    const MutexLock done(mutex_);
    calls_.erase(listed);
  });
  return Tokens::Bearer{std::move(verified.token), "", Both(std::move(call), std::move(expiring))};
}

std::string ScopedTokens::TagOf(std::string_view purpose, const std::string& claims,
                                const std::string& maker_hash) const {
  const std::string text = Cat(purpose, "\n", Hex(maker_hash), "\n", claims);
  std::string tag(kScopedTagBytes, '\0');
  crypto_generichash(reinterpret_cast<unsigned char*>(tag.data()), tag.size(),
                     reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                     reinterpret_cast<const unsigned char*>(key_.data()), key_.size());
  return tag;
}

std::string ScopedTokens::Seal(const v1::Token& claims, const std::string& maker_hash) const {
  const std::string bytes = audit::Canonical(claims);
  return FormatSecret(SealedSecret{bytes, TagOf(kForSecret, bytes, maker_hash)});
}

StatusOr<ScopedTokens::Verified> ScopedTokens::Verify(std::string_view secret) {
  ASSIGN_OR_RETURN(const ScopedSecret parsed, ParseScopedSecret(secret));
  if (const auto* signature = std::get_if<v1::FileSignature>(&parsed)) return Verify(*signature);
  const auto* sealed = std::get_if<SealedSecret>(&parsed);
  ASSIGN_OR_RETURN(Verified verified, sealed != nullptr ? Verify(*sealed, kForSecret)
                                                        : Verify(std::get<PublicSecret>(parsed)));
  verified.lasting_secret = secret;
  return verified;
}

StatusOr<ScopedTokens::Verified> ScopedTokens::Verify(const SealedSecret& secret,
                                                      std::string_view purpose) const {
  v1::Token claims;
  if (!claims.ParseFromString(secret.claims)) return UnknownToken();
  ASSIGN_OR_RETURN(const std::optional<records::Token> maker, tokens_.FindByName(claims.name()));
  const std::string tag = TagOf(purpose, secret.claims, maker ? maker->secret_hash() : "");
  if (!maker || secret.tag.size() != tag.size() ||
      sodium_memcmp(tag.data(), secret.tag.data(), tag.size()) != 0 || !claims.has_scope()) {
    return UnknownToken();
  }
  RETURN_IF_ERROR(CheckInForce(maker->info()));
  if (claims.has_expire_time() && IsPast(claims.expire_time())) {
    return Error(v1::TOKEN_INVALID, "this scoped token has expired; ask its maker for another");
  }
  return Verified{Derived(std::move(claims), maker->info()), maker->secret_hash()};
}

StatusOr<ScopedTokens::Verified> ScopedTokens::Verify(const PublicSecret& secret) const {
  ASSIGN_OR_RETURN(const auto row, ledger_.Find(secret.session_id));
  if (row && row->published().scope().session() == secret.session_id) {
    return Verify(SealedSecret{audit::Canonical(row->published()), row->published_tag()},
                  kForStore);
  }
  ASSIGN_OR_RETURN(const auto session, db_.catalog().Find(snapshot::kSessions, secret.session_id));
  if (session && session->info().state() == v1::Session::REMOVED) return ScopeRemoved();
  return UnknownToken();
}

StatusOr<ScopedTokens::Verified> ScopedTokens::Verify(v1::FileSignature signature) {
  ASSIGN_OR_RETURN(const Signers::Signer signer, signers_.Find(signature));
  const int64_t end =
      std::min(signer.end_seconds, signature.has_expiry() ? signature.expiry() : INT64_MAX);
  // E2B's clients round the present down, so the last second counts.
  if (TimestampNow().seconds() > end) {
    return Error(v1::TOKEN_INVALID, "signature is already expired");
  }
  StatusOr<Verified> verified = Verify(signer.secret);
  if (ReasonOf(verified.status()) == v1::TOKEN_INVALID) return InvalidSignature();
  RETURN_IF_ERROR(verified.status());
  v1::Token& token = verified->token;
  token.mutable_scope()->clear_guest();
  signature.clear_digest();
  *token.mutable_scope()->mutable_file() = std::move(signature);
  if (!token.has_expire_time() || end < token.expire_time().seconds()) {
    token.clear_expire_time();
    token.mutable_expire_time()->set_seconds(end);
  }
  return verified;
}

Status ScopedTokens::LoadSigners() {
  return db_.catalog().Scan(
      kScopedTokens, "", "",
      [&](std::string_view key, const records::ScopedTokens& row) -> StatusOr<bool> {
        const std::string id(key);
        for (const auto& [name, issue_seconds] : row.signers()) {
          ASSIGN_OR_RETURN(const auto maker, tokens_.FindByName(name));
          if (!maker) continue;
          signers_.Put({id, name, Seal(SignerClaims(id, name), maker->secret_hash()),
                        issue_seconds + kSignerLifetime.count()});
        }
        return true;
      });
}

void ScopedTokens::CancelExpiredCalls() {
  const MutexLock lock(mutex_);
  for (ExpiringCall& call : calls_) {
    if (!IsPast(call.token.expire_time())) continue;
    const StatusOr<Verified> now = Verify(call.secret);
    if (now.ok() && now->token.name() == call.token.name() &&
        audit::Canonical(now->token.scope()) == audit::Canonical(call.token.scope())) {
      call.token = now->token;
    } else {
      call.cancel();
    }
  }
}

void ScopedTokens::ForgetLapsed() {
  if (const Status swept = ledger_.Sweep(); !swept.ok()) {
    Log(LogLevel::kWarning, "cannot forget scoped tokens that have lapsed: ", swept.message());
  }
  const int64_t now = TimestampNow().seconds();
  signers_.EraseIf([&](const Signers::Signer& signer) {
    if (signer.end_seconds < now) return true;
    const auto row = ledger_.Find(signer.session_id);
    return row.ok() && !*row;
  });
}

}  // namespace snapvm::server
