// Lists that come a page at a time.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "base/units.h"
#include "proto/errors.h"
#include "snapshot/catalog.h"

namespace snapvm::server {

// What a list request asks for.
struct PageRequest {
  size_t size = 0;
  std::string after;  // The key of the last item of the previous page.
  // For a list that spans tables: goes before the key in the next page's token.
  std::string section;

  template <typename ListRequest>
  static StatusOr<PageRequest> Of(const ListRequest& request) {
    PageRequest page;
    if (request.page_size() < 0) return Error(v1::INVALID_REQUEST, "the page size is negative");
    page.size = request.page_size() == 0 ? 100 : std::min(request.page_size(), 1000);
    if (!absl::WebSafeBase64Unescape(request.page_token(), &page.after)) {
      return Error(v1::INVALID_REQUEST, "the page token is not one that this daemon gave");
    }
    return page;
  }
};

inline std::string PageToken(std::string_view last_key) {
  return absl::WebSafeBase64Escape(ToAbsl(last_key));
}

// Fills `items`, and the next page's token in `response`, from the records of `table` whose keys
// begin with `prefix`. `convert` turns a record into a StatusOr<std::optional<Item>>. A page ends
// early rather than outgrow a message, or look at too many records that it leaves out.
template <typename Record, typename Response, typename Item, typename Convert>
Status ListPage(const snapshot::Catalog& catalog, snapshot::Table<Record> table,
                std::string_view prefix, const PageRequest& page, Response& response,
                google::protobuf::RepeatedPtrField<Item>& items, const Convert& convert) {
  constexpr size_t kMaxBytes = 2 * kMiB;
  constexpr size_t kMaxRecords = 10'000;
  constexpr size_t kMaxRecordBytes = 32 * kMiB;
  std::string last_key = page.after;
  size_t bytes = 0;
  size_t record_bytes = 0;
  size_t records = 0;
  const auto visit = [&](std::string_view key, Record& record) -> StatusOr<bool> {
    if (static_cast<size_t>(items.size()) == page.size || bytes > kMaxBytes ||
        ++records > kMaxRecords || record_bytes > kMaxRecordBytes) {
      response.set_next_page_token(PageToken(page.section + last_key));
      return false;
    }
    record_bytes += record.ByteSizeLong();
    last_key = key;
    const auto converted = [&]() -> StatusOr<std::optional<Item>> { return convert(record); };
    ASSIGN_OR_RETURN(std::optional<Item> item, converted());
    if (item) {
      bytes += item->ByteSizeLong();
      items.Add(*std::move(item));
    }
    return true;
  };
  return catalog.Scan(table, prefix, page.after, visit);
}

}  // namespace snapvm::server
