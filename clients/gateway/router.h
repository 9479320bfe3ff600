// Which handler a method and a path lead to.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// It runs on its connection's thread, beside others. If it fails before it has begun its response,
// the client gets {"code": HTTP_STATUS, "message": ...}; if after, a broken connection.
using Handler = std::function<Status(Call&)>;

class Router {
 public:
  // In `pattern`, such as "/sandboxes/*/pause", a "*" stands for one segment. The method "*" is
  // any. Of the routes that match, the one with the fewest stars wins.
  void Add(std::string method, std::string_view pattern, Handler handler);

  // The same, for a handler that runs only once the daemon has accepted the call's Key.
  void AddWithKey(std::string method, std::string_view pattern,
                  std::function<Status(Call&, const Caller&)> handler);

  // Sets the call's `captures`. Null if no route matches.
  const Handler* Find(Call& call) const;

 private:
  struct Route {
    std::string method;
    std::vector<std::string> segments;
    Handler handler;
  };

  std::vector<Route> routes_;
};

}  // namespace snapvm::gateway
