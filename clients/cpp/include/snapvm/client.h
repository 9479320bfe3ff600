// The C++ client of snapvmd. Requests and results are the API's own messages, and the comments in
// snapvm/v1/*.proto say what each call does. This header says what the client adds:
//
//  * A request with an empty `request_id` is given a random one.
//  * If the daemon goes away during a call that is safe to repeat, the call is repeated until
//    `retry_time` has passed. If no daemon is there when a call begins, it fails at once. Both
//    failures have the reason DAEMON_UNAVAILABLE.
//  * Lists are fetched to their end. RESOURCE_EXHAUSTED past 256 MiB or 100,000 pages.
//  * A `string` field that is not UTF-8 is refused with INVALID_REQUEST, and a request of more than
//    4 MiB with LIMIT_EXCEEDED, before anything is sent.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/command.h"
#include "snapvm/files.h"
#include "snapvm/image_upload.h"
#include "snapvm/port.h"
#include "snapvm/v1/daemon.pb.h"
#include "snapvm/v1/errors.pb.h"
#include "snapvm/v1/session.pb.h"
#include "snapvm/v1/snapshot.pb.h"

namespace snapvm {

namespace sdk {
class Transport;
}

// Why a call failed, for programs. ERROR_REASON_UNSPECIFIED if the code says all that is known, as
// for a failure on the caller's own files.
v1::ErrorReason ReasonOf(const absl::Status& status);

struct ClientOptions {
  // Where the daemon is. The first of these that is not empty counts: `address`, `home`,
  // $SNAPVM_ADDR, $SNAPVM_HOME, $XDG_DATA_HOME/snapvm, ~/.local/share/snapvm. The system's
  // /var/lib/snapvm stands in for the last two if only it exists. An address is "unix:PATH", or
  // "HOST:PORT", which is always reached over TLS.
  std::string address;
  std::string home;
  // The secret that each call carries. Empty: $SNAPVM_TOKEN, if that is set.
  std::string token;
  // A PEM file of the authorities that may vouch for a daemon at HOST:PORT. Empty: $SNAPVM_CA_FILE,
  // else the system's.
  std::string ca_file;
  // The longest wait for a call that only reads the daemon's records.
  std::chrono::milliseconds query_timeout = std::chrono::minutes(1);
  // The longest wait for a call that may start, save or wake a machine, and for each message of a
  // transfer. Waits for a command's output and input, and on a port, have no limit.
  std::chrono::milliseconds work_timeout = std::chrono::minutes(30);
  // How long to wait for a daemon that went away during a call. 0: not at all.
  std::chrono::milliseconds retry_time = std::chrono::seconds(30);
  // Is told, on the calling thread, when such a wait begins.
  std::function<void(const absl::Status& cause)> on_retry;
};

// Safe to use from many threads. Copies share one connection, and so do the handles that a client
// returns, which may outlive it. Not usable in the child of a fork(2).
class Client {
 public:
  // Works out where the daemon is. The first call connects, so an absent daemon is no error here.
  static absl::StatusOr<Client> Create(ClientOptions options = {});

  // A client that shares this one's connection, and whose every call carries `token`, which must
  // not be empty. It is cheap enough to make one for each request that a server handles.
  absl::StatusOr<Client> WithToken(std::string token) const;

  // Makes the calls of this client, of its copies and of their handles fail with CANCELLED, now and
  // later. Clients that WithToken made of it go on. What the daemon has begun may still happen.
  void Cancel() const;

  // The daemon's address, as "unix:PATH" or "HOST:PORT".
  const std::string& address() const;

  // For the clients of single services, such as PolicyClient, which share this one's connection.
  const std::shared_ptr<sdk::Transport>& transport() const { return transport_; }

  // The daemon: its version and the checks of its host; what its store holds.
  absl::StatusOr<v1::Daemon> GetDaemon() const;
  absl::StatusOr<v1::Stats> GetStats() const;

  // Sessions. Each is named by its name or its id, and lives until it is deleted or its `ttl` ends.
  // A ScopedSession deletes one at the end of a scope, and a SessionLease when this process dies.
  absl::StatusOr<v1::Session> CreateSession(v1::CreateSessionRequest request) const;
  absl::StatusOr<v1::Session> GetSession(const std::string& session) const;
  absl::StatusOr<std::vector<v1::Session>> ListSessions(v1::ListSessionsRequest request = {}) const;
  absl::StatusOr<v1::Session> UpdateSession(v1::UpdateSessionRequest request) const;
  absl::StatusOr<v1::Session> PauseSession(v1::PauseSessionRequest request) const;
  absl::StatusOr<v1::Session> ResumeSession(v1::ResumeSessionRequest request) const;
  absl::StatusOr<v1::ForkSessionResponse> ForkSession(v1::ForkSessionRequest request) const;
  absl::StatusOr<v1::RewindSessionResponse> RewindSession(v1::RewindSessionRequest request) const;
  absl::StatusOr<v1::RestoreFilesResponse> RestoreFiles(v1::RestoreFilesRequest request) const;
  // `response`, if given, says whether a last snapshot could be taken.
  absl::Status DeleteSession(v1::DeleteSessionRequest request,
                             v1::DeleteSessionResponse* response = nullptr) const;

  // History. To follow a log, call ListEvents again with `wait` and the last sequence number seen.
  absl::StatusOr<v1::Step> GetStep(const std::string& session, uint64_t number) const;
  absl::StatusOr<std::vector<v1::Step>> ListSteps(v1::ListStepsRequest request) const;
  absl::StatusOr<std::vector<v1::Event>> ListEvents(v1::ListEventsRequest request) const;

  // Snapshots. A `ref` is SESSION (its present state), SESSION@N (after step N), SESSION@N^
  // (before it), or a snapshot's name, id or unique id prefix.
  absl::StatusOr<v1::Snapshot> CreateSnapshot(v1::CreateSnapshotRequest request) const;
  absl::StatusOr<v1::Snapshot> GetSnapshot(const std::string& ref) const;
  absl::StatusOr<std::vector<v1::Snapshot>> ListSnapshots(
      v1::ListSnapshotsRequest request = {}) const;
  absl::Status DeleteSnapshot(v1::DeleteSnapshotRequest request) const;

  // Commands. Exec and Attach return once the command has started. A command that fails, or cannot
  // be started, is not an error of the call: see its `Exit`.
  absl::StatusOr<CommandHandle> Exec(v1::ExecRequest request) const;
  absl::StatusOr<CommandHandle> Attach(v1::AttachRequest request) const;
  absl::StatusOr<v1::SignalCommandResponse> SignalCommand(v1::SignalCommandRequest request) const;
  absl::StatusOr<std::vector<v1::Command>> ListCommands(v1::ListCommandsRequest request) const;

  // Files in a guest. Names, links and contents that come back were chosen by the guest.
  absl::StatusOr<v1::FileInfo> StatFile(const v1::StatFileRequest& request) const;
  absl::StatusOr<std::vector<v1::FileInfo>> ListFiles(v1::ListFilesRequest request) const;
  absl::StatusOr<GuestFileReader> ReadFile(const v1::ReadFileRequest& request) const;
  absl::StatusOr<GuestFileWriter> WriteFile(v1::WriteFileRequest::Start start) const;
  absl::StatusOr<v1::FileChange> MakeDirectory(v1::MakeDirectoryRequest request) const;
  absl::StatusOr<v1::FileChange> MoveFile(v1::MoveFileRequest request) const;
  absl::StatusOr<v1::FileChange> RemoveFile(v1::RemoveFileRequest request) const;
  // Returns once the watch is in place.
  absl::StatusOr<FileWatch> WatchFiles(const v1::WatchFilesRequest& request) const;

  // Copies of a file or a tree, placed as by `cp -a`: inside the destination if that is a
  // directory, else under its name. A source that ends in "/." stands for what is in the directory.
  // A file goes inside a destination that ends in "/"; a link to a directory needs that slash.
  // Missing parents are made. Each file appears whole or not at all; after a failure, those that
  // were copied stay. Whatever a guest sends, nothing outside the destination is touched, and no
  // local file gets a set-id bit.
  absl::StatusOr<v1::FileChange> CopyIn(const std::string& local_source,
                                        const GuestLocation& destination,
                                        const CopyOptions& options = {}) const;
  absl::Status CopyOut(const GuestLocation& source, const std::string& local_destination,
                       const CopyOptions& options = {}) const;
  absl::StatusOr<v1::FileChange> CopyBetween(const GuestLocation& source,
                                             const GuestLocation& destination,
                                             const CopyOptions& options = {}) const;

  // Opens a TCP connection to a port on the guest's loopback address.
  absl::StatusOr<PortConnection> ConnectPort(const std::string& session, uint16_t port) const;

  // Images. Deleting one does no harm to the sessions and snapshots that came from it.
  absl::StatusOr<ImageUpload> ImportImage(v1::ImportImageRequest::Start start) const;
  // Builds the Dockerfile at a local path, which is "-" for standard input. Sends what is in the
  // directory `context`, but for what DOCKERFILE.dockerignore names, or else CONTEXT/.dockerignore.
  // Fills in `dockerfile`, and an empty `source` and `cache_key`.
  absl::StatusOr<v1::Image> BuildImage(
      v1::BuildImageRequest::Start start, const std::string& dockerfile, const std::string& context,
      const std::function<void(const v1::BuildImageResponse&)>& on_update = nullptr) const;
  // Takes a snapshot's live files alone, unless `with_memory` is set.
  absl::StatusOr<v1::Image> CommitImage(v1::CommitImageRequest request) const;
  absl::StatusOr<v1::Image> RenameImage(v1::RenameImageRequest request) const;
  absl::StatusOr<v1::Image> GetImage(const std::string& name) const;
  absl::StatusOr<std::vector<v1::Image>> ListImages(v1::ListImagesRequest request = {}) const;
  absl::Status DeleteImage(v1::DeleteImageRequest request) const;

 private:
  explicit Client(std::shared_ptr<sdk::Transport> transport);

  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
