#include "server/net/gateway.h"

#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "base/mutex.h"
#include "base/thread.h"
#include "server/core/lease.h"
#include "server/net/address.h"
#include "server/net/egress_deps.h"
#include "server/net/link.h"
#include "server/net/name_table.h"
#include "server/net/packet.h"
#include "server/net/router.h"

namespace snapvm::server::net {
namespace {

// Gives a Router a thread. A guest's floods cost that thread, and no other guest's.
class ThreadedGateway final : public Gateway {
 public:
  ThreadedGateway(Fd link, Fd wake, const store::v1::GuestNetwork& saved)
      : wake_(std::move(wake)), link_(std::move(link)) {
    names_.Load(saved);
    for (const auto& flow : saved.flows()) {
      lost_.push_back({flow.address(), static_cast<uint16_t>(flow.port()),
                       static_cast<uint16_t>(flow.guest_port())});
    }
  }

  ~ThreadedGateway() override { Stop(); }

  Status Start() {
    ASSIGN_OR_RETURN(thread_, StartThread("network", [this] { Run(); }));
    return OkStatus();
  }

  void Open(const EgressDeps& deps) override {
    const MutexLock life(life_mutex_);
    if (stopping_ || opened_) return;
    // Before the first verdict, so that no change is missed.
    watch_ = deps.policy->Watch([this] { WithRouter([](Router& r) { r.Recheck(); }); });
    Route(deps);
    opened_ = true;
  }

  void Isolate() override {
    const MutexLock life(life_mutex_);
    if (!stopping_ && !opened_) Route(DenyAllEgress(std::make_shared<ConnectionLog>()));
  }

  void SetHostName(std::string_view name) override {
    const MutexLock next(turnstile_);
    const MutexLock lock(mutex_);
    names_.SetOwnName(name);
  }

  void Cut(std::string_view detail) override {
    WithRouter([detail](Router& router) { router.Cut(detail); });
  }

  std::string Save() override {
    const MutexLock next(turnstile_);
    const MutexLock lock(mutex_);
    store::v1::GuestNetwork saved;
    names_.Save(saved);
    for (const Flow& flow : router_ ? router_->Flows() : lost_) {
      store::v1::GuestNetwork::Flow& record = *saved.add_flows();
      record.set_address(flow.address);
      record.set_port(flow.port);
      record.set_guest_port(flow.guest_port);
    }
    return saved.SerializeAsString();
  }

  void Stop() override {
    const MutexLock life(life_mutex_);
    stopping_ = true;
    Wake();
    if (thread_.joinable()) thread_.join();
    Cut("its machine was ended");
    watch_.Release();
    const MutexLock next(turnstile_);
    const MutexLock lock(mutex_);
    router_.reset();
  }

 private:
  // A router that is replaced has been refusing everything, so it left nothing to be polled.
  void Route(const EgressDeps& deps) {
    const MutexLock next(turnstile_);
    const MutexLock lock(mutex_);
    router_.emplace(link_, names_, deps, lost_, [this] { Wake(); });
    routing_ = true;
    Wake();
  }

  void Run() {
    while (!routing_ && !stopping_) WaitFor(wake_.get(), POLLIN, kNoDeadline).IgnoreError();
    std::vector<pollfd> wanted;
    while (!stopping_) {
      MutexLock next(turnstile_);
      MutexLock lock(mutex_);
      next.unlock();
      if (!router_) return;
      const Deadline deadline = router_->Advance(wanted);
      if (link_.lost()) return router_->Cut("its machine went away");
      const size_t routers = wanted.size();
      wanted.push_back(link_.wanted());
      lock.unlock();

      wanted.push_back({wake_.get(), POLLIN, 0});
      poll(wanted.data(), wanted.size(), MillisecondsUntil(deadline));
      if (eventfd_t count = 0; wanted.back().revents != 0) eventfd_read(wake_.get(), &count);
      wanted.resize(routers);
    }
  }

  void WithRouter(const std::function<void(Router&)>& work) {
    const MutexLock next(turnstile_);
    const MutexLock lock(mutex_);
    if (!router_) return;
    work(*router_);
    Wake();
  }

  void Wake() const { eventfd_write(wake_.get(), 1); }

  const Fd wake_;
  std::atomic<bool> routing_ = false;
  std::atomic<bool> stopping_ = false;

  Mutex life_mutex_;  // Taken first.
  bool opened_ ABSL_GUARDED_BY(life_mutex_) = false;
  Lease watch_ ABSL_GUARDED_BY(life_mutex_);
  std::jthread thread_;

  // Taken before mutex_. A busy guest could otherwise keep a change of policy waiting.
  Mutex turnstile_;
  Mutex mutex_;
  Link link_ ABSL_GUARDED_BY(mutex_);
  NameTable names_ ABSL_GUARDED_BY(mutex_);
  std::vector<Flow> lost_ ABSL_GUARDED_BY(mutex_);
  std::optional<Router> router_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

StatusOr<std::unique_ptr<Gateway>> Gateway::Make(Fd link, std::string_view saved) {
  store::v1::GuestNetwork network;
  if (!network.ParseFromArray(saved.data(), static_cast<int>(saved.size()))) {
    return absl::DataLossError("the snapshot's table of names is damaged");
  }
  Fd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("make an event descriptor");
  auto gateway = std::make_unique<ThreadedGateway>(std::move(link), std::move(wake), network);
  RETURN_IF_ERROR(gateway->Start());
  return gateway;
}

}  // namespace snapvm::server::net
