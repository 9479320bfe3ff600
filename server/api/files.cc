#include "server/api/files.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "server/access/scope.h"
#include "server/api/session_call.h"
#include "server/api/stalled_client.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/machine/file_steps.h"
#include "server/records/paging.h"
#include "server/records/session_change.h"
#include "server/session/guest_slot.h"

namespace snapvm::server {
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
    ASSIGN_OR_RETURN(agent::Reply reply,
                     call.Receive(request.has_watch() ? kNoDeadline : After(kMaxWait), cancelled));
    RETURN_IF_ERROR(take(reply));
    if (reply.done()) return OkStatus();
  }
}

// Carries a client's stream to the agent, and into `record`. `convert` makes each message an input.
template <typename Message>
Status Upload(const ClientCall& client, Guest& guest, const agent::Request& request,
              const StreamReader<Message>& read, StatusOr<agent::Input> (*convert)(Message&),
              PayloadWriter& record) {
  ASSIGN_OR_RETURN(const std::jthread canceller, CancelIfItOutlasts(client, guest));
  return SendToGuest(guest, request, [&](const PayloadSink& send) {
    return ReadUntilFinish(read, [&](Message& message) -> Status {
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

}  // namespace

template <typename Message>
Status FileApi::Step(const ClientCall& client, const Caller& caller, const Message& in,
                     v1::FileChange& out, const Uploader& upload) {
  ASSIGN_OR_RETURN(const FileStep step, PlanFileStep(in));
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  if (!on.retry()) {
    RETURN_IF_ERROR(CheckLabels(in.labels()));
    RETURN_IF_ERROR(
        on.session->policy().AdmitWrite(on.request, step.kind, step.paths, client.cancelled));
  }
  records::StepInput input;
  PayloadWriter record(volumes_, output_cap_bytes_);
  const auto work = [&](Guest& guest) {
    if (!upload) return guest.Call(step.request, After(kMaxWait)).status();
    Status status = upload(guest, step.request, record);
    input = record.Finish();
    return status;
  };
  StepIntent intent{step.kind, step.summary, in.labels(), on.request};
  if (upload) intent.input = &input;
  ASSIGN_OR_RETURN(*out.mutable_step(), on.session->steps().Run(intent, work));
  return OkStatus();
}

Status FileApi::Stat(const Caller& caller, const v1::StatFileRequest& in, v1::FileInfo& out,
                     const ClientCall& client) {
  agent::Request request;
  *request.mutable_stat()->mutable_file() = in.file();
  request.mutable_stat()->set_follow_link(in.follow_link());
  return Query(client, caller, in.session(), in.file(), request, [&](agent::Reply& reply) {
    if (reply.files_size() != 1) return Error(v1::GUEST_ERROR, "the guest described no file");
    out = reply.files(0);
    return Sanitise(out);
  });
}

Status FileApi::List(const Caller& caller, const v1::ListFilesRequest& in,
                     v1::ListFilesResponse& out, const ClientCall& client) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  agent::Request request;
  *request.mutable_list()->mutable_directory() = in.directory();
  request.mutable_list()->set_after(page.after);
  request.mutable_list()->set_limit(page.size);
  return Query(client, caller, in.session(), in.directory(), request,
               [&](agent::Reply& reply) -> Status {
                 *out.mutable_files() = std::move(*reply.mutable_files());
                 for (v1::FileInfo& file : *out.mutable_files()) RETURN_IF_ERROR(Sanitise(file));
                 if (reply.more() && !out.files().empty()) {
                   out.set_next_page_token(PageToken(out.files().rbegin()->name()));
                 }
                 return OkStatus();
               });
}

Status FileApi::Read(const Caller& caller, const v1::ReadFileRequest& in,
                     const StreamWriter<v1::ReadFileResponse>& write, const ClientCall& client) {
  agent::Request request;
  *request.mutable_read()->mutable_file() = in.file();
  request.mutable_read()->set_offset(in.offset());
  request.mutable_read()->set_limit_bytes(in.limit_bytes());
  return Query(client, caller, in.session(), in.file(), request, [&](agent::Reply& reply) {
    v1::ReadFileResponse response;
    response.set_data(std::move(*reply.mutable_data()));
    return response.data().empty() ? OkStatus() : write(response);
  });
}

Status FileApi::CopyOut(const Caller& caller, const v1::CopyOutRequest& in,
                        const StreamWriter<v1::TreeChunk>& write, const ClientCall& client) {
  agent::Request request;
  *request.mutable_copy_out()->mutable_source() = in.source();
  return Query(client, caller, in.session(), in.source(), request,
               [&](agent::Reply& reply) -> Status {
                 if (!reply.has_tree()) return OkStatus();
                 for (v1::TreeChunk::Item& item : *reply.mutable_tree()->mutable_items()) {
                   if (item.has_entry()) RETURN_IF_ERROR(Sanitise(*item.mutable_entry()));
                 }
                 return write(reply.tree());
               });
}

Status FileApi::Watch(const Caller& caller, const v1::WatchFilesRequest& in,
                      const StreamWriter<v1::WatchFilesResponse>& write, const ClientCall& client) {
  agent::Request request;
  *request.mutable_watch()->mutable_directory() = in.directory();
  request.mutable_watch()->set_recursive(in.recursive());
  return Query(client, caller, in.session(), in.directory(), request, [&](agent::Reply& reply) {
    v1::WatchFilesResponse response;
    *response.mutable_events() = std::move(*reply.mutable_events());
    return reply.done() ? OkStatus() : write(response);
  });
}

Status FileApi::Write(const Caller& caller, const StreamReader<v1::WriteFileRequest>& read,
                      v1::FileChange& out, const ClientCall& client) {
  ASSIGN_OR_RETURN(const auto in, ReadStart(read));
  ASSIGN_OR_RETURN(const Caller admitted, AdmitRequest(caller, in));
  return Step(client, admitted, in, out,
              [&](Guest& guest, const agent::Request& request, PayloadWriter& record) {
                return Upload(client, guest, request, read, DataInput, record);
              });
}

Status FileApi::CopyIn(const Caller& caller, const StreamReader<v1::CopyInRequest>& read,
                       v1::FileChange& out, const ClientCall& client) {
  ASSIGN_OR_RETURN(const auto in, ReadStart(read));
  return Step(client, caller, in, out,
              [&](Guest& guest, const agent::Request& request, PayloadWriter& record) {
                return Upload(client, guest, request, read, TreeInput, record);
              });
}

Status FileApi::MakeDirectory(const Caller& caller, const v1::MakeDirectoryRequest& in,
                              v1::FileChange& out, const ClientCall& client) {
  return Step(client, caller, in, out);
}

Status FileApi::Move(const Caller& caller, const v1::MoveFileRequest& in, v1::FileChange& out,
                     const ClientCall& client) {
  return Step(client, caller, in, out);
}

Status FileApi::Remove(const Caller& caller, const v1::RemoveFileRequest& in, v1::FileChange& out,
                       const ClientCall& client) {
  return Step(client, caller, in, out);
}

Status FileApi::Query(const ClientCall& client, const Caller& caller, const std::string& name,
                      const v1::GuestPath& path, const agent::Request& request,
                      const std::function<Status(agent::Reply&)>& take) {
  RETURN_IF_ERROR(CheckPath(path));
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
  ASSIGN_OR_RETURN(const GuestHandle handle, session->lifecycle().Wake());
  const bool streams = request.has_read() || request.has_copy_out() || request.has_watch();
  ASSIGN_OR_RETURN(const std::jthread canceller,
                   streams ? CancelIfItOutlasts(client, *handle.guest) : std::jthread());
  return ForEachReply(*handle.guest, request, client.cancelled, take);
}

}  // namespace snapvm::server
