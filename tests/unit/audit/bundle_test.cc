// Bundles, damaged by accident and made with ill will.

#include "audit/bundle.h"

#include <algorithm>
#include <thread>

#include "audit/parse.h"
#include "server/core/caller.h"
#include "server/core/key_file.h"
#include "server/core/lease.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/refs.h"
#include "server/upkeep/removed.h"
#include "tests/unit/audit/crafted.h"

namespace snapvm::server {
namespace {

using audit::FrameType;
using v1::Finding;
using Item = v1::BundleImport::Item;

// So many empty values of field 1.
std::string EmptyParts(uint64_t count) {
  std::string bytes(2 * count, '\0');
  for (size_t i = 0; i < bytes.size(); i += 2) bytes[i] = '\n';
  return bytes;
}

class BundleTest : public ::testing::Test {
 protected:
  std::string Export() { return there_.Export(id_).value(); }

  // And leaves the store as it was.
  ::testing::AssertionResult Refused(const std::string& bundle, std::string_view why) {
    return RefusedBy(here_, bundle, why);
  }

  Rig there_;
  Rig here_;
  const std::string id_ = there_.Create("work");
  const std::string snapshot_ = there_.Exec(id_, std::string(5000, 'o'));
};

TEST_F(BundleTest, AnImportedRecordIsTheSameRecord) {
  const v1::Trust trust = Trusting(there_.key(), there_.Head(id_));
  ASSERT_OK_AND_ASSIGN(const v1::BundleImport done, here_.Import(Export(), trust));
  EXPECT_EQ(done.sessions(0).outcome(), Item::ADDED);
  EXPECT_EQ(done.verification().caveats_size(), 0);
  EXPECT_EQ(here_.store().Stats().pages, there_.store().Stats().pages);
  EXPECT_EQ(here_.Record(id_).info().state(), v1::Session::IMPORTED);
  EXPECT_EQ(here_.Record(id_).info().labels().at("team"), "blue");
  EXPECT_TRUE(IsIntact(here_.Verify("work", trust, true)));
  EXPECT_EQ(here_.Verify("daemon").records(0).entries(), 1);

  // Passed on, it is signed by both daemons.
  const std::string again = here_.Export(id_).value();
  EXPECT_EQ(VerifyFile(again).value().keys_size(), 2);
  EXPECT_TRUE(Finds(VerifyFile(again, trust).value(), Finding::UNTRUSTED_KEY, 0));
}

TEST_F(BundleTest, EveryChangedByteAndEveryCutFails) {
  const std::string bundle = Export();
  const auto passes = [](const std::string& bytes) {
    return VerifyFile(bytes).value_or(v1::Verification()).intact();
  };
  ASSERT_TRUE(passes(bundle));
  for (size_t i = 0; i < bundle.size(); ++i) {
    std::string changed = bundle;
    changed[i] = static_cast<char>(changed[i] ^ 1 << i % 8);
    ASSERT_FALSE(passes(changed)) << i;
    ASSERT_FALSE(i % 5 == 0 && passes(bundle.substr(0, i))) << i;
  }
  EXPECT_TRUE(Refused(bundle.substr(0, bundle.size() - 1), "cut short"));
  EXPECT_TRUE(Refused(bundle + "\n", "more follows its end"));
}

TEST_F(BundleTest, WhatIsNoBundleIsCalledWhatItIs) {
  EXPECT_TRUE(Refused("", "empty"));
  EXPECT_TRUE(Refused("hello", "not an audit bundle"));
  EXPECT_TRUE(Refused("\x1f\x8b\x08", "compressed"));
  EXPECT_TRUE(Refused("snapvm audit bundle 1\r\nH", "line ends"));
  EXPECT_EQ(ReasonOf(VerifyFile("snapvm audit bundle 3\n").status()), v1::BUNDLE_TOO_NEW);
}

TEST_F(BundleTest, ASignedBundleStillNamesTheEntryThatWasMovedOrDropped) {
  Frames frames = Split(Export());  // The header, and then the entries.
  std::swap(frames[2], frames[3]);
  EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_)).value(), Finding::REORDERED, 2));
  frames.erase(frames.begin() + 3);
  EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_)).value(), Finding::DROPPED, 2));
  frames.erase(frames.begin() + 2);
  EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_)).value(), Finding::CUT_OFF, 2));
}

TEST_F(BundleTest, AnObjectOfFormat1UnpacksToNoMoreThanAPage) {
  Frames frames = WithObjects(Split(Export()), ObjectsIn(Export()), /*format=*/1);
  // A zstd frame of one block, in which one byte stands for 128 KiB.
  const std::string bomb("\x01\x28\xb5\x2f\xfd\x00\x58\x03\x00\x10s", 11);
  frames.emplace_back(FrameType::kObject,
                      Cat(audit::Hash::Of(std::string(128 * kKiB, 's')).bytes(), bomb));
  EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_, /*format=*/1)).value(), Finding::DAMAGED, 0,
                    "do not unpack"));
}

TEST_F(BundleTest, MalformedTreesAreRefused) {
  const std::vector<std::pair<std::string, Rig::SnapshotEdit>> cases = {
      {"in place of a page", [](auto& it) { it.mutable_memory()->set_size_bytes(kPageBytes); }},
      {"wrong level", [](auto& it) { it.mutable_disk()->set_size_bytes(kPageBytes); }},
      {"miscounts", [](auto& it) { it.mutable_disk()->set_data_pages(7); }},
      {"root is malformed", [](auto& it) { it.mutable_disk()->set_root("short"); }},
      {"the limit is",
       [](auto& it) { it.mutable_devices()->mutable_volume()->set_size_bytes(kGiB); }},
      {"malformed CommandTable", [](auto& it) { it.mutable_commands()->set_content("\xff"); }},
      {"past its end", [&](records::Snapshot& it) {
         *it.mutable_devices() =
             snapshot::WriteBlob(there_.db().volumes(), std::string(9000, 'd')).value();
         it.mutable_devices()->mutable_volume()->set_size_bytes(kPageBytes);
       }}};
  for (const auto& [why, edit] : cases) {
    const std::string id = there_.Create("bad");
    there_.Exec(id, "", edit);
    EXPECT_TRUE(Finds(there_.Verify(id, {}, true), Finding::DAMAGED, 3)) << why;
    EXPECT_TRUE(FailsWith(there_.Export(id), why));
  }
}

TEST_F(BundleTest, WhatThisDaemonWouldNotMakeIsRefused) {
  const std::vector<std::pair<std::string, Rig::SnapshotEdit>> cases = {
      {"CPUs", [](auto& it) { it.mutable_info()->mutable_machine()->set_cpus(4096); }},
      {"no size", [](auto& it) { it.mutable_info()->clear_machine(); }},
      {"machine's size",
       [](auto& it) { it.mutable_info()->mutable_machine()->set_memory_bytes(kGiB); }},
      {"impossible time",
       [](auto& it) { it.mutable_info()->mutable_create_time()->set_nanos(-1); }}};
  for (const auto& [why, edit] : cases) {
    EXPECT_TRUE(Refused(there_.Export(there_.Create("bad", snapshot::NewId(), edit)).value(), why));
  }
  EXPECT_TRUE(Refused(there_.Export(there_.Create("../\x1b[2J")).value(), "valid session name"));
}

TEST_F(BundleTest, AFewPagesCannotStandForMoreThanMemoryHolds) {
  const auto blob = [&](uint64_t parts) {
    return snapshot::WriteBlob(there_.db().volumes(), EmptyParts(parts)).value();
  };
  const records::Blob endless = blob(audit::kMaxMessageParts + 1);
  const std::vector<std::pair<std::string, Rig::SnapshotEdit>> cases = {
      {"malformed CommandTable", [&](auto& it) { *it.mutable_commands() = endless; }},
      {"malformed GuestNetwork", [&](auto& it) { *it.mutable_names() = endless; }},
      {"1024 commands", [&](auto& it) { *it.mutable_commands() = blob(1025); }},
      {"a blob of", [](auto& it) { it.mutable_devices()->mutable_content()->resize(17 * kMiB); }}};
  for (const auto& [why, edit] : cases) {
    const std::string id = there_.Create("bad", snapshot::NewId(), edit);
    EXPECT_TRUE(Finds(there_.Verify(id, {}, true), Finding::DAMAGED, 1, why));
  }
}

TEST(ParseBoundedTest, CountsPartsAtAnyDepthAndNotBytes) {
  records::StoredEntry large;
  large.mutable_seal()->resize(2 * audit::kMaxMessageParts);
  records::StoredEntry parsed;
  EXPECT_TRUE(audit::ParseBounded(large.SerializeAsString(), parsed));
  EXPECT_EQ(parsed.seal().size(), large.seal().size());
  EXPECT_FALSE(audit::ParseBounded(large.SerializeAsString().substr(1), parsed));

  records::Entry entry;
  entry.mutable_session()->mutable_open_steps()->Resize(audit::kMaxMessageParts, 1);
  EXPECT_FALSE(audit::ParseBounded(entry.SerializeAsString(), entry));
}

TEST_F(BundleTest, EntriesPastTheirLimitAreRefusedBeforeTheRestIsRead) {
  const std::string bundle = Export();
  const Fd file = MakeMemoryFile("bundle", bundle).value();
  const auto quiet = [](std::string_view, uint64_t, uint64_t) { return OkStatus(); };
  audit::BundleReader cut(file.get(), bundle.size() - 1, nullptr);
  EXPECT_TRUE(FailsWith(cut.VerifyStructure({}, quiet, kKiB), "entries take more than the limit"));
}

TEST_F(BundleTest, AnIndexThatOutgrowsTheReadersMemoryMovesIntoAFile) {
  Frames frames = Split(Export());
  audit::BlockBuilder block;
  for (int i = 0; i < 400'000; ++i) {
    const std::string content = Cat(i);
    if (!block.HasRoomFor(content)) frames.emplace_back(FrameType::kBlock, block.Finish());
    block.Add(audit::Hash::Of(content), content);
  }
  EXPECT_TRUE(Refused(Join(frames, there_), "holds pages that no entry stands on"));
}

TEST_F(BundleTest, AnEntryThatIsLargerThanAReportIsImported) {
  there_.Change(id_, [](SessionChange& change) {
    v1::Event event;
    event.set_caller(std::string(kMiB + kKiB, 'c'));
    change.AddEvent(v1::Event::CALL_REFUSED, "", std::move(event));
  });
  ASSERT_OK(here_.Import(Export()));
  EXPECT_EQ(here_.Head(id_), there_.Head(id_));
}

TEST_F(BundleTest, AnExporterCannotQuietlyLeaveOutASnapshot) {
  Frames frames = Split(Export());
  frames.erase(std::ranges::find(frames, std::pair(FrameType::kSnapshot, snapshot_)));
  EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_)).value(), Finding::DROPPED, 3, snapshot_));
  there_.Write({{"snapshot/" + snapshot_, std::nullopt}});
  EXPECT_TRUE(FailsWith(there_.Export(id_), "no removal is on record"));
}

TEST_F(BundleTest, AnAncestorsSnapshotMayHaveBeenRemovedAfterTheFork) {
  there_.Exec(id_);
  const std::string fork = there_.Fork(id_, "fork");
  ASSERT_OK(there_.daemon().purger.DeleteSnapshot(snapshot_, Request()));
  ASSERT_OK(here_.Import(there_.Export(fork).value()));
  EXPECT_EQ(VerifyFile(here_.Export(id_).value()).value().records(0).absent_snapshots(), 1);
}

TEST_F(BundleTest, ABundlesNamesHideNoEvidenceThatIsHere) {
  const std::string mine = here_.Create("work");
  const std::string snapshot = here_.Exec(mine);
  here_.Remove(mine);
  const std::string digits = snapshot.substr(0, 12);
  there_.Fork(id_, digits);
  ASSERT_OK(here_.Import(Export()));
  for (const std::string& ref : {std::string("work"), digits}) {
    ASSERT_OK_AND_ASSIGN(const ResolvedRef found,
                         ResolveRef(here_.db(), here_.sessions(), Caller(), ref, RefTime::kLatest));
    EXPECT_EQ(found.snapshot.info().id(), snapshot) << ref;
  }
}

TEST_F(BundleTest, APurgeThatIsCutShortIsFinishedAfterTheNextStart) {
  const std::string bundle = Export();
  ASSERT_OK(here_.Import(bundle));
  here_.daemon().shutdown.Set();
  ASSERT_OK(here_.daemon().purger.PurgeSession(id_, "", Request()));
  here_.Restart();
  ASSERT_OK(LockSnapshot(here_.db(), snapshot_));
  EXPECT_TRUE(Refused(bundle, "still being purged"));

  ASSERT_OK_AND_ASSIGN(Lease sweeper,
                       StartPurging(here_.db(), here_.sessions(), here_.daemon().purger,
                                    here_.daemon().shutdown, {}));
  const Deadline deadline = After(std::chrono::minutes(1));
  while (here_.store().Read("erasure/" + id_).value() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  sweeper.Release();
  ASSERT_OK(here_.store().Scan("", "", [&](std::string_view key, std::string_view) {
    EXPECT_TRUE(key.find(id_) == key.npos && !key.starts_with("snapshot")) << key;
    return true;
  }));
  ASSERT_OK(here_.Import(bundle));
  EXPECT_TRUE(IsIntact(here_.Verify(id_, {}, true)));
}

TEST_F(BundleTest, ImportingAgainAddsOnlyWhatIsNew) {
  const std::string shorter = Export();
  there_.Exec(id_);
  const auto outcome = [&](const std::string& bundle) {
    return here_.Import(bundle).value().sessions(0).outcome();
  };
  EXPECT_EQ(outcome(shorter), Item::ADDED);
  EXPECT_EQ(outcome(Export()), Item::EXTENDED);
  const std::string before = here_.Fingerprint();
  EXPECT_EQ(outcome(Export()), Item::UNCHANGED);
  EXPECT_EQ(outcome(shorter), Item::UNCHANGED);
  EXPECT_EQ(here_.Fingerprint(), before);
  EXPECT_TRUE(IsIntact(here_.Verify(id_, Trusting(there_.key(), there_.Head(id_)), true)));

  ASSERT_OK(here_.daemon().purger.PurgeSession(id_, "", Request()));
  EXPECT_EQ(outcome(shorter), Item::ADDED);
  EXPECT_EQ(there_.Import(shorter).value().sessions(0).outcome(), Item::UNCHANGED);
}

TEST_F(BundleTest, ABundleCannotTakeOverASessionsId) {
  here_.Create("mine", id_);
  EXPECT_TRUE(Refused(Export(), "this daemon's own"));
  here_.Exec(id_);
  EXPECT_TRUE(Refused(Export(), "another history"));
}

TEST_F(BundleTest, AnImportedRecordGoesOnOnlyUnderItsOwnKey) {
  ASSERT_OK(here_.Import(Export()));
  v1::Trust both = Trusting(there_.key());
  there_.Restart(RandomKeyText(RandomBytes(32)));
  both.add_keys(there_.key());
  there_.Exec(id_);
  EXPECT_TRUE(Refused(Export(), "signed with the key"));
  EXPECT_TRUE(FailsWith(here_.Import(Export(), both), "another key"));
}

TEST_F(BundleTest, ABundleCannotTakeOverASnapshotsIdEvenOnceThatIsRemoved) {
  const std::string mine = here_.Create("mine");
  const std::string taken = here_.Exec(mine);
  here_.Exec(mine);
  there_.Exec(id_, "", [&](auto& snapshot) { snapshot.mutable_info()->set_id(taken); });
  EXPECT_TRUE(Refused(Export(), "differs from the one of that id"));
  ASSERT_OK(here_.daemon().purger.DeleteSnapshot(taken, Request()));
  EXPECT_TRUE(Refused(Export(), "differs from the one of that id"));
}

TEST_F(BundleTest, ABundleCannotAddASnapshotOrAForkToALocalSession) {
  const std::string mine = here_.Create("mine");
  const std::string planted =
      there_.Exec(id_, "", [&](auto& snapshot) { snapshot.mutable_info()->set_session_id(mine); });
  ASSERT_OK(here_.Import(Export()));
  EXPECT_TRUE(FailsWith(LockSnapshot(here_.db(), planted), "has been removed"));

  const std::string fork = there_.Fork(there_.Create("namesake", mine), "fork");
  there_.Write({{"session/" + mine, std::nullopt}});
  ASSERT_OK(here_.Import(there_.Export(fork).value()));
  EXPECT_TRUE(IsIntact(here_.Verify(mine)));
  EXPECT_EQ(VerifyFile(here_.Export(mine).value()).value().records_size(), 1);
}

TEST_F(BundleTest, AStrangerUnderAPurgedParentsIdDoesNotSpoilItsFork) {
  const std::string fork = here_.Fork(here_.Create("parent", id_), "fork");
  here_.Remove(id_);
  ASSERT_OK(here_.daemon().purger.PurgeSession(id_, "", Request()));
  ASSERT_OK(here_.Import(Export()));
  EXPECT_TRUE(IsIntact(here_.Verify(fork)));
  EXPECT_EQ(VerifyFile(here_.Export(fork).value()).value().records_size(), 1);
}

TEST_F(BundleTest, ABundleHasForksAndAncestorsUpToTheForkButNoSiblings) {
  const std::string child = there_.Fork(id_, "child");
  there_.Fork(id_, "sibling");
  const std::string later = there_.Exec(id_);
  there_.Exec(child);
  there_.Fork(child, "grandchild");
  ASSERT_OK_AND_ASSIGN(const v1::BundleImport done, here_.Import(there_.Export(child).value()));
  std::vector<std::string> names;
  for (const Item& item : done.sessions()) names.push_back(item.name());
  EXPECT_EQ(names, (std::vector<std::string>{"child", "grandchild", "work"}));
  EXPECT_EQ(here_.Record(id_).last_event(), 3);
  EXPECT_FALSE(LockSnapshot(here_.db(), later).ok());
  for (const std::string& name : names) EXPECT_TRUE(IsIntact(here_.Verify(name, {}, true)));
  EXPECT_EQ(VerifyFile(there_.Export(child, true).value()).value().records_size(), 2);
}

TEST_F(BundleTest, ARemovedSnapshotIsLeftOutAndSaidToBe) {
  there_.Exec(id_);
  ASSERT_OK(there_.daemon().purger.DeleteSnapshot(snapshot_, Request()));
  ASSERT_OK_AND_ASSIGN(const v1::BundleImport done, here_.Import(Export()));
  EXPECT_EQ(done.verification().records(0).removed_snapshots(), 1);
  EXPECT_TRUE(IsIntact(here_.Verify(id_, {}, true)));
}

TEST(ObjectTableTest, KeepsEveryIdWhenItMovesIntoAFile) {
  constexpr uint64_t kCount = 400'000;  // Past what it keeps in memory.
  const auto id = [](uint64_t i) { return audit::Hash::Of(Cat(i)); };
  const TempDirectory scratch;
  audit::ObjectTable table(audit::IndexFilesIn(scratch.path()));
  for (uint64_t i = 0; i < kCount; ++i) ASSERT_TRUE(table.Insert(id(i), {i}).ok());
  for (uint64_t i = 0; i < kCount; i += 97) {
    ASSERT_EQ(table.Find(id(i)).value_or(audit::ObjectTable::Value{kCount}).first, i);
  }
  EXPECT_FALSE(table.Find(id(kCount)));
}

}  // namespace
}  // namespace snapvm::server
