#include "server/daemon/config_file.h"

#include <algorithm>

#include "base/fd.h"
#include "base/text.h"
#include "base/toml.h"
#include "base/toml_depth.h"
#include "base/units.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxFileBytes = kMiB;

std::string Place(const std::string& path, const toml::source_region& source) {
  return Cat(path, ":", source.begin.line);
}

StatusOr<toml::table> Parse(const std::string& path, std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(Cat(path, ":1: the file is not UTF-8 text; save it as that"));
  }
  if (const auto line = TooDeepTomlLine(text)) {
    return absl::InvalidArgumentError(Cat(path, ":", *line, ": this is nested too deeply"));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::string_view cause = error.description();
    const bool encoding = cause.find("utf-8") != std::string_view::npos;
    return absl::InvalidArgumentError(
        Cat(Place(path, error.source()), ": ", cause,
            encoding ? "; save the file as UTF-8" : "; write each setting as name = \"value\""));
  }
}

Status AddValue(const std::string& path, const toml::node& node, Setting& setting) {
  Setting::Value value{.place = Place(path, node.source())};
  if (const auto* text = node.as_string()) {
    value.text = text->get();
  } else if (const auto* number = node.as_integer()) {
    value.text = Cat(number->get());
  } else if (const auto* flag = node.as_boolean(); flag && setting.type != Setting::Type::kList) {
    setting.type = Setting::Type::kBoolean;
    value.text = flag->get() ? "true" : "false";
  } else {
    return absl::InvalidArgumentError(
        Cat(value.place, ": ", Quoted(setting.name),
            node.is_table() ? " is a table, and this file has none; write name = \"value\""
                            : " has a value of the wrong type; put it in quotes"));
  }
  if (value.text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(Cat(value.place, ": a value must not hold a NUL"));
  }
  setting.values.push_back(std::move(value));
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (!text.ok()) return Annotate(text.status(), "--config");
  ASSIGN_OR_RETURN(const toml::table table, Parse(path, *text));

  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  entries.reserve(table.size());
  for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return entry.first->source().begin.line; });

  std::vector<Setting> settings;
  for (const auto& [key, node] : entries) {
    Setting& setting = settings.emplace_back();
    setting.name = key->str();
    setting.place = Place(path, key->source());
    if (const toml::array* list = node->as_array()) {
      setting.type = Setting::Type::kList;
      for (const toml::node& item : *list) RETURN_IF_ERROR(AddValue(path, item, setting));
    } else {
      RETURN_IF_ERROR(AddValue(path, *node, setting));
    }
  }
  return settings;
}

}  // namespace snapvm::server
