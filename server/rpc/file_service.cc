#include <algorithm>
#include <thread>

#include "server/machine/file_steps.h"
#include "server/records/paging.h"
#include "server/records/payload.h"
#include "server/rpc/handlers.h"
#include "server/rpc/stalled_client.h"
#include "server/session/policy.h"
#include "snapvm/v1/file.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

// A time that Protobuf's JSON form cannot hold would make a client fail to print the answer.
Status Sanitise(v1::FileInfo& file) {
  constexpr int64_t kYear1 = -62'135'596'800;
  constexpr int64_t kYear10000 = 253'402'300'800;
  auto& time = *file.mutable_modify_time();
  time.set_seconds(std::clamp(time.seconds(), kYear1, kYear10000 - 1));
  time.set_nanos(std::clamp(time.nanos(), 0, 999'999'999));
  if (std::max(file.name().size(), file.link_target().size()) <= kMaxPathBytes) return OkStatus();
  return Error(v1::GUEST_ERROR, "the guest's agent sent a name that is too long");
}

// Passes `take` each reply of a call.
Status ForEachReply(Guest& guest, const agent::Request& request, const vmm::Cancelled& cancelled,
                    const std::function<Status(agent::Reply&)>& take) {
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest.StartCall(request));
  while (true) {
    ASSIGN_OR_RETURN(agent::Reply reply, call.Receive(After(kMaxWait), cancelled));
    RETURN_IF_ERROR(take(reply));
    if (reply.done()) return OkStatus();
  }
}

// Carries a client's stream to the agent, and into `record`. `convert` makes each message an input.
template <typename Message>
Status Upload(Call* client, Guest& guest, const agent::Request& request,
              grpc::ServerReader<Message>* reader, StatusOr<agent::Input> (*convert)(Message&),
              PayloadWriter& record) {
  ASSIGN_OR_RETURN(const std::jthread canceller, CancelIfItOutlasts(client, guest));
  return SendToGuest(guest, request, [&](const PayloadSink& send) {
    return ReadUntilFinish<Message>(reader, [&](Message& message) -> Status {
      ASSIGN_OR_RETURN(const agent::Input input, convert(message));
      record.Add(input);
      return send(input);
    });
  });
}

Status OutOfOrder() {
  return Error(v1::INVALID_REQUEST, "a message of the upload is out of order");
}

StatusOr<agent::Input> DataInput(v1::WriteFileRequest& message) {
  if (!message.has_data()) return OutOfOrder();
  RETURN_IF_ERROR(CheckSize("a piece of the file", message.data().size(), kMaxDataBytes));
  agent::Input input;
  input.set_data(std::move(*message.mutable_data()));
  return input;
}

StatusOr<agent::Input> TreeInput(v1::CopyInRequest& message) {
  if (!message.has_chunk()) return OutOfOrder();
  // Twice, to leave room for the framing around a full megabyte of content.
  RETURN_IF_ERROR(CheckSize("a chunk of the tree", message.ByteSizeLong(), 2 * kMaxDataBytes));
  agent::Input input;
  *input.mutable_tree() = std::move(*message.mutable_chunk());
  return input;
}

class FileService final : public v1::FileService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status StatFile(Call* call, const v1::StatFileRequest* in, v1::FileInfo* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      agent::Request request;
      *request.mutable_stat()->mutable_file() = in->file();
      request.mutable_stat()->set_follow_link(in->follow_link());
      return Query(call, caller, in->session(), in->file(), request, [&](agent::Reply& reply) {
        if (reply.files_size() != 1) return Error(v1::GUEST_ERROR, "the guest described no file");
        *out = reply.files(0);
        return Sanitise(*out);
      });
    });
  }

  grpc::Status ListFiles(Call* call, const v1::ListFilesRequest* in,
                         v1::ListFilesResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      agent::Request request;
      *request.mutable_list()->mutable_directory() = in->directory();
      request.mutable_list()->set_after(page.after);
      request.mutable_list()->set_limit(page.size);
      return Query(call, caller, in->session(), in->directory(), request,
                   [&](agent::Reply& reply) -> Status {
                     *out->mutable_files() = std::move(*reply.mutable_files());
                     for (v1::FileInfo& file : *out->mutable_files())
                       RETURN_IF_ERROR(Sanitise(file));
                     if (reply.more() && !out->files().empty()) {
                       out->set_next_page_token(PageToken(out->files().rbegin()->name()));
                     }
                     return OkStatus();
                   });
    });
  }

  grpc::Status ReadFile(Call* call, const v1::ReadFileRequest* in,
                        grpc::ServerWriter<v1::ReadFileResponse>* writer) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      agent::Request request;
      *request.mutable_read()->mutable_file() = in->file();
      request.mutable_read()->set_offset(in->offset());
      request.mutable_read()->set_limit_bytes(in->limit_bytes());
      return Query(call, caller, in->session(), in->file(), request, [&](agent::Reply& reply) {
        v1::ReadFileResponse response;
        response.set_data(std::move(*reply.mutable_data()));
        return response.data().empty() ? OkStatus() : Send(writer, response);
      });
    });
  }

  grpc::Status CopyOut(Call* call, const v1::CopyOutRequest* in,
                       grpc::ServerWriter<v1::TreeChunk>* writer) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      agent::Request request;
      *request.mutable_copy_out()->mutable_source() = in->source();
      return Query(call, caller, in->session(), in->source(), request,
                   [&](agent::Reply& reply) -> Status {
                     if (!reply.has_tree()) return OkStatus();
                     for (v1::TreeChunk::Item& item : *reply.mutable_tree()->mutable_items()) {
                       if (item.has_entry()) RETURN_IF_ERROR(Sanitise(*item.mutable_entry()));
                     }
                     return Send(writer, reply.tree());
                   });
    });
  }

  grpc::Status WriteFile(Call* call, grpc::ServerReader<v1::WriteFileRequest>* reader,
                         v1::FileChange* out) override {
    return Handle(call, reader, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto in, ReadStart<v1::WriteFileRequest>(reader));
      return Step(call, caller, in, out,
                  [&](Guest& guest, const agent::Request& request, PayloadWriter& record) {
                    return Upload(call, guest, request, reader, DataInput, record);
                  });
    });
  }

  grpc::Status CopyIn(Call* call, grpc::ServerReader<v1::CopyInRequest>* reader,
                      v1::FileChange* out) override {
    return Handle(call, reader, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto in, ReadStart<v1::CopyInRequest>(reader));
      return Step(call, caller, in, out,
                  [&](Guest& guest, const agent::Request& request, PayloadWriter& record) {
                    return Upload(call, guest, request, reader, TreeInput, record);
                  });
    });
  }

  grpc::Status MakeDirectory(Call* call, const v1::MakeDirectoryRequest* in,
                             v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) { return Step(call, caller, *in, out); });
  }

  grpc::Status MoveFile(Call* call, const v1::MoveFileRequest* in, v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) { return Step(call, caller, *in, out); });
  }

  grpc::Status RemoveFile(Call* call, const v1::RemoveFileRequest* in,
                          v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) { return Step(call, caller, *in, out); });
  }

 private:
  using Uploader = std::function<Status(Guest&, const agent::Request&, PayloadWriter&)>;

  Status Query(Call* call, const Caller& caller, const std::string& name, const v1::GuestPath& path,
               const agent::Request& request, const std::function<Status(agent::Reply&)>& take) {
    RETURN_IF_ERROR(CheckPath(path));
    ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
    ASSIGN_OR_RETURN(const Session::Use use, session->Wake());
    const bool streams = request.has_read() || request.has_copy_out();
    ASSIGN_OR_RETURN(const std::jthread canceller,
                     streams ? CancelIfItOutlasts(call, *use.guest) : std::jthread());
    return ForEachReply(*use.guest, request, CancelledFn(call), take);
  }

  // Without `upload`, the step is one call with one reply.
  template <typename Message>
  Status Step(Call* call, const Caller& caller, const Message& in, v1::FileChange* out,
              const Uploader& upload = {}) {
    ASSIGN_OR_RETURN(const FileStep step, PlanFileStep(in));
    ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, in));
    if (!on.retry()) {
      RETURN_IF_ERROR(CheckLabels(in.labels()));
      RETURN_IF_ERROR(
          on.session->policy().AdmitWrite(on.request, step.kind, step.paths, CancelledFn(call)));
    }
    records::StepInput input;
    PayloadWriter record(context().volumes, context().output_cap_bytes);
    const auto work = [&](Guest& guest) {
      if (!upload) return guest.Call(step.request, After(kMaxWait)).status();
      Status status = upload(guest, step.request, record);
      input = record.Finish();
      return status;
    };
    StepIntent intent{step.kind, step.summary, in.labels(), on.request};
    if (upload) intent.input = &input;
    ASSIGN_OR_RETURN(*out->mutable_step(), on.session->RunStep(intent, work));
    return OkStatus();
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeFileService(Sessions& sessions) {
  return std::make_unique<FileService>(sessions);
}

}  // namespace snapvm::server::rpc
