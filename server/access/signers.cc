#include "server/access/signers.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "proto/errors.h"
#include "server/access/scoped_secret.h"

namespace snapvm::server {
namespace {

std::string SignerKey(const Signers::Signer& signer) { return signer.session_id + signer.maker; }

// Hashes what comes before the secret once, so that a long path makes no search slower.
class SignatureCheck {
 public:
  explicit SignatureCheck(const v1::FileSignature& signature)
      : digest_(signature.digest()),
        suffix_(signature.has_expiry() ? Cat(":", signature.expiry()) : "") {
    const std::string prefix =
        Cat(signature.path(), signature.write() ? ":write:" : ":read:", signature.user(), ":");
    ready_ = start_ && trial_ && EVP_DigestInit_ex(start_.get(), EVP_sha256(), nullptr) == 1 &&
             EVP_DigestUpdate(start_.get(), prefix.data(), prefix.size()) == 1;
  }

  bool IsMadeWith(const std::string& secret) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    return ready_ && EVP_MD_CTX_copy_ex(trial_.get(), start_.get()) == 1 &&
           EVP_DigestUpdate(trial_.get(), secret.data(), secret.size()) == 1 &&
           EVP_DigestUpdate(trial_.get(), suffix_.data(), suffix_.size()) == 1 &&
           EVP_DigestFinal_ex(trial_.get(), digest.data(), &size) == 1 && size == digest_.size() &&
           CRYPTO_memcmp(digest.data(), digest_.data(), size) == 0;
  }

 private:
  using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

  const std::string digest_;
  const std::string suffix_;
  const Context start_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  const Context trial_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  bool ready_ = false;
};

}  // namespace

void Signers::Put(Signer signer) {
  const auto entry = std::make_shared<const Signer>(std::move(signer));
  const MutexLock lock(mutex_);
  PutFirst(entry);
}

void Signers::EraseIf(const std::function<bool(const Signer&)>& ended) {
  uint64_t rank = UINT64_MAX;
  for (std::vector<Entry> batch = Older(rank); !batch.empty(); batch = Older(rank)) {
    for (const Entry& signer : batch) {
      if (!ended(*signer)) continue;
      const MutexLock lock(mutex_);
      if (IsCurrent(signer)) by_rank_.erase(ranks_.extract(SignerKey(*signer)).mapped());
    }
  }
}

StatusOr<Signers::Signer> Signers::Find(const v1::FileSignature& signature) {
  SignatureCheck check(signature);
  const auto search = [&](const std::vector<Entry>& batch) -> Entry {
    const auto found = std::ranges::find_if(
        batch, [&](const Entry& signer) { return check.IsMadeWith(signer->secret); });
    return found != batch.end() ? *found : nullptr;
  };
  MutexLock lock(mutex_);
  const uint64_t start = next_rank_;
  lock.unlock();

  uint64_t rank = start;
  Entry found = search(Older(rank));
  bool rationed = false;
  while (found == nullptr && !rationed) {
    const std::vector<Entry> batch = Older(rank);
    if (batch.empty()) break;
    rationed = !Spend(static_cast<double>(batch.size()));
    if (!rationed) found = search(batch);
  }
  // It may have been moved to the front behind our back.
  if (found == nullptr) found = search(NewerThan(start));
  if (found == nullptr && !rationed) return InvalidSignature();
  if (found == nullptr) {
    return Error(v1::NO_CAPACITY, "the daemon is checking too many signatures; try again");
  }
  lock.lock();
  if (IsCurrent(found)) PutFirst(found);
  return *found;
}

std::vector<Signers::Entry> Signers::Older(uint64_t& rank) {
  std::vector<Entry> batch;
  const MutexLock lock(mutex_);
  for (auto it = by_rank_.lower_bound(rank);
       it != by_rank_.begin() && batch.size() < allowance_.free;) {
    rank = (--it)->first;
    batch.push_back(it->second);
  }
  return batch;
}

std::vector<Signers::Entry> Signers::NewerThan(uint64_t rank) {
  std::vector<Entry> batch;
  const MutexLock lock(mutex_);
  for (auto it = by_rank_.lower_bound(rank); it != by_rank_.end(); ++it) {
    batch.push_back(it->second);
  }
  return batch;
}

bool Signers::Spend(double hashes) {
  const MutexLock lock(mutex_);
  const Deadline now = Clock::now();
  const std::chrono::duration<double> passed = now - std::exchange(refilled_, now);
  left_ = std::min(allowance_.burst, left_ + passed.count() * allowance_.per_second);
  if (left_ < hashes) return false;
  left_ -= hashes;
  return true;
}

void Signers::PutFirst(const Entry& signer) {
  const auto [place, is_new] = ranks_.try_emplace(SignerKey(*signer));
  if (!is_new) by_rank_.erase(place->second);
  place->second = next_rank_++;
  by_rank_.emplace(place->second, signer);
}

bool Signers::IsCurrent(const Entry& signer) {
  const auto place = ranks_.find(SignerKey(*signer));
  return place != ranks_.end() && by_rank_.at(place->second) == signer;
}

}  // namespace snapvm::server
