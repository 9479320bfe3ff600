#include "server/access/vault.h"

#include <sodium.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "policy/request_forms.h"
#include "policy/rulebook.h"
#include "proto/times.h"
#include "server/net/http_reader.h"
#include "server/records/paging.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxSecrets = 1024;
// A shorter one would turn up in answers by chance, and be masked there.
constexpr size_t kMinValueBytes = 8;
// A guest could find a shorter one by sending guesses, and reading which its record redacts.
constexpr size_t kMinUnguessableBytes = 16;
constexpr int kMaxListed = 16;
constexpr size_t kMaxFieldNameBytes = 128;
constexpr size_t kNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
constexpr size_t kTagBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;

const unsigned char* Bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// Whoever can edit the store but lacks the key cannot have a value sent elsewhere.
std::string BoundData(const v1::Secret& info) {
  return Cat(info.name(), "\n", absl::StrJoin(info.hosts(), "\n"), "\n");
}

std::string Seal(const Secret& secret, const std::string& key) {
  const std::string bound = BoundData(secret.info);
  std::string sealed = RandomBytes(kNonceBytes);
  sealed.resize(kNonceBytes + secret.value.size() + kTagBytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(
      reinterpret_cast<unsigned char*>(&sealed[kNonceBytes]), nullptr, Bytes(secret.value),
      secret.value.size(), Bytes(bound), bound.size(), nullptr, Bytes(sealed), Bytes(key));
  return sealed;
}

Secret Unseal(const records::Secret& record, const std::string& key) {
  const std::string& sealed = record.sealed_value();
  const std::string bound = BoundData(record.info());
  Secret secret{record.info(), std::string(sealed.size(), '\0')};
  unsigned long long size = 0;
  const bool opened = sealed.size() > kNonceBytes &&
                      crypto_aead_xchacha20poly1305_ietf_decrypt(
                          reinterpret_cast<unsigned char*>(secret.value.data()), &size, nullptr,
                          Bytes(sealed) + kNonceBytes, sealed.size() - kNonceBytes, Bytes(bound),
                          bound.size(), Bytes(sealed), Bytes(key)) == 0;
  secret.value.resize(opened ? size : 0);
  secret.spellings = SpellingsOf(secret.value);
  secret.info.set_unreadable(!opened);
  return secret;
}

Status BadSecret(std::string_view message) { return Error(v1::INVALID_REQUEST, message); }

Status CheckValue(const std::string& value) {
  if (value.size() < kMinValueBytes || value.size() > kMaxSecretBytes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("a secret has from ", kMinValueBytes, " bytes to ",
                                         FormatSize(kMaxSecretBytes), ", not ", value.size()));
  }
  if (std::ranges::any_of(value, absl::ascii_iscntrl) ||
      absl::StripAsciiWhitespace(value) != value) {
    return BadSecret(
        "a secret goes into a header, so it is one line, with no control characters and no spaces "
        "at its ends");
  }
  return OkStatus();
}

StatusOr<std::string> NormalisedHost(std::string_view text) {
  text = ToStd(absl::StripAsciiWhitespace(ToAbsl(text)));
  const StatusOr<v1::NetworkRule> rule = policy::ParseHostAndPorts(v1::ACTION_ALLOW, text);
  if (!rule.ok() || rule->host() == "*" || policy::HostOf(*rule).range || rule->ports_size() > 1 ||
      (rule->ports_size() == 1 && rule->ports(0).last() != 0)) {
    return BadSecret(Cat(Quoted(text), " is not a host for a secret; write a name, such as ",
                         "api.example.com, *.example.com or example.com:8443"));
  }
  return policy::HostAndPort(rule->host(), rule->ports().empty() ? 443 : rule->ports(0).first());
}

StatusOr<std::string> NormalisedField(std::string_view text) {
  std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (name.empty() || name.size() > kMaxFieldNameBytes ||
      !std::ranges::all_of(name, net::IsTokenCharacter)) {
    return BadSecret(Cat(Quoted(text), " is not the name of a header or of a query parameter"));
  }
  return name;
}

Status TakeList(const policy::Rules<std::string>& given, const char* what,
                StatusOr<std::string> (*normalised)(std::string_view),
                policy::Rules<std::string>& list) {
  if (given.size() > kMaxListed) {
    return Error(v1::LIMIT_EXCEEDED, Cat("a secret has at most ", kMaxListed, " ", what));
  }
  std::set<std::string> kept;
  for (const std::string& each : given) {
    ASSIGN_OR_RETURN(std::string text, normalised(each));
    kept.insert(std::move(text));
  }
  list.Assign(kept.begin(), kept.end());
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<Vault>> Vault::Open(Database& db, const std::string& home) {
  ASSIGN_OR_RETURN(std::string key, LoadRandomKey(home, kSecretsKey, OkStatus));
  auto vault = std::make_unique<Vault>(db, std::move(key));
  // One damaged record must not keep the daemon from starting, nor cost the others.
  RETURN_IF_ERROR(db.catalog().reader().ScanKeys(kSecrets.prefix, [&](std::string_view name) {
    const StatusOr<records::Secret> record = db.catalog().Get(kSecrets, name);
    Secret secret = Unseal(record.value_or(records::Secret()), vault->key_);
    secret.info.set_name(std::string(name));
    if (secret.info.unreadable()) {
      Log(LogLevel::kWarning, "the secret ", Quoted(name), " cannot be read with ",
          kSecretsKey.name, "; restore that file, or set the secret again");
    }
    const MutexLock lock(vault->mutex_);
    vault->secrets_.emplace(name, std::make_shared<const Secret>(std::move(secret)));
    return OkStatus();
  }));
  return vault;
}

StatusOr<v1::Secret> Vault::Set(const Caller& caller, const v1::SetSecretRequest& request) {
  const std::string& name = request.name();
  if (const Status named = policy::CheckSecretName(name); !named.ok()) {
    return BadSecret(ToStd(named.message()));
  }
  RETURN_IF_ERROR(CheckValue(request.value()));
  const MutexLock changing(changes_);
  const auto former = Find(name);
  if (const MutexLock lock(mutex_); !former.ok() && secrets_.size() >= kMaxSecrets) {
    return Error(v1::LIMIT_EXCEEDED, Cat("the daemon has ", kMaxSecrets, " secrets; remove one"));
  }
  Secret secret{former.ok() ? (*former)->info : v1::Secret(), request.value(),
                SpellingsOf(request.value())};
  v1::Secret& info = secret.info;
  if (!request.hosts().empty()) {
    RETURN_IF_ERROR(TakeList(request.hosts(), "hosts", NormalisedHost, *info.mutable_hosts()));
  }
  if (info.hosts().empty()) return BadSecret("a new secret needs a host that it may be sent to");
  if (!request.hosts().empty() || !request.fields().empty()) {
    RETURN_IF_ERROR(TakeList(request.fields(), "fields", NormalisedField, *info.mutable_fields()));
  }
  info.set_name(name);
  info.set_placeholder(PlaceholderOf(name));
  info.clear_unreadable();
  *info.mutable_update_time() = TimestampNow();
  if (!info.has_create_time()) *info.mutable_create_time() = info.update_time();
  RETURN_IF_ERROR(
      Commit(caller, name, std::make_shared<const Secret>(secret),
             Cat(former.ok() ? "set again" : "set", " for ", absl::StrJoin(info.hosts(), ", "))));
  return info;
}

Status Vault::Remove(const Caller& caller, const std::string& name) {
  const MutexLock changing(changes_);
  RETURN_IF_ERROR(Find(name).status());
  return Commit(caller, name, nullptr, "removed");
}

StatusOr<std::shared_ptr<const Secret>> Vault::Find(const std::string& name) const {
  const MutexLock lock(mutex_);
  if (const auto found = secrets_.find(name); found != secrets_.end()) return found->second;
  return Error(v1::SECRET_NOT_FOUND,
               Cat("there is no secret ", Quoted(name), "; 'snapctl secret ls' lists them"));
}

std::vector<std::shared_ptr<const Secret>> Vault::For(const Destination& destination) const {
  const std::string place = policy::HostAndPort(destination.host, destination.port);
  const auto covers = [&](const std::string& host) {
    return host.starts_with('*') ? place.ends_with(std::string_view(host).substr(1))
                                 : place == host;
  };
  std::vector<std::shared_ptr<const Secret>> found;
  const MutexLock lock(mutex_);
  for (const auto& [name, secret] : secrets_) {
    const auto& hosts = secret->info.hosts();
    if (std::any_of(hosts.begin(), hosts.end(), covers)) found.push_back(secret);
  }
  return found;
}

Redactor Vault::RedactorFor(const Destination& destination) const {
  std::vector<std::shared_ptr<const Secret>> sought = For(destination);
  const auto is_long = [](const auto& each) { return each->value.size() >= kMinUnguessableBytes; };
  std::erase_if(sought, is_long);
  const MutexLock lock(mutex_);
  for (const auto& [name, secret] : secrets_) {
    if (is_long(secret)) sought.push_back(secret);
  }
  return Redactor(std::move(sought));
}

std::string Vault::DeriveKey(const std::string& purpose) const {
  std::string key(crypto_generichash_KEYBYTES, '\0');
  crypto_generichash(reinterpret_cast<unsigned char*>(key.data()), key.size(), Bytes(purpose),
                     purpose.size(), Bytes(key_), key_.size());
  return key;
}

Status Vault::Commit(const Caller& caller, const std::string& name,
                     std::shared_ptr<const Secret> secret, std::string_view verb) {
  snapshot::Transaction transaction;
  transaction.Erase(kSecrets, name);
  if (secret != nullptr) {
    records::Secret record;
    *record.mutable_info() = secret->info;
    record.set_sealed_value(Seal(*secret, key_));
    transaction.Put(kSecrets, name, record);
  }
  v1::Event event;
  event.set_kind(v1::Event::SECRET_CHANGED);
  event.set_caller(caller.name());
  event.set_detail(Cat(name, " was ", verb));
  RETURN_IF_ERROR(db_.daemon_log().Commit(std::move(transaction), std::move(event)));
  const MutexLock lock(mutex_);
  secrets_.erase(name);
  if (secret != nullptr) secrets_.emplace(name, std::move(secret));
  return OkStatus();
}

StatusOr<v1::ListSecretsResponse> Vault::List(const Caller& caller,
                                              const v1::ListSecretsRequest& request) const {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(request));
  const policy::Rulebook ceiling(caller.token().ceiling());
  const auto shown = [&](const records::Secret& record) -> std::optional<v1::Secret> {
    const std::string& name = record.info().name();
    const auto secret = Find(name);
    const bool hidden = caller.role() == v1::ROLE_AGENT && !ceiling.secrets().contains(name);
    return secret.ok() && !hidden ? std::optional((*secret)->info) : std::nullopt;
  };
  v1::ListSecretsResponse out;
  RETURN_IF_ERROR(ListPage(db_.catalog(), kSecrets, "", page, out, *out.mutable_secrets(), shown));
  return out;
}

}  // namespace snapvm::server
