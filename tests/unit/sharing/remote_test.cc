#include <map>
#include <random>
#include <set>
#include <thread>

#include "proto/errors.h"
#include "server/sharing/blocks.h"
#include "server/sharing/ownership.h"
#include "storage/remote/pack.h"
#include "tests/support/memory_bucket.h"
#include "tests/support/pages.h"
#include "tests/support/test_store.h"

namespace snapvm::server {
namespace {

using Item = v1::RemoteItem;
using Role = PushOffer::Role;
using storage::ObjectId;
using storage::Sealer;

const std::string kBucketId(32, 'b');
const std::string kKey(32, 'k');

Status Unwatched(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

// One daemon's view of a bucket.
struct Host {
  explicit Host(const std::shared_ptr<MemoryBucket>& bucket)
      : ledger(catalog, bucket, Sealer(kBucketId, kKey)) {}

  // Reads the count, and writes it back one higher.
  Status Count() {
    return ledger.Append(
        [this]() -> StatusOr<records::LedgerEntry> {
          records::LedgerEntry entry;
          Item& item = *entry.add_sessions()->mutable_item();
          item.set_id("count");
          item.set_last_step(count() + 1);
          return entry;
        },
        transfer);
  }

  uint64_t count() const {
    const auto found = ledger.Find(kSharedSessions, "count").value();
    return found ? found->item().last_step() : 0;
  }

  TempDirectory directory;
  std::unique_ptr<storage::Store> store =
      storage::Store::Open({directory.path() + "/store"}).value();
  snapshot::Catalog catalog{*store};
  Ledger ledger;
  storage::Transfer transfer{{}, Unwatched};
};

TEST(Sealer, NoChangedByteOpensAndNorDoesAnotherFilesOrBuckets) {
  for (const std::string& key : {std::string(), kKey}) {
    const Sealer sealer(kBucketId, key);
    const std::string sealed = sealer.Seal("packs/1", "some content");
    EXPECT_EQ(sealer.Open("packs/1", sealed, 12).value(), "some content");
    EXPECT_EQ(sealed.find("some content") == std::string::npos, !key.empty());
    EXPECT_FALSE(sealer.Open("packs/1", sealed, 11).ok());
    EXPECT_FALSE(sealer.Open("packs/2", sealed, 12).ok());
    EXPECT_FALSE(Sealer(std::string(32, 'c'), key).Open("packs/1", sealed, 12).ok());
    for (size_t i = 0; i < sealed.size(); ++i) {
      std::string changed = sealed;
      changed[i] ^= 1;
      EXPECT_EQ(ReasonOf(sealer.Open("packs/1", changed, 12).status()), v1::REMOTE_DAMAGED) << i;
      EXPECT_FALSE(sealer.Open("packs/1", sealed.substr(0, i), 12).ok()) << i;
    }
  }
}

TEST(Sealer, AHostWithAKeyTakesNothingThatWasSealedWithNone) {
  const Sealer plain(kBucketId, "");
  EXPECT_FALSE(Sealer(kBucketId, kKey).Open("p", plain.Seal("p", std::string(99, 'x')), 99).ok());
  EXPECT_EQ(ReasonOf(Sealer::FromFormatFile(plain.FormatFile(), kKey).status()),
            v1::REMOTE_KEY_WRONG);
}

TEST(Ledger, EachWriterHasSeenEveryEntryBeforeItsOwn) {
  const auto bucket = std::make_shared<MemoryBucket>();
  std::vector<std::unique_ptr<Host>> hosts(3);
  for (auto& host : hosts) host = std::make_unique<Host>(bucket);
  {
    std::vector<std::jthread> threads;
    threads.reserve(hosts.size());
    for (const auto& host : hosts) {
      threads.emplace_back([&host] {
        for (int i = 0; i < 25; ++i) EXPECT_OK(host->Count());
      });
    }
  }
  Host newcomer(bucket);
  ASSERT_OK(newcomer.ledger.CatchUp(newcomer.transfer));
  EXPECT_EQ(newcomer.count(), 75);
  EXPECT_EQ(bucket->files.size(), 75);
}

TEST(Ledger, AWriterKnowsItsOwnEntryWhenTheAnswerWasLost) {
  const auto bucket = std::make_shared<MemoryBucket>();
  bucket->loses_answers = true;
  Host host(bucket);
  ASSERT_OK(host.Count());
  EXPECT_EQ(host.count(), 1);
}

TEST(Ledger, AHoleIsNeverTakenForTheEnd) {
  const auto whole = std::make_shared<MemoryBucket>();
  Host writer(whole);
  for (int i = 0; i < 21; ++i) ASSERT_OK(writer.Count());
  for (auto file = whole->files.begin(); std::next(file) != whole->files.end(); ++file) {
    const auto bucket = std::make_shared<MemoryBucket>();
    bucket->files = whole->files;
    bucket->files.erase(file->first);
    Host reader(bucket);
    EXPECT_TRUE(FailsWith(reader.ledger.CatchUp(reader.transfer), file->first + " is missing"));
  }
}

TEST(Ledger, AHostNoticesThatTheBucketWasPutBackAndWrittenAnew) {
  const auto bucket = std::make_shared<MemoryBucket>();
  Host first(bucket);
  for (int i = 0; i < 2; ++i) ASSERT_OK(first.Count());
  bucket->files.erase(std::prev(bucket->files.end()));
  Host second(bucket);
  for (int i = 0; i < 2; ++i) ASSERT_OK(second.Count());
  EXPECT_EQ(ReasonOf(first.ledger.CatchUp(first.transfer)), v1::REMOTE_DAMAGED);
  EXPECT_TRUE(FailsWith(first.Count(), "does not follow"));
}

TEST(Ledger, AnEntryOfALaterFormatStopsReadersAndWriters) {
  const auto bucket = std::make_shared<MemoryBucket>();
  Host host(bucket);
  records::LedgerEntry entry;
  entry.set_format(storage::kBucketFormat + 1);
  const std::string path = "ledger/" + snapshot::KeyPart(1);
  bucket->files[path] = host.ledger.sealer().Seal(path, entry.SerializeAsString());
  EXPECT_EQ(ReasonOf(host.ledger.CatchUp(host.transfer)), v1::REMOTE_TOO_NEW);
  EXPECT_EQ(ReasonOf(host.Count()), v1::REMOTE_TOO_NEW);
  EXPECT_EQ(bucket->files.size(), 1);
}

TEST(Blocks, NeighboursShareARequestAndDamageCostsOnlyItsBlock) {
  const auto bucket = std::make_shared<MemoryBucket>();
  Host host(bucket);
  storage::PackBuilder builder;
  std::vector<ObjectId> ids;
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    builder.Add(ids.emplace_back(ObjectId::Of(NoisePages(seed))), NoisePages(seed));
  }
  records::LedgerEntry entry;
  std::string file = std::move(builder).Seal(host.ledger.sealer(), *entry.mutable_pack());
  file[100] ^= 1;
  bucket->files[storage::PackPath(entry.pack().name())] = file;
  ASSERT_OK(host.ledger.Append([&] { return entry; }, host.transfer));

  BlockQueue queue(*host.store, host.ledger, host.transfer);
  for (const ObjectId& id : ids) queue.Add(*host.ledger.Find(kPlaces, id.bytes()).value(), id);
  EXPECT_TRUE(FailsWith(queue.Fetch(), "fails its check"));
  EXPECT_EQ(bucket->part_reads, 1);
  const size_t lost = entry.pack().blocks(0).ids().size() / ObjectId::kBytes;
  for (size_t i = 0; i < ids.size(); ++i) EXPECT_EQ(host.store->Get(ids[i]).ok(), i >= lost) << i;

  // A block that is whole, and is not the one that the ledger promised.
  const records::Place last = *host.ledger.Find(kPlaces, ids.back().bytes()).value();
  EXPECT_TRUE(FailsWith(FetchObject(*host.store, host.ledger, last, ids[0], host.transfer),
                        "lacks the page"));
}

// Hosts that work, release, pull and claim at random, as Session does it. Any step can be the last
// before a crash. A record is a string, with a letter for the writer of each entry.
class Handovers {
 public:
  explicit Handovers(uint64_t seed) : random_(seed) { copies_[0] = {"0", false, {"first"}}; }

  void Step() {
    const size_t host = random_() % copies_.size();
    Copy& copy = copies_[host];
    const bool crash = random_() % 3 == 0;
    switch (random_() % 5) {
      case 0:
        if (!copy.released) Write(host);
        return Push(host, copy.released ? Role::kCopy : Role::kOwn);
      case 1:
        if (!copy.released && shared_) {
          Write(host);
          copy.released = true;
        }
        if (copy.released && !crash) Push(host, Role::kRelease);
        return;
      case 2:
        if (copy.released && in_bucket_.starts_with(copy.record)) copy.record = in_bucket_;
        return;
      case 3:
        // A released copy is restored from another host's backup, over one that owns nothing.
        if (const Copy& other = copies_[random_() % copies_.size()];
            other.released && copy.released && other.claims.size() == 1 && shared_ &&
            (shared_->item().kind() == Item::RELEASED_SESSION ||
             !std::ranges::count(copy.claims, shared_->claim())) &&
            other.record == in_bucket_) {
          copy = other;
        }
        return;
      default:
        return Claim(host, crash);
    }
  }

  int owners() const { return std::ranges::count(copies_, false, &Copy::released); }
  bool one_history() const {
    return std::ranges::all_of(copies_, [&](const Copy& a) {
      return std::ranges::all_of(copies_, [&](const Copy& b) {
        return a.record.starts_with(b.record) || b.record.starts_with(a.record);
      });
    });
  }
  size_t writers() const { return std::set<char>(in_bucket_.begin(), in_bucket_.end()).size(); }

 private:
  struct Copy {
    std::string record;
    bool released = true;
    std::vector<std::string> claims;
  };

  static std::string HeadOf(const std::string& record) {
    return Cat(record.size(), ":", Hex(ObjectId::Of(record).bytes()));
  }

  void Write(size_t host) { copies_[host].record += Cat(host); }

  void Push(size_t host, Role role) {
    const std::string& record = copies_[host].record;
    if (record.empty()) return;
    PushOffer offer{.role = role};
    offer.claims = copies_[host].claims;
    offer.item.set_record_head(HeadOf(record));
    const auto next = CheckOffer(offer, shared_, record.starts_with(in_bucket_));
    ASSERT_OK(next);
    if (!*next) return;
    shared_ = *next;
    in_bucket_ = record;
  }

  void Claim(size_t host, bool crash) {
    Copy& copy = copies_[host];
    if (!copy.released || copy.record.empty()) return;
    records::Session session;
    session.mutable_claims()->Add(copy.claims.begin(), copy.claims.end());
    session.set_last_event(copy.record.size());
    session.mutable_info()->set_record_head(HeadOf(copy.record));
    if (!CheckClaim(session, shared_).ok()) return;
    copy.claims = ClaimsForAttempt(session, *shared_);
    if (crash && random_() % 2 == 0) return;
    shared_->set_claim(copy.claims.back());
    shared_->mutable_item()->set_kind(Item::OWNED_SESSION);
    if (crash) return;
    copy.claims = {copy.claims.back()};
    copy.released = false;
    Write(host);
  }

  std::mt19937_64 random_;
  std::array<Copy, 3> copies_;
  std::optional<records::SharedSession> shared_;
  std::string in_bucket_;
};

TEST(Ownership, TwoHostsNeverExtendOneHistoryAndTheSessionKeepsMoving) {
  size_t writers = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Handovers model(seed);
    for (int i = 0; i < 1000; ++i) {
      ASSERT_NO_FATAL_FAILURE(model.Step()) << "seed " << seed << ", step " << i;
      ASSERT_LE(model.owners(), 1) << "seed " << seed << ", step " << i;
      ASSERT_TRUE(model.one_history()) << "seed " << seed << ", step " << i;
    }
    writers += model.writers();
  }
  EXPECT_EQ(writers, 20 * 3);
}

TEST(Ownership, AnOwnerRestoredFromABackupCannotOverwriteWhatFollowed) {
  const auto at = [](int entries, const char* claim, Item::Kind kind) {
    records::SharedSession session;
    session.set_claim(claim);
    session.mutable_item()->set_kind(kind);
    session.mutable_item()->set_record_head(Cat(entries, ":", std::string(64, 'a')));
    return session;
  };
  const PushOffer stale{at(9, "", Item::KIND_UNSPECIFIED).item(), {"ours"}, Role::kOwn};
  for (const auto& [theirs, follows] : {std::pair(at(12, "ours", Item::OWNED_SESSION), false),
                                        std::pair(at(7, "ours", Item::OWNED_SESSION), false),
                                        std::pair(at(7, "ours", Item::RELEASED_SESSION), true),
                                        std::pair(at(9, "theirs", Item::OWNED_SESSION), true)}) {
    EXPECT_EQ(ReasonOf(CheckOffer(stale, theirs, follows).status()), v1::SESSION_ELSEWHERE);
  }
}

}  // namespace
}  // namespace snapvm::server
