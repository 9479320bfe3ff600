// The handles that carry plain bytes: files, images and ports.
#include "clients/cpp/streams.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm {

using FileDownload = sdk::Download<v1::ReadFileResponse>;
using FileUpload = sdk::Upload<v1::WriteFileRequest, v1::FileChange>;
using ArchiveUpload = sdk::Upload<v1::ImportImageRequest, v1::ImportImageResponse>;

struct GuestFileReader::Impl {
  FileDownload download;
};

StatusOr<GuestFileReader> Client::ReadFile(const v1::ReadFileRequest& request) const {
  ASSIGN_OR_RETURN(FileDownload download,
                   FileDownload::Open(*transport_, "FileService/ReadFile", request));
  using Impl = GuestFileReader::Impl;
  return GuestFileReader(std::make_unique<Impl>(Impl{std::move(download)}));
}

GuestFileReader::GuestFileReader(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
GuestFileReader::GuestFileReader(GuestFileReader&&) noexcept = default;
GuestFileReader& GuestFileReader::operator=(GuestFileReader&&) noexcept = default;
GuestFileReader::~GuestFileReader() = default;

StatusOr<std::string> GuestFileReader::Read() {
  while (true) {
    ASSIGN_OR_RETURN(std::optional<v1::ReadFileResponse> response, impl_->download.Next());
    if (!response) return std::string();
    if (!response->data().empty()) return std::move(*response->mutable_data());
  }
}

struct GuestFileWriter::Impl {
  FileUpload upload;
};

StatusOr<GuestFileWriter> Client::WriteFile(v1::WriteFileRequest::Start start) const {
  ASSIGN_OR_RETURN(FileUpload upload,
                   FileUpload::Open(*transport_, "FileService/WriteFile", std::move(start)));
  using Impl = GuestFileWriter::Impl;
  return GuestFileWriter(std::make_unique<Impl>(Impl{std::move(upload)}));
}

GuestFileWriter::GuestFileWriter(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
GuestFileWriter::GuestFileWriter(GuestFileWriter&&) noexcept = default;
GuestFileWriter& GuestFileWriter::operator=(GuestFileWriter&&) noexcept = default;
GuestFileWriter::~GuestFileWriter() = default;

Status GuestFileWriter::Write(std::string_view data) {
  return sdk::InPieces(data, [this](std::string_view piece) {
    v1::WriteFileRequest request;
    request.set_data(std::string(piece));
    return impl_->upload.Send(request);
  });
}

StatusOr<v1::FileChange> GuestFileWriter::Finish() { return impl_->upload.Finish(); }

struct ImageUpload::Impl {
  ArchiveUpload upload;
};

StatusOr<ImageUpload> Client::ImportImage(v1::ImportImageRequest::Start start) const {
  ASSIGN_OR_RETURN(ArchiveUpload upload,
                   ArchiveUpload::Open(*transport_, "ImageService/ImportImage", std::move(start)));
  using Impl = ImageUpload::Impl;
  return ImageUpload(std::make_unique<Impl>(Impl{std::move(upload)}));
}

ImageUpload::ImageUpload(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
ImageUpload::ImageUpload(ImageUpload&&) noexcept = default;
ImageUpload& ImageUpload::operator=(ImageUpload&&) noexcept = default;
ImageUpload::~ImageUpload() = default;

Status ImageUpload::WriteKernel(std::string_view data) {
  return sdk::InPieces(data, [this](std::string_view piece) {
    v1::ImportImageRequest request;
    request.set_kernel_data(std::string(piece));
    return impl_->upload.Send(request);
  });
}

Status ImageUpload::WriteModule(const std::string& name, std::string_view data) {
  v1::ImportImageRequest request;
  request.mutable_module_data()->set_name(name);
  RETURN_IF_ERROR(sdk::CheckRequest(request));
  return sdk::InPieces(data, [&](std::string_view piece) {
    request.mutable_module_data()->set_data(std::string(piece));
    return impl_->upload.Send(request);
  });
}

Status ImageUpload::WriteModuleArchive(std::string_view data) {
  return sdk::InPieces(data, [this](std::string_view piece) {
    v1::ImportImageRequest request;
    request.set_module_archive_data(std::string(piece));
    return impl_->upload.Send(request);
  });
}

Status ImageUpload::WriteArchive(std::string_view data) {
  return sdk::InPieces(data, [this](std::string_view piece) {
    v1::ImportImageRequest request;
    request.set_archive_data(std::string(piece));
    return impl_->upload.Send(request);
  });
}

StatusOr<v1::Image> ImageUpload::Finish(
    const std::function<void(const v1::Progress&)>& on_progress) {
  const auto report = [&](const v1::ImportImageResponse& response) {
    if (on_progress && response.has_progress()) on_progress(response.progress());
  };
  ASSIGN_OR_RETURN(const v1::ImportImageResponse last, impl_->upload.Finish(report));
  if (!last.has_image()) return sdk::ProtocolError("an import ended with no image");
  return last.image();
}

struct PortConnection::Impl {
  std::shared_ptr<sdk::Call> call;
  bool guest_ended = false;  // The reading thread's.
};

StatusOr<PortConnection> Client::ConnectPort(const std::string& session, uint16_t port) const {
  v1::ConnectRequest request;
  request.mutable_start()->set_session(session);
  request.mutable_start()->set_port(port);
  auto impl = std::make_unique<PortConnection::Impl>();
  RETURN_IF_ERROR(transport_->Retry({}, [&]() -> Status {
    ASSIGN_OR_RETURN(impl->call, transport_->Open("PortService/Connect", request, /*last=*/false));
    v1::ConnectResponse response;
    RETURN_IF_ERROR(impl->call->Read(response, transport_->WorkDeadline()).status());
    return response.connected() ? OkStatus() : sdk::ProtocolError("a port did not say 'connected'");
  }));
  return PortConnection(std::move(impl));
}

PortConnection::PortConnection(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PortConnection::PortConnection(PortConnection&&) noexcept = default;
PortConnection& PortConnection::operator=(PortConnection&&) noexcept = default;
PortConnection::~PortConnection() = default;

StatusOr<std::string> PortConnection::Read() {
  while (!impl_->guest_ended) {
    v1::ConnectResponse response;
    ASSIGN_OR_RETURN(const bool more, impl_->call->Read(response, kNoDeadline));
    if (!response.data().empty()) return std::move(*response.mutable_data());
    impl_->guest_ended = !more || response.end();
  }
  return std::string();
}

Status PortConnection::Write(std::string_view data) {
  return sdk::InPieces(data, [this](std::string_view piece) {
    v1::ConnectRequest request;
    request.set_data(std::string(piece));
    const bool written = impl_->call->Write(request, /*last=*/false, kNoDeadline);
    return written ? OkStatus() : absl::AbortedError("the connection is closed");
  });
}

Status PortConnection::CloseWrite() {
  const bool closed = impl_->call->CloseWrite(kNoDeadline);
  return closed ? OkStatus() : absl::AbortedError("the connection is closed");
}

Status PortConnection::Finish() {
  impl_->guest_ended = true;
  for (v1::ConnectResponse response;;) {
    ASSIGN_OR_RETURN(const bool more, impl_->call->Read(response, kNoDeadline));
    if (!more) return OkStatus();
  }
}

void PortConnection::Cancel() { impl_->call->Cancel(); }

}  // namespace snapvm
