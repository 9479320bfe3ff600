#include "clients/cpp/patch.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "snapvm/disk.h"

namespace snapvm {
namespace {

using v1::DiskChange;
using v1::DiskFile;
using v1::FileInfo;

constexpr char kHardLinks[] = "hard links";
constexpr char kNoNewline[] = "\n\\ No newline at end of file\n";
// Git's name for no bytes. Only by this can `patch` tell a deletion of an empty file.
constexpr char kEmptyBlob[] = "e69de29";
constexpr char kNoBlob[] = "0000000";

std::string InQuotes(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    if (byte == '"' || byte == '\\') {
      text += {'\\', byte};
    } else if (byte == '\n' || byte == '\t') {
      text += byte == '\n' ? "\\n" : "\\t";
    } else if (absl::ascii_isprint(byte)) {
      text += byte;
    } else {
      text += absl::StrFormat("\\%03o", static_cast<unsigned char>(byte));
    }
  }
  return text + '"';
}

// `patch` cannot find the end of a bare name that has spaces.
std::string PatchName(const char* side, const std::string& path) {
  return path.find(' ') == std::string::npos ? QuotePath(side + path) : InQuotes(side + path);
}

bool Is(const DiskFile& file, FileInfo::Type type) { return file.info().type() == type; }

std::string TypeName(const DiskFile& file) {
  const DiskFile::Device& device = file.device();
  switch (file.info().type()) {
    case FileInfo::REGULAR:
      return "file";
    case FileInfo::DIRECTORY:
      return "directory";
    case FileInfo::SYMLINK:
      return "link";
    case FileInfo::FIFO:
      return "pipe";
    case FileInfo::SOCKET:
      return "socket";
    case FileInfo::DEVICE:
      return Cat(device.block() ? "block" : "character", " device ", device.major_number(), ":",
                 device.minor_number());
    default:
      return "file of no known type";
  }
}

// By their names. Those that most files have no need of are left out.
std::map<std::string, std::string> Properties(const DiskFile& file) {
  const FileInfo& info = file.info();
  std::map<std::string, std::string> all = {{"mode", absl::StrFormat("%04o", info.mode())},
                                            {"owner", Cat(info.uid(), ":", info.gid())}};
  if (file.immutable()) all["immutable"] = "yes";
  if (file.append_only()) all["append-only"] = "yes";
  if (file.link_count() > 1) all[kHardLinks] = Cat(file.link_count());
  for (const DiskFile::Attribute& attribute : file.attributes()) {
    const std::string& value = attribute.value();
    all["attribute " + QuotePath(attribute.name())] =
        std::ranges::all_of(value, absl::ascii_isprint) ? InQuotes(value) : "0x" + Hex(value);
  }
  return all;
}

const char* GitMode(const DiskFile& file) {
  if (Is(file, FileInfo::SYMLINK)) return "120000";
  return (file.info().mode() & S_IXUSR) != 0 ? "100755" : "100644";
}

std::vector<std::string> Differences(const DiskChange& change) {
  std::vector<std::string> parts;
  if (change.kind() != DiskChange::MODIFIED) {
    const DiskFile& file = change.has_after() ? change.after() : change.before();
    parts.push_back(Cat(change.has_after() ? "new " : "deleted ", TypeName(file)));
    for (const auto& [name, value] : Properties(file)) parts.push_back(Cat(name, " ", value));
    return parts;
  }
  if (TypeName(change.before()) != TypeName(change.after())) {
    parts.push_back(Cat(TypeName(change.before()), " -> ", TypeName(change.after())));
  }
  std::map<std::string, std::pair<std::optional<std::string>, std::optional<std::string>>> both;
  for (const auto& [name, value] : Properties(change.before())) both[name].first = value;
  for (const auto& [name, value] : Properties(change.after())) both[name].second = value;
  for (const auto& [name, values] : both) {
    if (values.first == values.second) continue;
    const char* usual = name == kHardLinks ? "1" : "none";
    parts.push_back(
        Cat(name, " ", values.first.value_or(usual), " -> ", values.second.value_or(usual)));
  }
  return parts;
}

std::string ContentRemark(const DiskChange& change) {
  const auto size = [](const DiskFile& file) { return file.info().size_bytes(); };
  const std::string sizes =
      Cat(" (", size(change.before()), " -> ", size(change.after()), " bytes)");
  switch (change.content()) {
    case DiskChange::SAME:
    case DiskChange::TEXT:
      return "";
    case DiskChange::BINARY:
      return "binary content differs" + sizes;
    case DiskChange::TOO_LARGE:
      return "content differs, and is too large to show" + sizes;
    case DiskChange::UNREADABLE:
      return "content could not be compared" + sizes;
    default:
      return "content differs, and is left out" + sizes;
  }
}

std::string Remarks(const DiskChange& change, bool content_follows) {
  std::string text;
  const auto add = [&](const std::string& remark) {
    if (remark.empty()) return;
    text += Cat("# ", QuotePath(change.path()), ": ", Printable(remark, SIZE_MAX), "\n");
  };
  add(absl::StrJoin(Differences(change), ", "));
  if (!content_follows || change.content() != DiskChange::OMITTED) add(ContentRemark(change));
  if (!change.before().problem().empty()) add("unreadable before: " + change.before().problem());
  if (!change.after().problem().empty()) add("unreadable after: " + change.after().problem());
  return text;
}

// Whether a terminal would do more with `bytes` than show them. CRLF, form feeds and text in other
// encodings than UTF-8 are harmless.
bool HasControls(std::string_view bytes) {
  // The one-byte forms of ESC [ and ESC ].
  constexpr uint8_t kCsi = 0x9b;
  constexpr uint8_t kOsc = 0x9d;
  uint8_t previous = 0;
  for (size_t i = 0; i < bytes.size(); previous = bytes[i++]) {
    const uint8_t byte = bytes[i];
    if (byte == '\t' || byte == '\n' || byte == '\f' || bytes.substr(i, 2) == "\r\n") continue;
    if (byte < ' ' || byte == 0x7f || (previous == 0xc2 && byte >= 0x80 && byte < 0xa0) ||
        (previous < 0x80 && (byte == kCsi || byte == kOsc))) {
      return true;
    }
  }
  return false;
}

std::string AsRemarks(const std::string& hunks) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(hunks, '\n', absl::SkipEmpty())) {
    text += Cat("# ", Printable(ToStd(line), SIZE_MAX), "\n");
  }
  return text;
}

// How one file or link changes. Either side may be null.
struct Section {
  const DiskFile* before;
  const DiskFile* after;
  // Unset if the bytes differ, and there are none that show how.
  std::optional<std::string> hunks;
};

StatusOr<std::string> FormatSection(const std::string& path, const Section& section, bool raw,
                                    const sdk::BinaryPatcher& binary) {
  const auto& [before, after, hunks] = section;
  const bool same_bytes = hunks && hunks->empty();
  std::string text = Cat("diff --git ", PatchName("a", path), " ", PatchName("b", path), "\n");
  if (before == nullptr) {
    text += Cat("new file mode ", GitMode(*after), "\n");
    if (same_bytes) text += Cat("index ", kNoBlob, "..", kEmptyBlob, "\n");
  } else if (after == nullptr) {
    text += Cat("deleted file mode ", GitMode(*before), "\n");
    if (same_bytes) text += Cat("index ", kEmptyBlob, "..", kNoBlob, "\n");
  } else if (std::string_view(GitMode(*before)) != GitMode(*after)) {
    text += Cat("old mode ", GitMode(*before), "\nnew mode ", GitMode(*after), "\n");
  } else if (same_bytes) {
    return "";
  }
  if (same_bytes) return text;
  const std::string old_name = before != nullptr ? PatchName("a", path) : "/dev/null";
  const std::string new_name = after != nullptr ? PatchName("b", path) : "/dev/null";
  if (hunks && (raw || !HasControls(*hunks))) {
    return Cat(text, "--- ", old_name, "\n+++ ", new_name, "\n", *hunks);
  }
  if (hunks) {
    text = Cat("# ", QuotePath(path), ": has control characters, shown here as escapes\n",
               AsRemarks(*hunks), text);
  }
  if (!binary) {
    // Git skips a file with no "index" line. It fails on the second line, and `patch` on the third.
    return Cat(text, "index ", kNoBlob, "..", kNoBlob, "\nBinary files ", old_name, " and ",
               new_name, " differ\nGIT binary patch left out\n");
  }
  ASSIGN_OR_RETURN(const std::string content, binary(path, before, after));
  return text + content;
}

// To git, a link is a file that holds its target.
std::string LinkHunk(const DiskFile& link, bool added) {
  std::string_view target = link.info().link_target();
  const bool ends_line = target.ends_with('\n');
  if (ends_line) target.remove_suffix(1);
  const std::string sign = added ? "+" : "-";
  const auto lines = std::ranges::count(target, '\n') + 1;
  const std::string range = lines == 1 ? "1" : Cat("1,", lines);
  return Cat("@@ -", added ? "0,0" : range, " +", added ? range : "0,0", " @@\n", sign,
             absl::StrReplaceAll(ToAbsl(target), {{"\n", "\n" + sign}}),
             ends_line ? "\n" : kNoNewline);
}

std::vector<Section> Sections(const DiskChange& change) {
  const DiskFile& before = change.before();
  const DiskFile& after = change.after();
  std::optional<std::string> hunks;
  if (change.content() == DiskChange::SAME || change.content() == DiskChange::TEXT) {
    hunks = change.hunks();
  }
  if (Is(before, FileInfo::REGULAR) && Is(after, FileInfo::REGULAR)) {
    return {{&before, &after, hunks}};
  }
  const bool same_link = before.info().link_target() == after.info().link_target();
  std::vector<Section> sections;
  if (Is(before, FileInfo::SYMLINK) && !same_link) {
    sections.push_back({&before, nullptr, LinkHunk(before, /*added=*/false)});
  }
  if (Is(before, FileInfo::REGULAR)) sections.push_back({&before, nullptr, hunks});
  if (Is(after, FileInfo::REGULAR)) sections.push_back({nullptr, &after, hunks});
  if (Is(after, FileInfo::SYMLINK) && !same_link) {
    sections.push_back({nullptr, &after, LinkHunk(after, /*added=*/true)});
  }
  return sections;
}

}  // namespace

StatusOr<std::string> sdk::FormatChange(const DiskChange& change, bool raw,
                                        const BinaryPatcher& binary) {
  std::string text = Remarks(change, /*content_follows=*/binary != nullptr);
  for (const Section& section : Sections(change)) {
    ASSIGN_OR_RETURN(const std::string part, FormatSection(change.path(), section, raw, binary));
    text += part;
  }
  return text;
}

char ChangeLetter(const DiskChange& change) {
  return change.kind() == DiskChange::ADDED     ? 'A'
         : change.kind() == DiskChange::DELETED ? 'D'
                                                : 'M';
}

std::string QuotePath(std::string_view path) {
  const bool plain =
      path.find_first_of("\"\\") == std::string_view::npos && Printable(path, SIZE_MAX) == path;
  return plain ? std::string(path) : InQuotes(path);
}

std::string FormatPatch(const DiskChange& change) {
  return sdk::FormatChange(change, /*raw=*/true, nullptr).value();
}

}  // namespace snapvm
