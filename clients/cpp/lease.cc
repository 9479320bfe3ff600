#include "snapvm/lease.h"

#include <thread>
#include <utility>

#include "clients/cpp/transport.h"
#include "snapvm/v1/lease.pb.h"

namespace snapvm {

class SessionLease::Impl {
 public:
  explicit Impl(std::shared_ptr<sdk::Transport> transport) : transport_(std::move(transport)) {
    request_.set_lease_id("client-" + sdk::NewRequestId());
  }
  ~Impl() { canceller_.Cancel(); }

  const std::string& id() const { return request_.lease_id(); }

  Status Start() {
    RETURN_IF_ERROR(transport_->Retry({}, [this] { return Open(); }));
    holder_ = std::jthread([this] { KeepHolding(); });
    return OkStatus();
  }

  Status Assign(const std::string& session, const std::string& lease_id) const {
    v1::SetLeaseRequest request;
    request.set_session(session);
    request.set_lease_id(lease_id);
    return transport_
        ->Unary<v1::SetLeaseResponse>("LeaseService/SetLease", request, transport_->Work())
        .status();
  }

 private:
  static constexpr std::chrono::milliseconds kPause{250};

  Status Open() {
    ASSIGN_OR_RETURN(
        call_, transport_->Open("LeaseService/HoldLease", request_, /*last=*/true, &canceller_));
    v1::HoldLeaseResponse held;
    return call_->Read(held, transport_->WorkDeadline()).status();
  }

  // Never gives up: the lease does not run down while the daemon is away.
  void KeepHolding() {
    for (bool held = true;; held = Open().ok()) {
      v1::HoldLeaseResponse none;
      if (held) call_->Read(none, kNoDeadline).IgnoreError();
      if (!canceller_.Sleep(kPause).ok()) return;
    }
  }

  const std::shared_ptr<sdk::Transport> transport_;
  v1::HoldLeaseRequest request_;
  sdk::Canceller canceller_;
  std::shared_ptr<sdk::Call> call_;
  std::jthread holder_;  // Last, so that it ends before what it uses.
};

StatusOr<SessionLease> SessionLease::Hold(const Client& client) {
  auto impl = std::make_unique<Impl>(client.transport());
  RETURN_IF_ERROR(impl->Start());
  return SessionLease(std::move(impl));
}

SessionLease::SessionLease(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
SessionLease::SessionLease(SessionLease&&) noexcept = default;
SessionLease& SessionLease::operator=(SessionLease&&) noexcept = default;
SessionLease::~SessionLease() = default;

const std::string& SessionLease::id() const { return impl_->id(); }

Status SessionLease::Add(const std::string& session) const { return impl_->Assign(session, id()); }

Status SessionLease::Release(const std::string& session) const {
  return impl_->Assign(session, "");
}

}  // namespace snapvm
