// The calls that have one answer, and the lists.
#include "snapvm/client.h"

#include "clients/cpp/lists.h"
#include "proto/times.h"

namespace snapvm {
namespace {

using sdk::ListAll;
using sdk::WithRequestId;

}  // namespace

Client::Client(std::shared_ptr<sdk::Transport> transport) : transport_(std::move(transport)) {}

StatusOr<Client> Client::Create(ClientOptions options) {
  if (options.query_timeout.count() <= 0 || options.work_timeout.count() <= 0) {
    return absl::InvalidArgumentError("a client's timeouts must be more than 0");
  }
  // So that milliseconds::max() means a very long time, and does not overflow.
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(24 * 3650);
  for (auto* time : {&options.query_timeout, &options.work_timeout, &options.retry_time}) {
    *time = std::min(*time, kLongest);
  }
  ASSIGN_OR_RETURN(sdk::Endpoint endpoint, sdk::Endpoint::Resolve(options));
  return Client(std::make_shared<sdk::Transport>(std::move(endpoint), std::move(options)));
}

StatusOr<Client> Client::WithToken(std::string token) const {
  RETURN_IF_ERROR(sdk::CheckToken("the token", token));
  return Client(std::make_shared<sdk::Transport>(*transport_, std::move(token)));
}

void Client::Cancel() const { transport_->Cancel(); }

const std::string& Client::address() const { return transport_->address(); }

StatusOr<v1::Daemon> Client::GetDaemon() const {
  return transport_->Unary<v1::Daemon>("DaemonService/GetDaemon", v1::GetDaemonRequest(),
                                       transport_->Query());
}

StatusOr<v1::Stats> Client::GetStats() const {
  return transport_->Unary<v1::Stats>("DaemonService/GetStats", v1::GetStatsRequest(),
                                      transport_->Work());
}

StatusOr<v1::Session> Client::CreateSession(v1::CreateSessionRequest request) const {
  return transport_->Unary<v1::Session>("SessionService/CreateSession", WithRequestId(request),
                                        transport_->Work());
}

StatusOr<v1::Session> Client::GetSession(const std::string& session) const {
  v1::GetSessionRequest request;
  request.set_session(session);
  return transport_->Unary<v1::Session>("SessionService/GetSession", request, transport_->Query());
}

StatusOr<std::vector<v1::Session>> Client::ListSessions(v1::ListSessionsRequest request) const {
  const auto selector = request.selector();
  ASSIGN_OR_RETURN(std::vector<v1::Session> sessions,
                   ListAll(*transport_, "SessionService/ListSessions", std::move(request),
                           &v1::ListSessionsResponse::mutable_sessions, transport_->Query()));
  // A daemon that knows no selector lists everything, and the caller may be about to remove it.
  for (const auto& label : selector) {
    std::erase_if(sessions, [&](const v1::Session& session) {
      const auto own = session.labels().find(label.first);
      return own == session.labels().end() || own->second != label.second;
    });
  }
  return sessions;
}

StatusOr<v1::Session> Client::UpdateSession(v1::UpdateSessionRequest request) const {
  return transport_->Unary<v1::Session>("SessionService/UpdateSession", WithRequestId(request),
                                        transport_->Work());
}

StatusOr<v1::Session> Client::PauseSession(v1::PauseSessionRequest request) const {
  return transport_->Unary<v1::Session>("SessionService/PauseSession", WithRequestId(request),
                                        transport_->Work());
}

StatusOr<v1::Session> Client::ResumeSession(v1::ResumeSessionRequest request) const {
  return transport_->Unary<v1::Session>("SessionService/ResumeSession", WithRequestId(request),
                                        transport_->Work());
}

StatusOr<v1::ForkSessionResponse> Client::ForkSession(v1::ForkSessionRequest request) const {
  return transport_->Unary<v1::ForkSessionResponse>("SessionService/ForkSession",
                                                    WithRequestId(request), transport_->Work());
}

StatusOr<v1::RewindSessionResponse> Client::RewindSession(v1::RewindSessionRequest request) const {
  return transport_->Unary<v1::RewindSessionResponse>("SessionService/RewindSession",
                                                      WithRequestId(request), transport_->Work());
}

StatusOr<v1::RestoreFilesResponse> Client::RestoreFiles(v1::RestoreFilesRequest request) const {
  return transport_->Unary<v1::RestoreFilesResponse>("SessionService/RestoreFiles",
                                                     WithRequestId(request), transport_->Work());
}

Status Client::DeleteSession(v1::DeleteSessionRequest request,
                             v1::DeleteSessionResponse* response) const {
  ASSIGN_OR_RETURN(auto answer,
                   transport_->Unary<v1::DeleteSessionResponse>(
                       "SessionService/DeleteSession", WithRequestId(request), transport_->Work()));
  if (response != nullptr) *response = std::move(answer);
  return OkStatus();
}

StatusOr<v1::Step> Client::GetStep(const std::string& session, uint64_t number) const {
  v1::GetStepRequest request;
  request.set_session(session);
  request.set_number(number);
  return transport_->Unary<v1::Step>("SessionService/GetStep", request, transport_->Query());
}

StatusOr<std::vector<v1::Step>> Client::ListSteps(v1::ListStepsRequest request) const {
  return ListAll(*transport_, "SessionService/ListSteps", std::move(request),
                 &v1::ListStepsResponse::mutable_steps, transport_->Query());
}

StatusOr<std::vector<v1::Event>> Client::ListEvents(v1::ListEventsRequest request) const {
  sdk::CallOptions options = transport_->Query();
  options.timeout += std::max(FromProto(request.wait()), Duration::zero());
  return ListAll(*transport_, "SessionService/ListEvents", std::move(request),
                 &v1::ListEventsResponse::mutable_events, options);
}

StatusOr<v1::Snapshot> Client::CreateSnapshot(v1::CreateSnapshotRequest request) const {
  return transport_->Unary<v1::Snapshot>("SnapshotService/CreateSnapshot", WithRequestId(request),
                                         transport_->Work());
}

StatusOr<v1::Snapshot> Client::GetSnapshot(const std::string& ref) const {
  v1::GetSnapshotRequest request;
  request.set_ref(ref);
  return transport_->Unary<v1::Snapshot>("SnapshotService/GetSnapshot", request,
                                         transport_->Query());
}

StatusOr<std::vector<v1::Snapshot>> Client::ListSnapshots(v1::ListSnapshotsRequest request) const {
  return ListAll(*transport_, "SnapshotService/ListSnapshots", std::move(request),
                 &v1::ListSnapshotsResponse::mutable_snapshots, transport_->Query());
}

Status Client::DeleteSnapshot(v1::DeleteSnapshotRequest request) const {
  return transport_
      ->Unary<v1::DeleteSnapshotResponse>("SnapshotService/DeleteSnapshot", WithRequestId(request),
                                          transport_->Work())
      .status();
}

StatusOr<v1::SignalCommandResponse> Client::SignalCommand(v1::SignalCommandRequest request) const {
  return transport_->Unary<v1::SignalCommandResponse>("CommandService/SignalCommand",
                                                      WithRequestId(request), transport_->Work());
}

StatusOr<std::vector<v1::Command>> Client::ListCommands(v1::ListCommandsRequest request) const {
  return ListAll(*transport_, "CommandService/ListCommands", std::move(request),
                 &v1::ListCommandsResponse::mutable_commands, transport_->Query());
}

StatusOr<v1::FileInfo> Client::StatFile(const v1::StatFileRequest& request) const {
  return transport_->Unary<v1::FileInfo>("FileService/StatFile", request, transport_->Work());
}

StatusOr<std::vector<v1::FileInfo>> Client::ListFiles(v1::ListFilesRequest request) const {
  return ListAll(*transport_, "FileService/ListFiles", std::move(request),
                 &v1::ListFilesResponse::mutable_files, transport_->Work());
}

StatusOr<v1::FileChange> Client::MakeDirectory(v1::MakeDirectoryRequest request) const {
  return transport_->Unary<v1::FileChange>("FileService/MakeDirectory", WithRequestId(request),
                                           transport_->Work());
}

StatusOr<v1::FileChange> Client::MoveFile(v1::MoveFileRequest request) const {
  return transport_->Unary<v1::FileChange>("FileService/MoveFile", WithRequestId(request),
                                           transport_->Work());
}

StatusOr<v1::FileChange> Client::RemoveFile(v1::RemoveFileRequest request) const {
  return transport_->Unary<v1::FileChange>("FileService/RemoveFile", WithRequestId(request),
                                           transport_->Work());
}

StatusOr<v1::Image> Client::CommitImage(v1::CommitImageRequest request) const {
  return transport_->Unary<v1::Image>("ImageService/CommitImage", WithRequestId(request),
                                      transport_->Work());
}

StatusOr<v1::Image> Client::RenameImage(v1::RenameImageRequest request) const {
  return transport_->Unary<v1::Image>("ImageService/RenameImage", WithRequestId(request),
                                      transport_->Work());
}

StatusOr<v1::Image> Client::GetImage(const std::string& name) const {
  v1::GetImageRequest request;
  request.set_name(name);
  return transport_->Unary<v1::Image>("ImageService/GetImage", request, transport_->Query());
}

StatusOr<std::vector<v1::Image>> Client::ListImages(v1::ListImagesRequest request) const {
  return ListAll(*transport_, "ImageService/ListImages", std::move(request),
                 &v1::ListImagesResponse::mutable_images, transport_->Query());
}

Status Client::DeleteImage(v1::DeleteImageRequest request) const {
  return transport_
      ->Unary<v1::DeleteImageResponse>("ImageService/DeleteImage", WithRequestId(request),
                                       transport_->Work())
      .status();
}

}  // namespace snapvm
