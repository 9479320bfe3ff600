// Answers a guest's DNS from its name table and its policy alone. It asks no other server.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/net/egress_deps.h"
#include "server/net/name_table.h"
#include "server/net/tcp.h"

namespace snapvm::server::net {

// For one thread at a time.
class NameServer {
 public:
  NameServer(Link& link, NameTable& names, const EgressDeps& deps)
      : link_(link), names_(names), deps_(deps) {}

  void Receive(const Datagram& datagram);
  void Receive(const Segment& segment);

  // Serves its TCP clients, and returns when it must be called again at the latest.
  Deadline Advance(Deadline now);

 private:
  // Empty if there is none.
  std::string AnswerTo(std::string_view message);
  void Serve(TcpStream& client);

  Link& link_;
  NameTable& names_;
  const EgressDeps& deps_;
  std::map<Flow, TcpStream> clients_;

  // Programs ask for both kinds of address at once, which is one attempt.
  struct {
    std::string name;
    uint16_t type = 0;
    Deadline until;
  } last_refusal_;
};

}  // namespace snapvm::server::net
