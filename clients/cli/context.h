// What a command is given to do its work.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "clients/cli/arguments.h"
#include "snapvm/client.h"

namespace snapvm::cli {

class Context : public Arguments {
 public:
  Context(Arguments arguments, Client client)
      : Arguments(std::move(arguments)), client_(std::move(client)) {}

  // Connects on its first call.
  const Client& client() const { return client_; }

  bool json() const { return Has("json"); }

  // Prints `message` with --json, and otherwise `text` as it is.
  Status PrintResult(const google::protobuf::Message& message, std::string_view text) const;

  // Copies --request-id and --label into a request.
  template <typename Request>
  Status DescribeStep(Request& request) const {
    ASSIGN_OR_RETURN(const auto labels, Labels());
    request.mutable_labels()->insert(labels.begin(), labels.end());
    request.set_request_id(request_id());
    return OkStatus();
  }

  // Calls `act` for each word, or each operand from `first` on, with a request id of its own. Goes
  // on past a failure, and returns the last after printing the others.
  using Action = std::function<Status(const std::string& word, const std::string& id)>;
  Status ForEach(std::span<const std::string> words, const Action& act) const;
  Status ForEachOperand(size_t first, const Action& act) const {
    return ForEach(std::span(operands()).subspan(first), act);
  }

  // What snapctl exits with if the command returns OK.
  int exit_status() const { return exit_status_; }
  void set_exit_status(int status) { exit_status_ = status; }

 private:
  Client client_;
  int exit_status_ = 0;
};

// How long to wait for a daemon that went away: $SNAPVM_RETRY_TIME, else the client's default.
StatusOr<Duration> RetryTime();

// Prints one line of Protobuf JSON on standard output.
Status PrintJson(const google::protobuf::Message& message);

// Prints a whole list as one response of the call that lists it.
template <typename Response, typename Item>
Status PrintJsonList(const std::vector<Item>& items,
                     google::protobuf::RepeatedPtrField<Item>* (Response::*field)()) {
  Response response;
  (response.*field)()->Add(items.begin(), items.end());
  return PrintJson(response);
}

}  // namespace snapvm::cli
