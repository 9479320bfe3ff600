// Copies of trees. Each is a source of chunks joined to a destination, local or in a guest.
#include "clients/cpp/paths.h"
#include "clients/cpp/streams.h"
#include "filetree/filetree.h"
#include "proto/errors.h"

namespace snapvm {
namespace {

using Sink = std::function<Status(const v1::TreeChunk&)>;
using TreeDownload = sdk::Download<v1::TreeChunk>;
using TreeUpload = sdk::Upload<v1::CopyInRequest, v1::FileChange>;

struct Source {
  std::string path;
  std::function<Status(const Sink&)> read;
};

v1::GuestPath ToGuestPath(const std::string& path, const std::string& user) {
  v1::GuestPath guest_path;
  guest_path.set_path(path);
  guest_path.set_user(user);
  return guest_path;
}

Source LocalSource(const std::string& path) {
  return {path, [path](const Sink& sink) { return filetree::ReadTree(path, sink); }};
}

Source GuestSource(sdk::Transport& transport, const GuestLocation& location) {
  return {location.path, [&transport, location](const Sink& sink) -> Status {
            v1::CopyOutRequest request;
            request.set_session(location.session);
            *request.mutable_source() = ToGuestPath(location.path, location.user);
            ASSIGN_OR_RETURN(TreeDownload download,
                             TreeDownload::Open(transport, "FileService/CopyOut", request));
            while (true) {
              ASSIGN_OR_RETURN(const std::optional<v1::TreeChunk> chunk, download.Next());
              if (!chunk) return OkStatus();
              RETURN_IF_ERROR(sink(*chunk));
            }
          }};
}

// Passes the source's chunks to `add`, and keeps the caller informed.
Status CopyChunks(const Source& source, const std::string& destination, const CopyOptions& options,
                  const Sink& add) {
  if (source.path.empty() || destination.empty()) {
    return Error(v1::INVALID_REQUEST,
                 "a copy's path is empty; write '.' for the working directory");
  }
  bool begun = false;
  uint64_t bytes = 0;
  RETURN_IF_ERROR(source.read([&](const v1::TreeChunk& chunk) -> Status {
    begun = true;
    RETURN_IF_ERROR(add(chunk));
    for (const v1::TreeChunk::Item& item : chunk.items()) {
      bytes += item.data().size();
      const v1::FileInfo::Type type = item.entry().type();
      const bool skipped = type == v1::FileInfo::SOCKET || type == v1::FileInfo::DEVICE;
      if (skipped && options.on_skipped) options.on_skipped(item.entry());
    }
    if (options.on_progress) options.on_progress(bytes);
    return OkStatus();
  }));
  if (begun) return OkStatus();
  return Error(v1::GUEST_ERROR, Cat("the guest sent nothing for ", Quoted(source.path)));
}

StatusOr<v1::FileChange> CopyIntoGuest(sdk::Transport& transport, const Source& source,
                                       const GuestLocation& destination,
                                       const CopyOptions& options) {
  v1::CopyInRequest::Start start;
  start.set_session(destination.session);
  *start.mutable_destination() = ToGuestPath(destination.path, destination.user);
  start.set_name_in_directory(sdk::NameInDirectory(source.path));
  start.mutable_labels()->insert(options.labels.begin(), options.labels.end());
  start.set_request_id(options.request_id);
  std::optional<TreeUpload> upload;
  RETURN_IF_ERROR(
      CopyChunks(source, destination.path, options, [&](const v1::TreeChunk& chunk) -> Status {
        // Not before, so that a source that is missing makes no step.
        if (!upload) {
          ASSIGN_OR_RETURN(upload, TreeUpload::Open(transport, "FileService/CopyIn", start));
        }
        v1::CopyInRequest request;
        *request.mutable_chunk() = chunk;
        return upload->Send(request);
      }));
  return upload->Finish();
}

}  // namespace

StatusOr<v1::FileChange> Client::CopyIn(const std::string& local_source,
                                        const GuestLocation& destination,
                                        const CopyOptions& options) const {
  CopyOptions repeatable = options;
  if (repeatable.request_id.empty()) repeatable.request_id = sdk::NewRequestId();
  v1::FileChange change;
  RETURN_IF_ERROR(transport_->Retry({}, [&]() -> Status {
    ASSIGN_OR_RETURN(
        change, CopyIntoGuest(*transport_, LocalSource(local_source), destination, repeatable));
    return OkStatus();
  }));
  return change;
}

Status Client::CopyOut(const GuestLocation& source, const std::string& local_destination,
                       const CopyOptions& options) const {
  const std::unique_ptr<filetree::Writer> writer = filetree::Writer::Create(
      local_destination, {.name_in_directory = sdk::NameInDirectory(source.path)});
  RETURN_IF_ERROR(CopyChunks(GuestSource(*transport_, source), local_destination, options,
                             [&](const v1::TreeChunk& chunk) { return writer->Add(chunk); }));
  return writer->Finish();
}

StatusOr<v1::FileChange> Client::CopyBetween(const GuestLocation& source,
                                             const GuestLocation& destination,
                                             const CopyOptions& options) const {
  // The walk would meet its own copies, and go on until the disk is full.
  if (source.session == destination.session && sdk::IsWithin(destination.path, source.path)) {
    return Error(v1::INVALID_REQUEST,
                 Cat("cannot copy ", Quoted(source.path), " into itself, to ",
                     Quoted(destination.path), "; choose a destination outside it"));
  }
  return CopyIntoGuest(*transport_, GuestSource(*transport_, source), destination, options);
}

}  // namespace snapvm
