// snapctl secret: credentials that guests use and never see.
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "snapvm/secret.h"

namespace snapvm::cli {
namespace {

// More than the daemon takes, which says what its limit is.
constexpr size_t kMaxSecretInputBytes = 64 * kKiB;

// Without the byte order mark and the line end that a file or `echo` adds.
StatusOr<std::string> ReadSecretValue() {
  std::string text;
  if (isatty(STDIN_FILENO) == 1) {
    const char* typed = getpass("Value: ");
    if (typed == nullptr) return ErrnoError("read the value");
    text = typed;
  } else {
    StatusOr<std::string> read = ReadToEnd(STDIN_FILENO, kMaxSecretInputBytes);
    RETURN_IF_ERROR(Annotate(read.status(), "the value on standard input"));
    text = *std::move(read);
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError("the value is in UTF-16; give it as UTF-8");
  }
  std::string value(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")));
  if (value.empty()) return absl::InvalidArgumentError("standard input has no value");
  return value;
}

Status SetSecret(Context& context) {
  v1::SetSecretRequest request;
  request.set_name(context.operand(0));
  for (const std::string& host : context.Values("host")) request.add_hosts(host);
  for (const std::string& field : context.Values("field")) request.add_fields(field);
  ASSIGN_OR_RETURN(*request.mutable_value(), ReadSecretValue());
  ASSIGN_OR_RETURN(const v1::Secret secret, SecretClient(context.client()).Set(request));
  return context.PrintResult(secret, Printable(secret.placeholder()) + "\n");
}

Status ListSecrets(Context& context) {
  ASSIGN_OR_RETURN(const std::vector<v1::Secret> secrets, SecretClient(context.client()).List());
  if (context.json()) return PrintJsonList(secrets, &v1::ListSecretsResponse::mutable_secrets);
  Table table({"NAME", "SET", "HOSTS", "FIELDS"});
  for (const v1::Secret& secret : secrets) {
    table.AddRow({secret.name(),
                  secret.unreadable() ? Table::Cell("UNREADABLE", Color::kRed)
                                      : Table::Cell(FormatTime(secret.update_time())),
                  absl::StrJoin(secret.hosts(), ", "), absl::StrJoin(secret.fields(), ", ")});
  }
  return Print(table.Render());
}

Status RemoveSecrets(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string&) -> Status {
    RETURN_IF_ERROR(SecretClient(context.client()).Remove(name));
    return context.PrintResult(v1::DeleteSecretResponse(), "");
  });
}

}  // namespace

void AddSecretCommands(Commands& commands) {
  commands.push_back(
      {.name = "secret", .summary = "keeps credentials that guests use and never see"});
  commands.push_back(
      {.name = "secret set",
       .operands = "NAME",
       .summary = "reads a value from stdin, and prints its placeholder",
       .details = "A session that is given --secret NAME has the placeholder in the variable NAME. "
                  "The daemon puts the value in its place in HTTPS requests to the secret's hosts, "
                  "in headers and query parameters that are named as credentials. Setting it again "
                  "holds for the next request of every session.",
       .options = {{"host", "HOST[:PORT]",
                    "a name or *.suffix that it may be sent to; default: those that it has", 0,
                    /*repeatable=*/true},
                   {"field", "NAME", "another header or query parameter to put it into", 0,
                    /*repeatable=*/true}},
       .examples =
           {"snapctl secret set GITHUB_TOKEN --host github.com --host api.github.com < token"},
       .run = SetSecret});
  commands.push_back({.name = "secret ls",
                      .summary = "lists secrets, without their values",
                      .examples = {"snapctl secret ls"},
                      .run = ListSecrets});
  commands.push_back({.name = "secret rm",
                      .operands = "NAME...",
                      .summary = "forgets secrets",
                      .examples = {"snapctl secret rm GITHUB_TOKEN"},
                      .run = RemoveSecrets});
}

}  // namespace snapvm::cli
