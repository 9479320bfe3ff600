// A connection to one allowed name, played through a screen.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/net/host_filter.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz {

inline constexpr char kAllowedName[] = "a.test";

struct Talk {
  using MakeHostFilter = std::function<std::unique_ptr<server::net::HostFilter>(  //
      server::net::HostCheck)>;

  // `turns` are the guest's and the server's, by turns.
  Talk(const MakeHostFilter& make, const std::vector<std::string>& turns, bool in_pieces) {
    const auto screen = make([](std::string_view host) {
      return host == kAllowedName ? OkStatus() : absl::PermissionDeniedError("another name");
    });
    for (size_t i = 0; i < turns.size(); ++i) {
      if (turns[i].empty()) continue;
      for (const std::string& piece : in_pieces ? Pieces(turns[i]) : std::vector{turns[i]}) {
        if (i % 2 == 1) {
          screen->FromServer(piece);
        } else if (status = screen->FromGuest(piece, passed); !status.ok()) {
          return;
        }
      }
    }
    protocol = screen->protocol();
  }

  bool operator==(const Talk&) const = default;

  Status status;
  std::string passed;
  server::net::HostFilter::Protocol protocol{};  // Unknown after a refusal.
};

}  // namespace snapvm::fuzz
