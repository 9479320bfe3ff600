#include "clients/cli/report/page.h"

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/sha256.h"
#include "base/text.h"
#include "page_files.h"

namespace snapvm::cli::report {

using nlohmann::json;

#define SNAPVM_TO_JSON(Type, ...)                                             \
  static void to_json(json& nlohmann_json_j, const Type& nlohmann_json_t) {   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__)); \
  }
SNAPVM_TO_JSON(Piece, kind, text)
SNAPVM_TO_JSON(Block, title, pieces)
SNAPVM_TO_JSON(File, letter, path, remarks, hunks)
SNAPVM_TO_JSON(Details, facts, blocks, files, compared, more_files, hidden_paths, gap, notes)
SNAPVM_TO_JSON(Row, entry, time_ms, kind, steps, what, title, result, tone, took, refusals, facts,
               details)
SNAPVM_TO_JSON(Host, name, connections, requests, failed, refused, sent_bytes, received_bytes, why,
               entry)
SNAPVM_TO_JSON(Session, id, name, parent_id, parent_step, state, verdict, finding, head, rows,
               hosts, notes)
SNAPVM_TO_JSON(Report, subject_id, about, time_ms, daemon_version, keys_trusted, head_matched,
               checked, caveats, sessions, notes)

namespace {

// Valid UTF-8, as Printable makes it, but for the four controls that the script deals with.
std::string Text(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t end = bytes.find_first_of("\t\n\r\x1b");
    text += Printable(bytes.substr(0, end), SIZE_MAX);
    if (end == std::string_view::npos) return text;
    text += bytes[end];
    bytes.remove_prefix(end + 1);
  }
}

void MakeText(json& value) {
  if (value.is_string()) value = Text(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (json& part : value) MakeText(part);
}

// With no '<' in it, nothing can end the element that holds it, or open a comment there.
std::string Data(json value) {
  MakeText(value);
  return absl::StrReplaceAll(value.dump(), {{"<", "\\u003c"}});
}

// How a Content-Security-Policy names an inline script or style.
std::string HashSource(std::string_view text) {
  return Cat("'sha256-", absl::Base64Escape(Sha256(text)), "'");
}

}  // namespace

std::string RenderPage(const Report& report) {
  // This makes one pass, so it does not look for the marks in what it has put in.
  return absl::StrReplaceAll(kHtml, {{"{{style hash}}", HashSource(kStyle)},
                                     {"{{script hash}}", HashSource(kScript)},
                                     {"{{style}}", kStyle},
                                     {"{{script}}", kScript},
                                     {"{{data}}", Data(report)}});
}

size_t PageBytes(const Row& row) { return Data(row).size(); }
size_t PageBytes(const Details& details) { return Data(details).size(); }

}  // namespace snapvm::cli::report
