#include "vmm/qemu/qmp.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::vmm {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxLineBytes = 64 * kKiB;

// A peer that talks without end must not outlast a deadline.
constexpr int kMaxSkippedMessages = 100'000;

std::string StringIn(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Status Flooded() { return absl::DataLossError("QEMU floods its monitor"); }

}  // namespace

StatusOr<std::string> Qmp::Execute(std::string_view command, const Arguments& arguments,
                                   Deadline deadline) {
  RETURN_IF_ERROR(Send(command, arguments, deadline));
  return AwaitReply(deadline);
}

Status Qmp::Send(std::string_view command, const Arguments& arguments, Deadline deadline) {
  Json message = {{"execute", command}, {"arguments", Json::object()}};
  for (const auto& argument : arguments) {
    std::visit([&](const auto& value) { message["arguments"][argument.first] = value; },
               argument.second);
  }
  return WriteAll(socket_.get(), message.dump() + "\n", deadline);
}

StatusOr<std::string> Qmp::AwaitReply(Deadline deadline) {
  for (int i = 0; i < kMaxSkippedMessages; ++i) {
    ASSIGN_OR_RETURN(Message message, Receive(deadline));
    if (message.is_reply) return std::move(message.result);
  }
  return Flooded();
}

Status Qmp::AwaitEvent(std::string_view name, Deadline deadline) {
  for (int i = 0; i < kMaxSkippedMessages; ++i) {
    ASSIGN_OR_RETURN(const Message message, Receive(deadline));
    if (message.event == name) return OkStatus();
  }
  return Flooded();
}

StatusOr<Qmp::Message> Qmp::Receive(Deadline deadline) {
  ASSIGN_OR_RETURN(const std::string line, ReceiveLine(deadline));
  const Json json = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return absl::DataLossError(Cat("QEMU's monitor sent ", Quoted(line)));
  Message message{.event = StringIn(json, "event")};
  if (const auto error = json.find("error"); error != json.end()) {
    message.is_reply = true;
    message.result = absl::AbortedError(Cat("QEMU: ", Printable(StringIn(*error, "desc"), 512)));
  } else if (json.contains("return")) {
    message.is_reply = true;
    message.result = StringIn(json, "return");
  }
  return message;
}

StatusOr<std::string> Qmp::ReceiveLine(Deadline deadline) {
  size_t end = 0;
  while ((end = input_.find('\n')) == std::string::npos) {
    if (input_.size() > kMaxLineBytes) return Flooded();
    char buffer[4096];
    ASSIGN_OR_RETURN(const size_t got, ReadSome(socket_.get(), buffer, deadline));
    if (got == 0) return absl::UnavailableError("QEMU closed its monitor");
    input_.append(buffer, got);
  }
  std::string line = input_.substr(0, end);
  input_.erase(0, end + 1);
  return line;
}

}  // namespace snapvm::vmm
