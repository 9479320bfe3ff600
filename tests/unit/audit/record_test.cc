// What verification finds when someone has been at the store.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>

#include "server/core/caller.h"
#include "server/core/key_file.h"
#include "server/records/daemon_log.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/policy.h"
#include "server/session/refs.h"
#include "tests/unit/audit/rig.h"

namespace snapvm::server {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using v1::Finding;

// Entry 1 is its birth, and step N has the entries 2N and 2N+1.
class RecordTest : public ::testing::Test {
 protected:
  RecordTest() {
    for (int i = 0; i < 3; ++i) snapshots_.push_back(rig_.Exec(id_));
  }

  std::string Chain(uint64_t sequence) const { return KeyOf("chain", id_, sequence); }
  std::string Event(uint64_t sequence) const { return KeyOf("event", id_, sequence); }

  template <typename Record>
  void Edit(const std::string& key, const std::function<void(Record&)>& edit) {
    Record record;
    ASSERT_TRUE(record.ParseFromString(rig_.Read(key)));
    edit(record);
    rig_.Write({{key, record.SerializeAsString()}});
  }

  storage::Batch Everything() {
    storage::Batch all;
    const auto keep = [&](std::string_view key, std::string_view value) {
      all[std::string(key)] = std::string(value);
      return true;
    };
    EXPECT_OK(rig_.store().Scan("", "", keep));
    return all;
  }

  void RollBack(storage::Batch earlier) {
    for (const auto& [key, value] : Everything()) earlier.try_emplace(key, std::nullopt);
    rig_.Write(earlier);
  }

  Rig rig_;
  const std::string id_ = rig_.Create("work");
  std::vector<std::string> snapshots_;
};

TEST_F(RecordTest, AnUntouchedRecordIsIntactAndSaysWhatIsNotProved) {
  const v1::Verification plain = rig_.Verify(id_);
  ASSERT_TRUE(IsIntact(plain));
  EXPECT_EQ(plain.records(0).entries(), 7);
  EXPECT_EQ(plain.records(0).steps(), 4);
  EXPECT_EQ(plain.records(0).snapshots(), 4);
  EXPECT_EQ(plain.records(0).head(), rig_.Head(id_));
  EXPECT_EQ(plain.caveats_size(), 3);

  const v1::Verification full = rig_.Verify(id_, Trusting(rig_.key(), rig_.Head(id_)), true);
  ASSERT_TRUE(IsIntact(full));
  EXPECT_TRUE(full.keys_trusted() && full.head_matched());
  EXPECT_EQ(full.checked_pages(), rig_.store().Stats().pages);
  EXPECT_EQ(full.caveats_size(), 0);
}

TEST_F(RecordTest, EveryChangedByteOfAnEntryOrItsEventNamesThatEntry) {
  for (const std::string& key : {Chain(3), Event(3)}) {
    const std::string stored = rig_.Read(key);
    for (size_t i = 0; i < stored.size(); i += 3) {
      std::string changed = stored;
      changed[i] ^= 1;
      rig_.Write({{key, changed}});
      ASSERT_TRUE(Finds(rig_.Verify(id_), Finding::CHANGED, 3)) << key << " at " << i;
    }
    rig_.Write({{key, stored}});
  }
}

TEST_F(RecordTest, ADroppedEntryOrEventIsNamed) {
  rig_.Write({{Event(5), std::nullopt}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::DROPPED, 5));
  rig_.Write({{Chain(4), std::nullopt}, {Event(4), std::nullopt}});
  EXPECT_TRUE(
      Finds(rig_.Verify(id_), Finding::DROPPED, 4, "entry 4 of session 'work' was dropped"));
}

TEST_F(RecordTest, SwappedEventsOrEntriesAreNamed) {
  rig_.Write({{Event(2), rig_.Read(Event(6))}, {Event(6), rig_.Read(Event(2))}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::REORDERED, 2));
  rig_.Write({{Chain(2), rig_.Read(Chain(6))}, {Chain(6), rig_.Read(Chain(2))}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::REORDERED, 2));
}

TEST_F(RecordTest, AMissingEndAndAnAddedEventAreFound) {
  rig_.Write({{Event(8), rig_.Read(Event(7))}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::DROPPED, 8, "no entry signs"));
  rig_.Write({{Event(8), std::nullopt}, {Chain(7), std::nullopt}, {Event(7), std::nullopt}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::CUT_OFF, 7));
}

TEST_F(RecordTest, OnlyAKeptHeadShowsThatTheStoreWasRolledBackOrRewritten) {
  const storage::Batch earlier = Everything();
  const std::string earlier_head = rig_.Head(id_);
  rig_.Exec(id_, "the bad thing");
  const std::string head = rig_.Head(id_);
  EXPECT_TRUE(rig_.Verify(id_, Trusting("", earlier_head)).head_matched());

  RollBack(earlier);
  EXPECT_TRUE(IsIntact(rig_.Verify(id_, Trusting(rig_.key()))));
  EXPECT_TRUE(Finds(rig_.Verify(id_, Trusting("", head)), Finding::CUT_OFF, 8));
  rig_.Exec(id_, "something harmless");
  EXPECT_TRUE(Finds(rig_.Verify(id_, Trusting("", head)), Finding::REWRITTEN, 9));
}

TEST_F(RecordTest, EntriesSignedWithAnotherKeyAreFoundUnlessItIsTrusted) {
  const std::string own = rig_.db().daemon_log().key_file_text();
  rig_.Restart(RandomKeyText(RandomBytes(32)));
  v1::Trust both = Trusting(rig_.key());
  rig_.Exec(id_);
  rig_.Restart(own);
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::UNTRUSTED_KEY, 8));
  EXPECT_TRUE(Finds(rig_.Verify(id_, both), Finding::UNTRUSTED_KEY, 1));
  both.add_keys(rig_.key());
  EXPECT_TRUE(IsIntact(rig_.Verify(id_, both)));
}

TEST_F(RecordTest, AChangeToAnyTableThatCallsReadIsFound) {
  const storage::Batch good = Everything();
  const auto expect = [&](Finding::Kind kind, uint64_t sequence) {
    EXPECT_TRUE(Finds(rig_.Verify(id_), kind, sequence));
    RollBack(good);
  };
  v1::Step step;
  Edit<v1::Step>(KeyOf("step", id_, 2), [&](auto& each) {
    step = each;
    each.set_summary("ls");
  });
  expect(Finding::CHANGED, 5);
  Edit<records::Command>(Cat("command/", id_, "/", step.command_id()),
                         [](auto& command) { command.clear_output(); });
  expect(Finding::CHANGED, 5);
  rig_.Write({{KeyOf("step-command", id_, 1), std::nullopt}});
  expect(Finding::DROPPED, 3);
  Edit<records::StepInput>(KeyOf("step-input", id_, 0), [](auto& it) { it.set_dropped_bytes(1); });
  expect(Finding::CHANGED, 1);
  rig_.Write({{KeyOf("step", id_, 9), step.SerializeAsString()}});
  expect(Finding::CHANGED, 0);
  Edit<records::Session>("session/" + id_, [](auto& it) { it.mutable_info()->set_owner("eve"); });
  expect(Finding::CHANGED, 7);
  Edit<records::Snapshot>("snapshot/" + snapshots_[0], [](auto& it) { it.clear_disk(); });
  expect(Finding::CHANGED, 3);
  rig_.Write({{"snapshot/" + snapshots_[1], std::nullopt}});
  expect(Finding::DROPPED, 5);
  EXPECT_TRUE(IsIntact(rig_.Verify(id_)));
}

TEST_F(RecordTest, AnEntryUnderAKeyThatTheLogPassesOverIsFound) {
  rig_.Write({{Chain(0), rig_.Read(Chain(1))},
              {Event(0), rig_.Read(Event(1))},
              {Chain(1), std::nullopt},
              {Event(1), std::nullopt}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::REORDERED, 1));
}

TEST_F(RecordTest, NoEntryAfterAKeptHeadCanTellAnEndedStepAnew) {
  const v1::Trust trust = Trusting(rig_.key(), rig_.Head(id_));
  const storage::Batch good = Everything();
  rig_.Change(id_, [&](SessionChange& change) {
    v1::Step step = change.LoadStep(2).value();
    step.set_snapshot(snapshots_[0]);
    change.EndStep(step, OkStatus());
  });
  EXPECT_TRUE(Finds(rig_.Verify(id_, trust), Finding::DAMAGED, 8, "step 2 anew"));
  RollBack(good);
  rig_.Change(id_, [](SessionChange& change) {
    change.PutStepCommand(2, {});
    change.AddEvent(v1::Event::PAUSED, "");
  });
  EXPECT_TRUE(Finds(rig_.Verify(id_, trust), Finding::DAMAGED, 8, "a step that has ended"));
}

TEST_F(RecordTest, ThePolicyInForceMustBeTheLatestOnRecord) {
  const std::string key = "policy/" + id_;
  v1::Policy wide;
  wide.add_network()->set_host("*.test");
  rig_.Write({{key, wide.SerializeAsString()}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::CHANGED, 0, "a policy in force"));
  for (const v1::Policy& policy : {wide, v1::Policy()}) {
    rig_.Change(id_, [&](SessionChange& change) { RecordPolicy(change, Caller(), policy); });
    EXPECT_TRUE(IsIntact(rig_.Verify(id_)));
  }
  rig_.Write({{key, wide.SerializeAsString()}});
  EXPECT_TRUE(Finds(rig_.Verify(id_), Finding::CHANGED, 9, "the policy in force"));
}

TEST_F(RecordTest, ASnapshotMayBeNamedOrRemovedOnRecord) {
  const LockedSnapshot second = LockSnapshot(rig_.db(), snapshots_[1]).value();
  ASSERT_OK(KeepSnapshot(rig_.db(), second, "good", Request()));
  ASSERT_OK(rig_.daemon().purger.DeleteSnapshot(snapshots_[0], Request()));
  const v1::Verification result = rig_.Verify(id_, {}, true);
  ASSERT_TRUE(IsIntact(result));
  EXPECT_EQ(result.records(0).removed_snapshots(), 1);
  EXPECT_THAT(result.caveats(), Contains(HasSubstr("1 snapshot is gone, by a removal")));
}

TEST_F(RecordTest, AMissingPageIsFoundWhenPagesAreRead) {
  rig_.Exec(id_, "", [](auto& snapshot) { snapshot.mutable_disk()->set_root(RandomBytes(32)); });
  EXPECT_TRUE(IsIntact(rig_.Verify(id_)));
  EXPECT_TRUE(Finds(rig_.Verify(id_, {}, true), Finding::DAMAGED, 9, "is missing"));
}

TEST_F(RecordTest, AForkVouchesForItsParentUpToTheForkAndOutlivesIt) {
  const storage::Batch earlier = Everything();
  rig_.Exec(id_);
  const storage::Batch at_fork = Everything();
  const std::string fork = rig_.Fork(id_, "fork");
  storage::Batch with_fork = Everything();
  std::erase_if(with_fork, [&](const auto& record) { return at_fork.contains(record.first); });
  rig_.Exec(id_);
  const v1::Verification both = rig_.Verify(fork);
  ASSERT_TRUE(IsIntact(both));
  EXPECT_EQ(both.records(1).entries(), 9);

  RollBack(earlier);
  rig_.Write(with_fork);
  EXPECT_TRUE(Finds(rig_.Verify(fork), Finding::CUT_OFF, 8, "'fork' was forked at entry 9"));
  rig_.Exec(id_);
  EXPECT_TRUE(IsIntact(rig_.Verify(id_)));
  EXPECT_TRUE(Finds(rig_.Verify(fork), Finding::REWRITTEN, 9));

  rig_.Remove(id_);
  ASSERT_OK(rig_.daemon().purger.PurgeSession(id_, "", Request()));
  const v1::Verification orphan = rig_.Verify(fork);
  EXPECT_TRUE(IsIntact(orphan));
  EXPECT_THAT(orphan.caveats(), Contains(HasSubstr("is not there to be checked")));
}

TEST_F(RecordTest, AnAgentLearnsNoIdOfAnothersSnapshotFromAPrefix) {
  const std::string own = rig_.Create("own");
  rig_.Change(own, [](SessionChange& change) { change.info().set_owner("bot"); });
  const auto take = [&](const std::string& session) {
    return rig_.Exec(session, "",
                     [](auto& it) { it.mutable_info()->mutable_id()->replace(0, 8, "abcdabcd"); });
  };
  v1::Token token;
  token.set_name("bot");
  token.set_role(v1::ROLE_AGENT);
  const Caller agent(token, Need::kRead);
  const auto resolve = [&](const Caller& caller) {
    return ResolveRef(rig_.db(), rig_.sessions(), caller, "abcdabcd", RefTime::kLatest);
  };
  take(id_);
  take(id_);
  EXPECT_EQ(ReasonOf(resolve(Caller()).status()), v1::REF_AMBIGUOUS);
  EXPECT_EQ(ReasonOf(resolve(agent).status()), v1::SNAPSHOT_NOT_FOUND);
  const std::string mine = take(own);
  EXPECT_EQ(resolve(agent).value().snapshot.info().id(), mine);
  take(own);
  EXPECT_TRUE(FailsWith(resolve(agent), mine));
}

TEST_F(RecordTest, TheDaemonsOwnRecordIsAChainToo) {
  EXPECT_TRUE(IsIntact(rig_.Verify("daemon")));
  for (int i = 0; i < 3; ++i) ASSERT_OK(rig_.db().daemon_log().Commit({}, {}));
  EXPECT_EQ(rig_.Verify("daemon").records(0).entries(), 3);
  rig_.Write({{KeyOf("chain", "daemon", 2), std::nullopt}});
  EXPECT_TRUE(Finds(rig_.Verify("daemon"), Finding::DROPPED, 2, "the daemon's record"));
}

TEST_F(RecordTest, TheKeyIsKeptPrivatelyAndNeverReplacedForBeingMalformed) {
  const std::string home = rig_.home();
  const std::string path = home + "/signing.key";
  const auto reopen = [&] { return DaemonLog::Open(rig_.db().catalog(), home); };
  const std::string seed = ReadFile(path, kKiB).value().substr(0, 64);
  std::ofstream(path) << "\xEF\xBB\xBF" << seed << " \r\n";
  EXPECT_EQ(Hex(reopen().value()->signer().key()), rig_.key());
  std::ofstream(path) << seed.substr(1);
  EXPECT_TRUE(FailsWith(reopen(), "not 64 hexadecimal digits"));
  chmod(path.c_str(), 0644);
  EXPECT_TRUE(FailsWith(reopen(), "open to other users"));
}

}  // namespace
}  // namespace snapvm::server
