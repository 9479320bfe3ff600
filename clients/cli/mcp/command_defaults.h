// The directory, environment, user and labels of all that an MCP server does in a guest.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/file.pb.h"

namespace snapvm::cli::mcp {

struct CommandDefaults {
  std::string directory;
  std::vector<std::string> environment;
  std::string user;
  std::map<std::string, std::string> labels;

  // Labels the step of a request, and says in `mcp.tool` which tool made it, if one did.
  template <typename Request>
  void Label(Request& request, const std::string& tool = "") const {
    request.mutable_labels()->insert(labels.begin(), labels.end());
    if (!tool.empty()) (*request.mutable_labels())["mcp.tool"] = tool;
  }

  void Apply(v1::CommandSpec& spec) const {
    spec.set_directory(directory);
    for (const std::string& variable : environment) spec.add_environment(variable);
    spec.set_user(user);
  }

  // `path`, from `directory` if it is relative.
  v1::GuestPath Locate(const std::string& path) const {
    v1::GuestPath file;
    const char* slash = directory.ends_with('/') || path.empty() ? "" : "/";
    file.set_path(path.starts_with('/') ? path : directory + slash + path);
    file.set_user(user);
    return file;
  }
};

}  // namespace snapvm::cli::mcp
