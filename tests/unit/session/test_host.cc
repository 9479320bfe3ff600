
#include "tests/unit/session/test_host.h"

#include <chrono>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>

#include "server/core/streams.h"
#include "server/images/images.h"
#include "server/records/payload.h"
#include "server/records/request.h"
#include "server/sharing/transfers.h"
#include "server/upkeep/check.h"

namespace snapvm::server {
namespace {

Status Unwatched(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

ClientCall PatientClient() {
  return {[] { return false; }, [] {}};
}

// One daemon's connection to a bucket that others have too.
class BucketView final : public storage::Bucket {
 public:
  explicit BucketView(storage::Bucket& bucket) : bucket_(bucket) {}

  StatusOr<std::optional<std::string>> Read(const std::string& path, uint64_t max_bytes,
                                            storage::Transfer& transfer) override {
    return bucket_.Read(path, max_bytes, transfer);
  }
  StatusOr<std::string> ReadPart(const std::string& path, Extent part,
                                 storage::Transfer& transfer) override {
    return bucket_.ReadPart(path, part, transfer);
  }
  StatusOr<bool> Create(const std::string& path, std::string_view content,
                        storage::Transfer& transfer) override {
    return bucket_.Create(path, content, transfer);
  }

 private:
  storage::Bucket& bucket_;
};

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  for (const Deadline deadline = After(std::chrono::seconds(30)); !condition();) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

TestHost::TestHost(Options options, std::shared_ptr<MemoryBucket> bucket)
    : options_(std::move(options)), bucket_(std::move(bucket)) {
  Start();
  records::Image image;
  image.mutable_info()->set_name(kImage);
  *image.mutable_disk() = snapshot::ToRecord(snapshot::Volume{.size_bytes = 16 * kMiB});
  SNAPVM_CHECK(AddImage(daemon_->db, image, {}, Request()).ok());
  if (bucket_ == nullptr) return;
  v1::AddRemoteRequest remote;
  remote.set_name("origin");
  SNAPVM_CHECK(daemon_->remotes.Add(caller_, remote, Unwatched).ok());
}

TestHost::~TestHost() {
  EXPECT_OK(daemon_->Shutdown());
  EXPECT_TRUE(Eventually([this] { return vmm_->LiveVms() == 0; }));
}

void TestHost::Start() {
  auto vmm = std::make_unique<fake::FakeVmm>();
  vmm_ = vmm.get();
  const auto open_bucket = [this](const storage::S3Options&) {
    return std::make_unique<BucketView>(*bucket_);
  };
  daemon_ =
      OpenTestDaemon(home_.path(), {.vmm = std::move(vmm), .open_bucket = open_bucket}, options_)
          .value();
  SNAPVM_CHECK(daemon_->StartBackgroundWork().ok());
  daemon_->StartTransfers();
}

void TestHost::Restart() {
  EXPECT_OK(daemon_->Shutdown());
  daemon_.reset();
  Start();
}

StatusOr<v1::Session> TestHost::Create(const std::string& name, const v1::SessionSettings& settings,
                                       const std::string& request_id) {
  v1::CreateSessionRequest in;
  in.set_name(name);
  in.set_image(kImage);
  in.set_request_id(request_id);
  in.mutable_machine()->set_memory_bytes(128 * kMiB);
  *in.mutable_settings() = settings;
  return daemon_->factory.Create(caller_, in, PatientClient());
}

StatusOr<v1::Session> TestHost::Fork(const std::string& ref, const std::string& name) {
  v1::ForkSessionRequest in;
  in.set_ref(ref);
  in.set_name(name);
  ASSIGN_OR_RETURN(const auto forks, daemon_->factory.Fork(caller_, in, PatientClient()));
  return forks.at(0);
}

StatusOr<v1::Session> TestHost::Get(const std::string& name) {
  ASSIGN_OR_RETURN(const auto session, daemon_->sessions.Find(caller_, name));
  return session->Describe();
}

StatusOr<TestHost::Result> TestHost::Exec(const std::string& name, const std::string& script,
                                          const std::string& request_id) {
  v1::ExecRequest in;
  in.set_session(name);
  in.set_request_id(request_id);
  for (const char* word : {"sh", "-c", script.c_str()}) in.mutable_spec()->add_argv(word);
  Result result;
  const auto take = [&](const v1::CommandUpdate& update) {
    result.output += update.output().data();
    if (update.has_ended()) result.step = update.ended().step();
    return OkStatus();
  };
  RETURN_IF_ERROR(daemon_->command_api.Exec(caller_, in, take, PatientClient()));
  return result;
}

std::string TestHost::Output(const std::string& name, const std::string& script) {
  const StatusOr<Result> result = Exec(name, script);
  return result.ok() ? result->output : result.status().ToString();
}

Status TestHost::Pause(const std::string& name) {
  v1::PauseSessionRequest in;
  in.set_session(name);
  v1::Session out;
  return daemon_->session_api.Pause(caller_, in, out);
}

Status TestHost::Resume(const std::string& name, bool cold) {
  v1::ResumeSessionRequest in;
  in.set_session(name);
  in.set_cold(cold);
  v1::Session out;
  return daemon_->session_api.Resume(caller_, in, out);
}

Status TestHost::Rewind(const std::string& name, const std::string& ref) {
  v1::RewindSessionRequest in;
  in.set_session(name);
  in.set_ref(ref);
  v1::RewindSessionResponse out;
  return daemon_->session_api.Rewind(caller_, in, out);
}

Status TestHost::Remove(const std::string& name) {
  v1::DeleteSessionRequest in;
  in.set_session(name);
  v1::DeleteSessionResponse out;
  return daemon_->session_api.Delete(caller_, in, out);
}

Status TestHost::Purge(const std::string& name) {
  v1::PurgeSessionRequest in;
  in.set_session(name);
  return daemon_->session_api.Purge(caller_, in);
}

Status TestHost::Keep(const std::string& name) {
  v1::CreateSnapshotRequest in;
  in.set_session(name);
  v1::Snapshot out;
  return daemon_->snapshot_api.Create(caller_, in, out);
}

Status TestHost::RemoveSnapshot(const std::string& ref) {
  v1::DeleteSnapshotRequest in;
  in.set_ref(ref);
  return daemon_->snapshot_api.Delete(caller_, in);
}

StatusOr<std::vector<v1::Step>> TestHost::Steps(const std::string& name) {
  v1::ListStepsRequest in;
  in.set_session(name);
  std::vector<v1::Step> steps;
  do {
    v1::ListStepsResponse out;
    RETURN_IF_ERROR(daemon_->history_api.ListSteps(caller_, in, out));
    steps.insert(steps.end(), out.steps().begin(), out.steps().end());
    in.set_page_token(out.next_page_token());
  } while (!in.page_token().empty());
  return steps;
}

StatusOr<v1::Collection> TestHost::Collect(uint64_t max_snapshots) {
  v1::CollectGarbageRequest in;
  in.mutable_retention()->set_max_snapshots(max_snapshots);
  return daemon_->collector.Collect(caller_, in, Unwatched);
}

Status TestHost::Push(const std::string& ref, bool keep) {
  v1::PushRequest in;
  in.set_ref(ref);
  in.set_keep(keep);
  return server::Push(daemon_->db, daemon_->sessions, daemon_->remotes, caller_, in, Unwatched)
      .status();
}

Status TestHost::Pull(const std::string& ref) {
  v1::PullRequest in;
  in.set_ref(ref);
  return server::Pull(daemon_->db, daemon_->sessions, daemon_->ceilings, daemon_->remotes,
                      daemon_->fetcher, caller_, in, Unwatched)
      .status();
}

::testing::AssertionResult TestHost::IsWhole() {
  const StatusOr<v1::StoreCheck> check = CheckStore(daemon_->db, /*read_data=*/true, Unwatched);
  if (!check.ok()) return ::testing::AssertionFailure() << check.status();
  if (check->whole() && check->snapshots() > 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << check->DebugString();
}

}  // namespace snapvm::server
