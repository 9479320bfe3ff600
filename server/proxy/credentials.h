// Credentials in a request: showing what a guest sent in their place, and putting secrets in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/proxy/redactor.h"
#include "server/proxy/request.h"
#include "snapvm/v1/network.pb.h"

namespace snapvm::server::proxy {

// Whether a header or a parameter of this name holds a credential, as "X-Api-Key" does.
bool IsCredentialName(std::string_view name);

// With its method, its URL and its headers, whole. Nothing is masked for its name, which the guest
// chose: it could send anything under it, unseen.
v1::HttpRequest OnRecord(const Request& request, const Redactor& redactor);

inline constexpr size_t kAbridgedUrlBytes = 2 * kKiB;
inline constexpr size_t kAbridgedHeadersBytes = 4 * kKiB;

// For messages and for events that tell of nothing being sent.
v1::HttpRequest Abridged(const v1::HttpRequest& whole);

// "GET https://example.com/".
std::string Summary(const v1::HttpRequest& request);

// Puts values in the place of placeholders, in the headers and the query parameters that are named
// as credentials. Elsewhere a server is likely to keep or to publish what it is sent. Returns the
// names of those secrets, or PERMISSION_DENIED for one that the request may not use.
StatusOr<std::vector<std::string>> InsertSecrets(const std::vector<SecretOffer>& offers,
                                                 bool secure, Head& head);

// For a host of `exclusive` secrets, before they are inserted. PERMISSION_DENIED unless the request
// has the placeholder of one, and nothing else in any credential's place: with an attacker's own
// account there, the host would be a way out.
Status CheckOnlyCredential(const std::vector<std::shared_ptr<const Secret>>& exclusive,
                           const Head& head);

}  // namespace snapvm::server::proxy
