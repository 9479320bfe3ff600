#include "server/transcript/arguments.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "server/transcript/part.h"

namespace snapvm::server::transcript {
namespace {

// Its depth is the parser's at most.
void AppendReadable(const Json& value, std::string& out) {
  if (value.is_string()) {
    out += value.get_ref<const std::string&>();
  } else if (!value.is_structured() || value.empty()) {
    out += Dump(value);
  } else if (value.is_array() && std::all_of(value.begin(), value.end(),
                                             [](const Json& each) { return each.is_string(); })) {
    const char* separator = "";
    for (const Json& each : value) {
      const auto& word = each.get_ref<const std::string&>();
      const char* quote = word.empty() || word.find_first_of(" \t\n") != word.npos ? "'" : "";
      out += Cat(std::exchange(separator, " "), quote, word, quote);
    }
  } else {
    out += value.is_array() ? '[' : '{';
    for (auto each = value.begin(); each != value.end(); ++each) {
      if (each != value.begin()) out += ", ";
      if (value.is_object()) out += each.key() + ": ";
      AppendReadable(*each, out);
    }
    out += value.is_array() ? ']' : '}';
  }
}

std::string ArgumentLines(const Json::object_t& arguments) {
  std::vector<std::pair<size_t, std::string>> lines;
  for (const auto& [name, value] : arguments) {
    if (value.is_null()) continue;
    const size_t rank = std::ranges::find(kMainArguments, name) - kMainArguments.begin();
    lines.emplace_back(rank, Cat(name, ": ", Readable(value)));
  }
  std::ranges::stable_sort(lines, {}, [](const auto& line) { return line.first; });
  std::string text;
  for (const auto& [rank, line] : lines) text.append(text.empty() ? "" : "\n").append(line);
  return text;
}

}  // namespace

std::string Readable(const Json& value) {
  std::string text;
  if (!value.is_null()) AppendReadable(value, text);
  return text;
}

std::string ReadableArguments(const Json& input) {
  if (input.is_object()) return ArgumentLines(input.get_ref<const Json::object_t&>());
  if (input.is_string()) {
    const ParsedJson parsed = ParseJson(input.get_ref<const std::string&>());
    if (parsed.value.is_object() && !parsed.repeats_a_key) {
      return ArgumentLines(parsed.value.get_ref<const Json::object_t&>());
    }
  }
  return Readable(input);
}

}  // namespace snapvm::server::transcript
