// What a browser's request says of the page behind it, and the parameters of a preview's link.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/http/message.h"
#include "clients/gateway/preview/visit.h"

namespace snapvm::gateway::preview {

// Whether browsers say here who caused each request. Elsewhere, a cookie cannot be kept from
// others.
bool SupportsCookie(const Visit& visit);

// Whether the preview's own page caused the request, or the user did. SameSite cannot tell: all
// previews are one site.
bool IsOwnRequest(const Visit& visit, const Headers& request);

// Whether it could be a token's secret, and so is safe in a cookie or a call's metadata.
bool IsSecret(std::string_view text);

struct TakenParameter {
  // The first one's, as it was sent.
  std::string value;
  // The target with no such parameter, and otherwise as it was.
  std::string rest;
};

// Nothing if the target has none of this name. A guest's URLs need not be well encoded.
std::optional<TakenParameter> TakeParameter(std::string_view target, std::string_view name);

}  // namespace snapvm::gateway::preview
