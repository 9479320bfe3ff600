// What a restore refuses, and which requests it reports. e2e/test_restore_files.py has the rest.

#include <gmock/gmock.h>

#include "proto/errors.h"
#include "server/api/outside_effects.h"
#include "server/api/restore_plan.h"

namespace snapvm::server {
namespace {

v1::DiskFile FileAt(const std::string& path, v1::FileInfo::Type type = v1::FileInfo::REGULAR) {
  v1::DiskFile file;
  file.mutable_info()->set_name(path);
  file.mutable_info()->set_type(type);
  return file;
}

TEST(RestorePlan, RefusesWhatNoCopyCanMake) {
  std::vector<v1::DiskFile> files(4, FileAt("/work/a"));
  files[0].mutable_info()->set_type(v1::FileInfo::DEVICE);
  files[1].add_attributes()->set_name("security.capability");
  files[2].set_immutable(true);
  for (int depth = 0; depth < 255; ++depth) *files[3].mutable_info()->mutable_name() += "/a";
  for (const v1::DiskFile& file : files) {
    EXPECT_EQ(ReasonOf(RestorePlan().Add(file)), v1::INVALID_REQUEST) << file.DebugString();
  }
  v1::DiskFile damaged = FileAt("/work", v1::FileInfo::DIRECTORY);
  damaged.set_problem("an entry is damaged");
  EXPECT_EQ(ReasonOf(RestorePlan().Add(damaged)), v1::DISK_UNREADABLE);
}

TEST(RestorePlan, RemovesATreeWithOneCall) {
  RestorePlan plan;
  for (const char* path : {"/w/a", "/w/a/b", "/w/a/b/c", "/w/ab"}) {
    v1::DiskChange change;
    change.set_path(path);
    *change.mutable_before() = FileAt(path, v1::FileInfo::DIRECTORY);
    ASSERT_TRUE(plan.Add(change).ok());
  }
  EXPECT_THAT(plan.removals(), ::testing::ElementsAre("/w/a", "/w/ab"));
  EXPECT_EQ(plan.changed_paths(), 4);
}

v1::Connection RequestWithId(uint64_t id, const std::string& method,
                             const std::string& url = "https://a.test/x", uint32_t status = 0) {
  v1::Connection connection;
  connection.set_id(id);
  connection.mutable_request()->set_method(method);
  connection.mutable_request()->set_url(url);
  connection.mutable_request()->set_status(status);
  return connection;
}

TEST(OutsideEffectList, HasOnlyRequestsThatLeftAndMayWrite) {
  v1::Connection turn = RequestWithId(1, "POST");
  turn.mutable_request()->set_names_turn(true);
  OutsideEffectList list;
  for (const v1::Connection& each :
       {turn, RequestWithId(0, "POST"), RequestWithId(2, "GET"),
        RequestWithId(3, "POST", "https://a.test/r/git-upload-pack"),
        RequestWithId(6, "DELETE", "https://a.test/x", 204), RequestWithId(6, "DELETE"),
        RequestWithId(4, "POST", "https://a.test/pay?/git-upload-pack"),
        RequestWithId(5, "WEBSOCKET")}) {
    list.Add(each);
  }
  const v1::OutsideEffects effects = list.Take();
  std::vector<std::pair<uint64_t, uint32_t>> listed;
  for (const auto& each : effects.requests())
    listed.emplace_back(each.id(), each.request().status());
  EXPECT_EQ(listed, (decltype(listed){{4, 0}, {5, 0}, {6, 204}}));
  EXPECT_EQ(effects.request_count(), 3);
}

TEST(OutsideEffectList, CountsWhatItHasNoRoomFor) {
  OutsideEffectList list;
  for (uint64_t id = 150; id > 0; --id) {
    v1::Connection plain;
    plain.set_id(1000 + id);
    plain.set_host("a.test");
    plain.set_inspected(id > 50);
    for (int mentions = 0; mentions < 2; ++mentions) {
      list.Add(RequestWithId(id, "PUT"));
      list.Add(plain);
    }
  }
  const v1::OutsideEffects effects = list.Take();
  EXPECT_EQ(effects.request_count(), 150);
  ASSERT_EQ(effects.requests_size(), 100);
  EXPECT_EQ(effects.requests(0).id(), 1);
  ASSERT_EQ(effects.uninspected_size(), 1);
  EXPECT_EQ(effects.uninspected(0).repeats(), 49);
}

}  // namespace
}  // namespace snapvm::server
