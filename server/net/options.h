// The operator's settings for guests' connections to the outside.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace snapvm::server {

struct EgressOptions {
  // Each is "ADDRESS:PORT" or "[ADDRESS]:PORT". Empty: the host's files say where to look.
  std::vector<std::string> resolvers;
  // The addresses of names that are not looked up.
  std::map<std::string, std::vector<std::string>> hosts;
  // Files of certificates that may vouch for the servers of inspected requests, as the host's do.
  std::vector<std::string> trusted_files;
};

// For --resolver and --host, each of which may be given several times.
Status AddResolver(const std::string& text, EgressOptions& options);
Status AddHost(const std::string& text, EgressOptions& options);

}  // namespace snapvm::server
