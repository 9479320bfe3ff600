#include "clients/gateway/e2b/guest/watch.h"

#include "base/text.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "filetree/directory.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxUnnamedFiles = 64;

bool LeafIs(const std::string& path, std::string_view prefix, const char* then) {
  const std::string leaf = BaseName(path);
  return leaf.starts_with(prefix) && leaf.size() > prefix.size() &&
         leaf.find_first_not_of(then, prefix.size()) == std::string::npos;
}

// As filetree/atomic_file.cc makes them.
bool IsTemporaryName(const std::string& path) {
  return LeafIs(path, ".snapvm-", "0123456789abcdef") && BaseName(path).size() == 24;
}

// What the kernel calls a file that has no name.
bool LooksUnnamed(const std::string& path) { return LeafIs(path, "#", "0123456789"); }

}  // namespace

StatusOr<WatchRequest> WatchRequest::Receive(const GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields fields(body);
  const std::string given = fields.String("path");
  WatchRequest request;
  request.watch.set_session(call.sandbox.id());
  request.watch.set_recursive(fields.Bool("recursive").value_or(false));
  request.include_entry = fields.Bool("includeEntry").value_or(false);
  // "allowNetworkMounts" lifts a refusal that we do not make.
  RETURN_IF_ERROR(fields.status());
  ASSIGN_OR_RETURN(const std::string path,
                   GuestFiles(call.sandbox, call.user).ResolveAsUser(given));
  *request.watch.mutable_directory() = MakeGuestPath(path, kRoot);
  return request;
}

std::string EventTranslator::PathOf(const std::string& name) const {
  return filetree::JoinPath(request_.watch.directory().path(), name);
}

bool EventTranslator::TakeUnnamed() {
  return !unnamed_.empty() && unnamed_.extract(unnamed_.begin());
}

void EventTranslator::Append(GuestFiles& files, const std::string& name,
                             std::initializer_list<std::string_view> types, Json& out) const {
  Json event = {{"name", name.empty() ? "." : name}};
  // Whatever has the name now is not what left it.
  if (request_.include_entry && *types.begin() != "REMOVE" && *types.begin() != "RENAME") {
    StatusOr<Json> entry = files.Describe(PathOf(name));
    if (entry.ok()) event["entry"] = *std::move(entry);
  }
  for (const std::string_view type : types) {
    event["type"] = Cat("EVENT_TYPE_", type);
    out.push_back(event);
  }
}

Status EventTranslator::Translate(GuestFiles& files, const v1::FileEvent& event, Json& out) {
  const std::string& name = event.path();
  const bool changed =
      event.kind() == v1::FileEvent::ATTRIBUTES || event.kind() == v1::FileEvent::MODIFIED;
  if (changed && LooksUnnamed(name) && IsMissing(files.Stat(PathOf(name), kNoFollow).status())) {
    if (unnamed_.size() < kMaxUnnamedFiles) unnamed_.insert(name);
    return OkStatus();
  }
  if (IsTemporaryName(name)) {
    if (event.kind() == v1::FileEvent::CREATED) TakeUnnamed();
    return OkStatus();
  }
  switch (event.kind()) {
    case v1::FileEvent::CREATED:
      // The file's new parents come first, and only a recursive watch then sees the file.
      if (event.directory() && !request_.watch.recursive()) TakeUnnamed();
      if (!event.directory() && TakeUnnamed()) {
        Append(files, name, {"CREATE", "CHMOD", "WRITE"}, out);
      } else {
        Append(files, name, {"CREATE"}, out);
      }
      break;
    case v1::FileEvent::MOVED:
      if (IsTemporaryName(event.old_path())) {
        Append(files, name, {"CHMOD", "WRITE"}, out);
      } else {
        Append(files, event.old_path(), {"RENAME"}, out);
        Append(files, name, {"CREATE"}, out);
      }
      break;
    case v1::FileEvent::MODIFIED:
      Append(files, name, {"WRITE"}, out);
      break;
    case v1::FileEvent::ATTRIBUTES:
      Append(files, name, {"CHMOD"}, out);
      break;
    case v1::FileEvent::REMOVED:
      Append(files, name, {"REMOVE"}, out);
      break;
    case v1::FileEvent::OVERFLOW:
      return absl::DataLossError(
          "changes came faster than they were read, and some were lost; watch the directory again");
    default:
      break;
  }
  return OkStatus();
}

Status WatchDir(GuestCall& call) {
  ASSIGN_OR_RETURN(WatchRequest request, WatchRequest::Receive(call));
  ASSIGN_OR_RETURN(FileWatch watch, call.sandbox.daemon.WatchFiles(request.watch));
  RETURN_IF_ERROR(call.rpc.Send(R"({"start":{}})"));
  call.KeepAlive(R"({"keepalive":{}})");
  EventTranslator translator(std::move(request));
  while (true) {
    ASSIGN_OR_RETURN(const std::vector<v1::FileEvent> events, watch.Next());
    if (events.empty()) return OkStatus();
    GuestFiles files(call.sandbox, call.user);
    for (const v1::FileEvent& event : events) {
      Json translated = Json::array();
      RETURN_IF_ERROR(translator.Translate(files, event, translated));
      for (const Json& each : translated) RETURN_IF_ERROR(call.Send({{"filesystem", each}}));
    }
  }
}

}  // namespace snapvm::gateway::envd
