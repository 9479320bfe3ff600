#include "server/records/paging.h"
#include "server/rpc/progress.h"
#include "server/sharing/transfers.h"
#include "snapvm/v1/remote.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

// Begins the page tokens among sessions, which are listed after images. No name begins so.
constexpr char kSessionSection[] = "/";

class RemoteService final : public v1::RemoteService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status AddRemote(Call* call, const v1::AddRemoteRequest* in, v1::Remote* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, remotes().Add(context(), caller, *in, Watched(context(), call)));
      return OkStatus();
    });
  }

  grpc::Status ListRemotes(Call* call, const v1::ListRemotesRequest* in,
                           v1::ListRemotesResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      return ListPage(context().catalog, kRemotes, "", page, *out, *out->mutable_remotes(),
                      [&](const records::Remote& record) { return remotes().Describe(record); });
    });
  }

  grpc::Status DeleteRemote(Call* call, const v1::DeleteRemoteRequest* in,
                            v1::DeleteRemoteResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      if (request.earlier()) return OkStatus();
      return remotes().Delete(context(), in->name(), in->force(), request);
    });
  }

  grpc::Status ListRemoteItems(Call* call, const v1::ListRemoteItemsRequest* in,
                               v1::ListRemoteItemsResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(*in));
      ASSIGN_OR_RETURN(const RemoteUse use,
                       BeginTransfer(context(), in->remote(), Watched(context(), call)));
      const auto list = [&](auto table) {
        return ListPage(context().catalog, table, snapshot::Key(use.ledger().bucket_id(), ""), page,
                        *out, *out->mutable_items(), [](const auto& each) { return each.item(); });
      };
      const bool past_images = page.after.starts_with(kSessionSection);
      if (!past_images) RETURN_IF_ERROR(list(kSharedImages));
      if (!out->next_page_token().empty()) return OkStatus();
      page.section = kSessionSection;
      page.after = past_images ? page.after.substr(page.section.size()) : "";
      return list(kSharedSessions);
    });
  }

  grpc::Status Push(Call* call, const v1::PushRequest* in,
                    grpc::ServerWriter<v1::PushResponse>* out) override {
    return Transfer(call, *in, out, server::Push);
  }

  grpc::Status Pull(Call* call, const v1::PullRequest* in,
                    grpc::ServerWriter<v1::PullResponse>* out) override {
    return Transfer(call, *in, out, server::Pull);
  }

 private:
  Remotes& remotes() const { return *context().remotes; }

  template <typename In, typename Out, typename Work>
  grpc::Status Transfer(Call* call, const In& in, grpc::ServerWriter<Out>* out, const Work& work) {
    return Handle(call, &in, [&](const Caller& caller) -> Status {
      Out response;
      ASSIGN_OR_RETURN(*response.mutable_result(),
                       work(sessions_, caller, in, StreamedTo(context(), call, out)));
      return Send(out, response);
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRemoteService(Sessions& sessions) {
  return std::make_unique<RemoteService>(sessions);
}

}  // namespace snapvm::server::rpc
