#include "clients/cpp/transport.h"

namespace snapvm {

struct FileWatch::Impl {
  std::shared_ptr<sdk::Call> call;
};

StatusOr<FileWatch> Client::WatchFiles(const v1::WatchFilesRequest& request) const {
  auto impl = std::make_unique<FileWatch::Impl>();
  RETURN_IF_ERROR(transport_->Retry({}, [&]() -> Status {
    ASSIGN_OR_RETURN(impl->call,
                     transport_->Open("FileService/WatchFiles", request, /*last=*/true));
    v1::WatchFilesResponse in_place;
    return impl->call->Read(in_place, transport_->WorkDeadline()).status();
  }));
  return FileWatch(std::move(impl));
}

FileWatch::FileWatch(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
FileWatch::FileWatch(FileWatch&&) noexcept = default;
FileWatch& FileWatch::operator=(FileWatch&&) noexcept = default;
FileWatch::~FileWatch() = default;

StatusOr<std::vector<v1::FileEvent>> FileWatch::Next() {
  v1::WatchFilesResponse response;
  for (bool more = true; more && response.events().empty();) {
    ASSIGN_OR_RETURN(more, impl_->call->Read(response, kNoDeadline));
  }
  return std::vector<v1::FileEvent>(response.events().begin(), response.events().end());
}

void FileWatch::Cancel() { impl_->call->Cancel(); }

}  // namespace snapvm
