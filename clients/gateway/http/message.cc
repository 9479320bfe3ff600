#include "clients/gateway/http/message.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "absl/strings/match.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

namespace urls = boost::urls;

auto Named(std::string_view name) {
  return [name](const Pairs::value_type& field) {
    return absl::EqualsIgnoreCase(field.first, ToAbsl(name));
  };
}

Status NotEncoded(std::string_view text) {
  return absl::InvalidArgumentError(Cat(Quoted(text), " is not percent-encoded as a URL must be"));
}

}  // namespace

std::string Headers::Get(std::string_view name) const {
  const auto found = std::ranges::find_if(fields_, Named(name));
  return found != fields_.end() ? found->second : "";
}

size_t Headers::Count(std::string_view name) const {
  return std::ranges::count_if(fields_, Named(name));
}

void Headers::Add(std::string name, std::string value) {
  fields_.emplace_back(std::move(name), std::move(value));
}

void Headers::Set(std::string name, std::string value) {
  Remove(name);
  Add(std::move(name), std::move(value));
}

void Headers::Remove(std::string_view name) { std::erase_if(fields_, Named(name)); }

StatusOr<Target> Target::Parse(std::string_view text) {
  const size_t mark = std::min(text.find('?'), text.size());
  const auto url = urls::parse_origin_form(text.substr(0, mark));
  if (!url) return NotEncoded(text.substr(0, mark));
  Target target;
  target.segments.assign(url->segments().begin(), url->segments().end());
  ASSIGN_OR_RETURN(target.query, ParseQuery(text.substr(std::min(mark + 1, text.size()))));
  return target;
}

std::optional<std::string> Target::Parameter(std::string_view name) const {
  const auto found = std::ranges::find(query, name, &Pairs::value_type::first);
  return found != query.end() ? std::optional(found->second) : std::nullopt;
}

StatusOr<Pairs> ParseQuery(std::string_view text) {
  if (text.empty()) return Pairs();
  const auto parameters = urls::parse_query(text);
  if (!parameters) return NotEncoded(text);
  const urls::encoding_opts form(/*space_as_plus_=*/true);
  Pairs pairs;
  for (const urls::param_pct_view& parameter : *parameters) {
    pairs.emplace_back(parameter.key.decode(form), parameter.value.decode(form));
  }
  return pairs;
}

std::string PercentEncode(std::string_view text) {
  return urls::encode(text, urls::unreserved_chars);
}

StatusOr<std::string> PercentDecode(std::string_view text) {
  const auto encoded = urls::make_pct_string_view(text);
  if (!encoded) return NotEncoded(text);
  return encoded->decode();
}

}  // namespace snapvm::gateway
