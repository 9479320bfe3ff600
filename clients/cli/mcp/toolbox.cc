#include "clients/cli/mcp/toolbox.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/process.h"
#include "base/text.h"
#include "clients/cli/mcp/advice.h"
#include "clients/cli/mcp/jsonrpc.h"
#include "clients/cli/mcp/tool.h"

namespace snapvm::cli::mcp {
namespace {

Json SchemaOf(const Parameter& parameter) {
  Json schema = {{"description", parameter.description}};
  schema["type"] = parameter.type == Parameter::kText     ? "string"
                   : parameter.type == Parameter::kNumber ? "integer"
                                                          : "boolean";
  if (parameter.type == Parameter::kNumber) schema["minimum"] = parameter.min;
  if (parameter.max != Parameter().max) schema["maximum"] = parameter.max;
  return schema;
}

Json ListingOf(const Tool& tool) {
  Json schema = {{"type", "object"}, {"additionalProperties", false}};
  for (const Parameter& parameter : tool.parameters) {
    schema["properties"][parameter.name] = SchemaOf(parameter);
    if (parameter.required) schema["required"].push_back(parameter.name);
  }
  return {{"name", tool.name},
          {"title", tool.title},
          {"description", tool.description},
          {"inputSchema", std::move(schema)},
          {"annotations",
           {{"title", tool.title},
            {"readOnlyHint", tool.hints.read_only},
            {"destructiveHint", tool.hints.destructive},
            {"idempotentHint", tool.hints.idempotent},
            {"openWorldHint", tool.hints.open_world}}}};
}

StatusOr<ToolCall::Value> ValueOf(const Parameter& parameter, const Json& given) {
  const auto must_be = [&](const std::string& what) {
    return absl::InvalidArgumentError(
        Cat(parameter.name, " must be ", what, ", not ", Printable(Serialised(given), 60)));
  };
  if (parameter.type == Parameter::kText) {
    if (!given.is_string()) return must_be("a string");
    return ToolCall::Value(given.get<std::string>());
  }
  if (parameter.type == Parameter::kFlag) {
    if (!given.is_boolean()) return must_be("true or false");
    return ToolCall::Value(given.get<bool>());
  }
  const double number = given.is_number() ? given.get<double>() : -1;
  if (number < parameter.min || number > parameter.max || number != std::floor(number)) {
    const std::string end = parameter.max != Parameter().max ? Cat(" to ", parameter.max) : "";
    return must_be(Cat("a whole number from ", parameter.min, end));
  }
  return ToolCall::Value(static_cast<uint64_t>(number));
}

Status ReadArguments(const Tool& tool, const Json& given, ToolCall& call) {
  if (!given.is_null() && !given.is_object()) {
    return absl::InvalidArgumentError("the arguments must be an object");
  }
  std::vector<std::string> names;
  names.reserve(tool.parameters.size());
  for (const Parameter& parameter : tool.parameters) names.push_back(parameter.name);
  for (const auto& item : given.items()) {
    if (std::ranges::count(names, item.key()) > 0) continue;
    return absl::InvalidArgumentError(Cat(tool.name, " has no argument ", Quoted(item.key()),
                                          "; it takes: ", absl::StrJoin(names, ", ")));
  }
  for (const Parameter& parameter : tool.parameters) {
    // Some clients send null for what the model left out.
    if (const Json& value = Member(given, parameter.name.c_str()); !value.is_null()) {
      ASSIGN_OR_RETURN(call.arguments[parameter.name], ValueOf(parameter, value));
    } else if (parameter.required) {
      return absl::InvalidArgumentError(Cat(tool.name, " needs the argument ", parameter.name));
    }
  }
  return OkStatus();
}

// What Advise cannot know: the ways out that these tools offer.
const char* RemedyByTool(v1::ErrorReason reason) {
  switch (reason) {
    case v1::SESSION_FAILED:
      return " Call history, and rewind to a step before the fault.";
    case v1::STEP_NOT_FOUND:
    case v1::SNAPSHOT_NOT_FOUND:
      return " Call history for the steps and snapshots that there are.";
    case v1::COMMAND_NOT_FOUND:
      return " Check the session; history lists the commands that are running.";
    case v1::SHELL_BUSY:
      return " Call history to see which, then output to wait for it or kill to end it.";
    case v1::FILE_NOT_FOUND:
    case v1::FILE_NOT_DIRECTORY:
      return " Call list on the directory above it to see what is there.";
    case v1::FILE_IS_DIRECTORY:
      return " Call list to see what is in it.";
    case v1::FILE_PERMISSION_DENIED:
      return " Call list on its directory to see modes and owners.";
    case v1::DISK_NOT_SYNCED:
      return " To see the files as the guest saw them, fork that state and use read or run. With "
             "allow_unsynced, diff compares the disk as it is.";
    case v1::FILE_NO_SPACE:
      return " Remove some files with run, or rewind.";
    default:
      return "";
  }
}

class Toolbox final : public Service {
 public:
  Toolbox(std::unique_ptr<Sandbox> sandbox, size_t budget)
      : sandbox_(std::move(sandbox)), budget_(budget) {
    for (const auto add : {AddCommandTools, AddFileTools, AddHistoryTools}) add(tools_);
  }

  Json Describe() const override {
    const std::string instructions =
        Cat("These tools work in a session: a Linux virtual machine of your own, and not the "
            "user's computer. Commands and relative paths start in ",
            Printable(sandbox_->defaults().directory),
            ". Each command or change is a numbered step, and ends in a snapshot of files, memory "
            "and processes, whose ref (such as work@3) is in the result. So you can experiment: "
            "diff shows what changed, rewind undoes it, and fork tries things side by side. The "
            "session reaches only the hosts that the user has allowed, and no tool changes that. "
            "Control characters and bytes that are not UTF-8 are shown as escapes such as \\x1b.");
    return {{"serverInfo", {{"name", "snapvm"}, {"version", Version()}}},
            {"capabilities", {{"tools", Json::object()}}},
            {"instructions", instructions}};
  }

  Json Handle(const std::string& method, const Json& params,
              const std::stop_token& cancelled) override {
    if (method == "tools/list") {
      Json listed = Json::array();
      for (const Tool& tool : tools_) listed.push_back(ListingOf(tool));
      return Success({{"tools", std::move(listed)}});
    }
    if (method != "tools/call") return UnknownMethod(method);
    const std::string name = TextMember(params, "name");
    const auto tool = std::ranges::find(tools_, name, &Tool::name);
    if (tool == tools_.end()) return UnknownTool(name);

    ToolCall call{*sandbox_, sandbox_->client(), {}, budget_, cancelled};
    const Status checked = ReadArguments(*tool, Member(params, "arguments"), call);
    const StatusOr<ToolResult> result = checked.ok() ? tool->run(call) : checked;
    if (result.ok()) return ToolOutcome(result->text, result->is_error);
    const Status& failure = result.status();
    return ToolOutcome(sandbox_->WithNames(Advise(failure)) + RemedyByTool(ReasonOf(failure)),
                       /*is_error=*/true);
  }

  void Close() override { sandbox_->Close(); }

 private:
  const std::unique_ptr<Sandbox> sandbox_;
  const size_t budget_;
  Tools tools_;
};

}  // namespace

std::shared_ptr<Service> MakeToolbox(std::unique_ptr<Sandbox> sandbox, size_t budget) {
  return std::make_shared<Toolbox>(std::move(sandbox), budget);
}

}  // namespace snapvm::cli::mcp
