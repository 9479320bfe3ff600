// What the gRPC handlers share. A handler only adapts gRPC's types, and calls the rest of the
// daemon.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/sync_stream.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/core/streams.h"
#include "server/rpc/gate.h"
#include "storage/upkeep.h"
#include "vmm/agent_call.h"

namespace snapvm::server::rpc {

// What each service is built on.
class Handlers {
 protected:
  explicit Handlers(Gate& gate) : gate_(gate) {}

  // As Gate::Handle.
  template <typename In>
  grpc::Status Handle(Call* call, const In* in, const Gate::Body& body) const {
    return gate_.Handle(call, *in, body);
  }
  template <typename In>
  grpc::Status Handle(Call* call, grpc::ServerReader<In>* /*in*/, const Gate::Body& body) const {
    return gate_.Handle(call, *In::descriptor(), body);
  }
  template <typename Out, typename In>
  grpc::Status Handle(Call* call, grpc::ServerReaderWriter<Out, In>* /*in*/,
                      const Gate::Body& body) const {
    return gate_.Handle(call, *In::descriptor(), body);
  }

  const ShutdownFlag& shutdown() const { return gate_.shutdown(); }

  // Ends long work when its caller or the daemon goes. Passes on to `report` a few calls a second.
  storage::Progress Watched(Call* call, storage::Progress report = nullptr) const {
    return [this, call, report = std::move(report), next = Clock::now()](
               std::string_view stage, uint64_t done, uint64_t total) mutable -> Status {
      if (Clock::now() < next) return OkStatus();
      next = After(std::chrono::milliseconds(100));
      RETURN_IF_ERROR(shutdown().Check());
      if (call->IsCancelled()) return vmm::CallerGone();
      return report ? report(stage, done, total) : OkStatus();
    };
  }

  // For a long call that streams its progress, and then one result. Each message also tells the
  // client that the call is alive.
  template <typename In, typename Out, typename Work>
  grpc::Status HandleWithProgress(Call* call, const In* in, grpc::ServerWriter<Out>* out,
                                  const Work& work) const;

 private:
  Gate& gate_;
};

inline ClientCall ClientOf(Call* call) {
  return {[call] { return call->IsCancelled(); }, [call] { call->TryCancel(); }};
}

template <typename Stream>
auto ReaderOf(Stream* stream) {
  return [stream](auto& message) { return stream->Read(&message); };
}

template <typename Stream>
auto WriterOf(Stream* stream) {
  return [stream](const auto& message) {
    return stream->Write(message) ? OkStatus() : vmm::CallerGone();
  };
}

template <typename Out>
Status Reply(Out* out, StatusOr<Out> result) {
  ASSIGN_OR_RETURN(*out, std::move(result));
  return OkStatus();
}

// Reports an upload's progress in the `progress` of its responses.
template <typename Out, typename In>
storage::Progress UploadProgress(grpc::ServerReaderWriter<Out, In>* stream) {
  return [stream](std::string_view stage, uint64_t done, uint64_t total) {
    Out response;
    response.mutable_progress()->set_stage(std::string(stage));
    response.mutable_progress()->set_done_bytes(done);
    response.mutable_progress()->set_total_bytes(total);
    return WriterOf(stream)(response);
  };
}

template <typename In, typename Out, typename Work>
grpc::Status Handlers::HandleWithProgress(Call* call, const In* in, grpc::ServerWriter<Out>* out,
                                          const Work& work) const {
  return Handle(call, in, [&](const Caller& caller) -> Status {
    Out update;
    const auto report = [&](std::string_view stage, uint64_t done, uint64_t total) {
      auto& progress = *update.mutable_progress();
      if (!stage.empty()) {
        progress.set_stage(std::string(stage));
        progress.set_done(done);
        progress.set_total(total);
      }
      return WriterOf(out)(update);
    };
    ASSIGN_OR_RETURN(auto result, work(caller, Watched(call, report)));
    *update.mutable_result() = std::move(result);
    return WriterOf(out)(update);
  });
}

}  // namespace snapvm::server::rpc
