// Fetches a paged list to its end.
#pragma once

#include <string_view>
#include <vector>

#include "clients/cpp/transport.h"

namespace snapvm::sdk {

inline constexpr int kPageSize = 1000;
// A guest can make a listing go on for ever.
inline constexpr int kMaxPages = 100'000;
inline constexpr size_t kMaxListBytes = 256 * kMiB;

template <typename Request, typename Response, typename Item>
StatusOr<std::vector<Item>> ListAll(Transport& transport, std::string_view method, Request request,
                                    google::protobuf::RepeatedPtrField<Item>* (Response::*items)(),
                                    CallOptions options) {
  if (request.page_size() == 0) request.set_page_size(kPageSize);
  std::vector<Item> all;
  size_t bytes = 0;
  for (int pages = 0; pages < kMaxPages && bytes <= kMaxListBytes; ++pages) {
    ASSIGN_OR_RETURN(Response page, transport.Unary<Response>(method, request, options));
    for (Item& item : *(page.*items)()) {
      bytes += sizeof item + item.ByteSizeLong();
      all.push_back(std::move(item));
    }
    if (page.next_page_token().empty()) return all;
    request.set_page_token(page.next_page_token());
    if constexpr (requires { request.clear_wait(); }) request.clear_wait();
    options.is_continuation = true;
  }
  return absl::ResourceExhaustedError(Cat("the list goes on past the limit of ",
                                          FormatSize(kMaxListBytes), " or ", kMaxPages, " pages"));
}

}  // namespace snapvm::sdk
