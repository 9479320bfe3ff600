#include "server/access/tokens.h"

#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "policy/policy.h"
#include "proto/times.h"
#include "server/access/quotas.h"
#include "server/access/scoped_secret.h"
#include "server/core/validation.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

constexpr char kLocalName[] = "local";
constexpr char kOperatorName[] = "operator";
// The prefix lets a scanner of leaked secrets tell what it has found.
constexpr char kSecretPrefix[] = "snapvm_";
constexpr size_t kSecretBytes = 32;
constexpr std::chrono::hours kMaxLifetime(10 * 366 * 24);

constexpr uint64_t kDefaultShare = 4;
constexpr uint64_t kMinDefaultBytes = 64 * kMiB;

// The clients of a secret that is withdrawn can hold no lease, and their sessions must stay.
Status GiveUpLeases(Database& db, const std::string& name, snapshot::Transaction& transaction) {
  const std::string own = snapshot::Key(name, "");
  return db.catalog().Scan(kLeases, "", "", [&](std::string_view id, const records::Link& link) {
    if (link.id().starts_with(own)) transaction.Erase(kLeases, id);
    return true;
  });
}

// A secret is random and long, so a fast hash with no salt gives nothing away.
std::string HashOf(std::string_view secret) {
  return std::string(storage::ObjectId::Of(secret).bytes());
}

v1::Token Admin(const char* name) {
  v1::Token token;
  token.set_name(name);
  token.set_role(v1::ROLE_ADMIN);
  return token;
}

Status SetExpiry(v1::Token& token, const google::protobuf::Duration& lifetime) {
  if (FromProto(lifetime) < std::chrono::seconds(1) || FromProto(lifetime) > kMaxLifetime) {
    return Error(v1::LIMIT_EXCEEDED, "a token's lifetime must be from 1 second to 10 years");
  }
  *token.mutable_expire_time() = TimestampNow();
  token.mutable_expire_time()->set_seconds(token.expire_time().seconds() + lifetime.seconds());
  return OkStatus();
}

bool HasQuota(v1::Role role) { return role == v1::ROLE_AGENT || role == v1::ROLE_AUDITOR; }

Status CheckFitsRole(v1::Role role, const v1::Quota& quota, bool may_thin_snapshots) {
  if (!HasQuota(role) && quota.ByteSizeLong() > 0) {
    return Error(v1::INVALID_REQUEST, "only an agent's or an auditor's token has a quota");
  }
  if (role != v1::ROLE_AGENT && (quota.stored_bytes() > 0 || may_thin_snapshots)) {
    return Error(v1::INVALID_REQUEST,
                 "only an agent's token has a quota of stored bytes, or a say in its snapshots");
  }
  return OkStatus();
}

std::string DescribeChange(const v1::UpdateTokenRequest& request) {
  std::vector<std::string> parts;
  const v1::Quota& quota = request.quota();
  if (quota.sessions() > 0) parts.push_back(Cat(quota.sessions(), " sessions"));
  if (quota.memory_bytes() > 0) parts.push_back(FormatSize(quota.memory_bytes()) + " of memory");
  if (quota.disk_bytes() > 0) parts.push_back(FormatSize(quota.disk_bytes()) + " of disk");
  if (quota.cpus() > 0) parts.push_back(Cat(quota.cpus(), " CPUs"));
  if (quota.stored_bytes() > 0) parts.push_back(FormatSize(quota.stored_bytes()) + " stored");
  if (request.has_may_thin_snapshots()) {
    parts.emplace_back(request.may_thin_snapshots() ? "thinning allowed" : "no thinning");
  }
  return absl::StrJoin(parts, ", ");
}

StatusOr<v1::Token> Draft(const v1::CreateTokenRequest& request) {
  RETURN_IF_ERROR(CheckName("token", request.name()));
  const v1::Role role = request.role();
  if (role == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(role)) {
    return Error(v1::INVALID_REQUEST, "a token needs a role: admin, agent, auditor or approver");
  }
  RETURN_IF_ERROR(CheckFitsRole(role, request.quota(), request.may_thin_snapshots()));
  if (role != v1::ROLE_AGENT && request.has_ceiling()) {
    return Error(v1::INVALID_REQUEST, "only an agent's token has a policy ceiling");
  }
  v1::Token token;
  token.set_name(request.name());
  token.set_role(role);
  if (HasQuota(role)) *token.mutable_quota() = WithDefaults(request.quota());
  token.set_may_thin_snapshots(request.may_thin_snapshots());
  if (request.has_ceiling()) {
    ASSIGN_OR_RETURN(*token.mutable_ceiling(), policy::Normalised(request.ceiling()));
  }
  *token.mutable_create_time() = TimestampNow();
  if (request.has_lifetime()) RETURN_IF_ERROR(SetExpiry(token, request.lifetime()));
  return token;
}

}  // namespace

bool IsBuiltInCaller(std::string_view name) { return name == kLocalName || name == kOperatorName; }

Status CheckInForce(const v1::Token& token) {
  const auto refuse = [&](const char* cause) {
    return Error(v1::TOKEN_INVALID,
                 Cat("token ", Quoted(token.name()), cause, "; ask an admin for another"));
  };
  if (token.has_revoke_time()) return refuse(" has been revoked");
  if (token.has_expire_time() && Between(TimestampNow(), token.expire_time()).count() <= 0) {
    return refuse(" has expired");
  }
  return OkStatus();
}

v1::Token Tokens::Local() { return Admin(kLocalName); }

void Tokens::SetOperatorSecret(std::string_view secret) { operator_hash_ = HashOf(secret); }

StatusOr<v1::Token> Tokens::Find(std::string_view secret) const {
  // Only hashes are compared, so the time that it takes says nothing of any secret.
  const std::string hash = HashOf(secret);
  if (hash == operator_hash_) return Admin(kOperatorName);
  ASSIGN_OR_RETURN(const auto link, db_.catalog().Find(kTokenSecrets, Hex(hash)));
  if (link) {
    ASSIGN_OR_RETURN(records::Token record, db_.catalog().Get(kTokens, link->id()));
    RETURN_IF_ERROR(CheckInForce(record.info()));
    if (record.secret_hash() == hash) return std::move(*record.mutable_info());
  }
  return UnknownToken();
}

StatusOr<Tokens::Bearer> Tokens::Authenticate(std::string_view secret,
                                              std::function<void()> cancel) {
  std::string hash = HashOf(secret);
  // Listed before the record is read, so that a revocation at this instant misses neither.
  Lease call = ListCall(hash, std::move(cancel));
  ASSIGN_OR_RETURN(v1::Token token, Find(secret));
  return Bearer{std::move(token), std::move(hash), std::move(call)};
}

Lease Tokens::ListCall(const std::string& secret_hash, std::function<void()> cancel) {
  // The call that ends its own token must still get its answer, which may hold the new secret.
  auto unless_own = [cancel = std::move(cancel), thread = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != thread) cancel();
  };
  const MutexLock lock(mutex_);
  const auto listed = calls_.emplace(secret_hash, std::move(unless_own));
  return Lease([this, listed] {
    const MutexLock done(mutex_);
    calls_.erase(listed);
  });
}

StatusOr<std::optional<records::Token>> Tokens::FindByName(const std::string& name) const {
  if (!IsBuiltInCaller(name)) return db_.catalog().Find(kTokens, name);
  const bool local = name == kLocalName;
  if (!local && operator_hash_.empty()) return std::nullopt;
  records::Token record;
  *record.mutable_info() = Admin(name.c_str());
  if (!local) record.set_secret_hash(operator_hash_);
  return record;
}

StatusOr<std::optional<v1::Token>> Tokens::FindAgent(const std::string& name) const {
  if (name.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const auto record, db_.catalog().Find(kTokens, name));
  if (!record || record->info().role() != v1::ROLE_AGENT) return std::nullopt;
  return record->info();
}

// A token that cannot be read counts as no admin's.
std::string Tokens::TenantOf(const std::string& owner) const {
  const auto record = db_.catalog().Find(kTokens, owner);
  return record.ok() && (!*record || (*record)->info().role() == v1::ROLE_ADMIN) ? "" : owner;
}

StatusOr<bool> Tokens::AnyInForce() const {
  bool found = !operator_hash_.empty();
  RETURN_IF_ERROR(db_.catalog().Scan(
      kTokens, "", "", [&](std::string_view, const records::Token& record) -> StatusOr<bool> {
        found = found || CheckInForce(record.info()).ok();
        return !found;
      }));
  return found;
}

StatusOr<v1::IssuedToken> Tokens::Create(const Caller& caller,
                                         const v1::CreateTokenRequest& request) {
  records::Token record;
  ASSIGN_OR_RETURN(*record.mutable_info(), Draft(request));
  record.mutable_info()->set_creator(caller.name());
  if (request.role() == v1::ROLE_AGENT && request.quota().stored_bytes() == 0) {
    record.mutable_info()->mutable_quota()->set_stored_bytes(DefaultStoredBytes());
  }
  const std::string lower = absl::AsciiStrToLower(request.name());
  if (lower == kLocalName || lower == kOperatorName) {
    return Error(v1::NAME_IN_USE, Cat("the caller ", Quoted(lower), " is built in; pick another"));
  }
  const MutexLock lock(changes_);
  ASSIGN_OR_RETURN(const auto taken, db_.catalog().Find(kTokens, request.name()));
  if (taken) {
    return Error(v1::NAME_IN_USE,
                 Cat("there has been a token ", Quoted(request.name()),
                     ", and records name their callers; pick another name, or rotate it"));
  }
  return Issue(caller, std::move(record), "made");
}

StatusOr<v1::Token> Tokens::Update(const Caller& caller, const v1::UpdateTokenRequest& request) {
  const std::string change = DescribeChange(request);
  if (change.empty()) return Error(v1::INVALID_REQUEST, "nothing to change was given");
  const MutexLock lock(changes_);
  ASSIGN_OR_RETURN(records::Token record, Load(request.name()));
  v1::Token& token = *record.mutable_info();
  RETURN_IF_ERROR(CheckFitsRole(token.role(), request.quota(), request.has_may_thin_snapshots()));
  if (token.has_quota()) token.mutable_quota()->MergeFrom(request.quota());
  token.DiscardUnknownFields();
  if (request.has_may_thin_snapshots()) token.set_may_thin_snapshots(request.may_thin_snapshots());
  RETURN_IF_ERROR(Commit(caller, record, "set to " + change, {}));
  return token;
}

Status Tokens::GiveStoredBytesQuota(const std::string& name, uint64_t bytes) {
  const MutexLock lock(changes_);
  ASSIGN_OR_RETURN(records::Token record, Load(name));
  if (record.info().quota().stored_bytes() > 0) return OkStatus();
  record.mutable_info()->mutable_quota()->set_stored_bytes(bytes);
  snapshot::Transaction transaction;
  transaction.Put(kTokens, name, record);
  Log(LogLevel::kInfo, "agent token ", name, ": may store ", FormatSize(bytes));
  return db_.catalog().Commit(transaction);
}

StatusOr<v1::IssuedToken> Tokens::Rotate(const Caller& caller,
                                         const v1::RotateTokenRequest& request) {
  const MutexLock lock(changes_);
  ASSIGN_OR_RETURN(records::Token record, Load(request.name()));
  v1::Token& token = *record.mutable_info();
  if (request.has_lifetime()) RETURN_IF_ERROR(SetExpiry(token, request.lifetime()));
  if (!CheckInForce(token).ok()) {
    return Error(v1::INVALID_REQUEST,
                 Cat("token ", Quoted(token.name()),
                     token.has_revoke_time() ? " has been revoked; make another"
                                             : " has expired; give it a new lifetime"));
  }
  return Issue(caller, std::move(record), "rotated");
}

StatusOr<v1::Token> Tokens::Revoke(const Caller& caller, const std::string& name) {
  const MutexLock lock(changes_);
  ASSIGN_OR_RETURN(records::Token record, Load(name));
  if (record.info().has_revoke_time()) return record.info();
  *record.mutable_info()->mutable_revoke_time() = TimestampNow();
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(GiveUpLeases(db_, name, transaction));
  RETURN_IF_ERROR(Commit(caller, record, "revoked", std::move(transaction)));
  CancelCalls(record.secret_hash());
  return record.info();
}

StatusOr<records::Token> Tokens::Load(const std::string& name) const {
  ASSIGN_OR_RETURN(std::optional<records::Token> record, db_.catalog().Find(kTokens, name));
  if (record) return *std::move(record);
  return Error(v1::TOKEN_NOT_FOUND,
               Cat("there is no token ", Quoted(name), "; 'snapctl token ls' lists them"));
}

// Gives `record` a new secret, in place of any that it has.
StatusOr<v1::IssuedToken> Tokens::Issue(const Caller& caller, records::Token record,
                                        const char* verb) {
  v1::IssuedToken issued;
  *issued.mutable_token() = record.info();
  issued.set_secret(Cat(kSecretPrefix, Hex(RandomBytes(kSecretBytes))));
  const std::string former = record.secret_hash();
  record.set_secret_hash(HashOf(issued.secret()));
  snapshot::Transaction transaction;
  if (!former.empty()) {
    transaction.Erase(kTokenSecrets, Hex(former));
    RETURN_IF_ERROR(GiveUpLeases(db_, record.info().name(), transaction));
  }
  transaction.Put(kTokenSecrets, Hex(record.secret_hash()), snapshot::LinkTo(record.info().name()));
  RETURN_IF_ERROR(Commit(caller, record, verb, std::move(transaction)));
  CancelCalls(former);
  return issued;
}

Status Tokens::Commit(const Caller& caller, const records::Token& record, std::string_view verb,
                      snapshot::Transaction transaction) {
  const v1::Token& token = record.info();
  transaction.Put(kTokens, token.name(), record);
  v1::Event event;
  event.set_kind(v1::Event::TOKEN_CHANGED);
  event.set_caller(caller.name());
  event.set_detail(Cat(RoleName(token.role()), " token ", token.name(), ": ", verb));
  RETURN_IF_ERROR(db_.daemon_log().Commit(std::move(transaction), std::move(event)));
  Log(LogLevel::kInfo, RoleName(token.role()), " token ", token.name(), ": ", verb, " by ",
      caller.name());
  return OkStatus();
}

void Tokens::CancelCalls(const std::string& secret_hash) {
  const MutexLock lock(mutex_);
  for (auto [call, end] = calls_.equal_range(secret_hash); call != end; ++call) call->second();
}

uint64_t Tokens::DefaultStoredBytes() const {
  const storage::StoreStats stats = db_.store().Stats();

  const uint64_t room_bytes = std::min(stats.disk_bytes + stats.free_bytes,
                                       max_store_bytes_ > 0 ? max_store_bytes_ : UINT64_MAX);
  return std::max(room_bytes / kDefaultShare / kMiB * kMiB, kMinDefaultBytes);
}

}  // namespace snapvm::server
