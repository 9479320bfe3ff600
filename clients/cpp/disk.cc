#include "snapvm/disk.h"

#include "clients/cpp/lists.h"
#include "clients/cpp/streams.h"

namespace snapvm {
namespace {

template <typename Response>
Status ReadAll(sdk::Transport& transport, std::string_view method,
               const google::protobuf::Message& request, const DiskClient::Take<Response>& take) {
  ASSIGN_OR_RETURN(auto download, sdk::Download<Response>::Open(transport, method, request));
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Response> response, download.Next());
    if (!response) return OkStatus();
    RETURN_IF_ERROR(take(*response));
  }
}

}  // namespace

Status DiskClient::ReadFile(const v1::ReadDiskFileRequest& request,
                            const Take<v1::ReadDiskFileResponse>& take) const {
  return ReadAll(*transport_, "DiskService/ReadDiskFile", request, take);
}

Status DiskClient::ListFiles(const v1::ListDiskFilesRequest& request,
                             const Take<v1::ListDiskFilesResponse>& take) const {
  return ReadAll(*transport_, "DiskService/ListDiskFiles", request, take);
}

Status DiskClient::Diff(const v1::DiffDisksRequest& request,
                        const Take<v1::DiffDisksResponse>& take) const {
  return ReadAll(*transport_, "DiskService/DiffDisks", request, take);
}

Status DiskClient::ListPathChanges(const v1::ListPathChangesRequest& request,
                                   const Take<v1::PathChange>& take, uint64_t* hidden_paths) const {
  if (hidden_paths != nullptr) *hidden_paths = 0;
  return ReadAll<v1::ListPathChangesResponse>(
      *transport_, "DiskService/ListPathChanges", request,
      [&](const v1::ListPathChangesResponse& response) {
        if (hidden_paths != nullptr) *hidden_paths += response.hidden_paths();
        return response.has_change() ? take(response.change()) : OkStatus();
      });
}

StatusOr<v1::DiffDisksResponse> DiskClient::Diff(const v1::DiffDisksRequest& request) const {
  v1::DiffDisksResponse whole;
  size_t bytes = 0;
  RETURN_IF_ERROR(Diff(request, [&](const v1::DiffDisksResponse& part) {
    bytes += part.ByteSizeLong();
    if (bytes > sdk::kMaxListBytes) {
      return absl::ResourceExhaustedError(
          Cat("the diff goes on past the limit of ", FormatSize(sdk::kMaxListBytes)));
    }
    whole.MergeFrom(part);
    return OkStatus();
  }));
  return whole;
}

}  // namespace snapvm
