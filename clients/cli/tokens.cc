// token create, set, rotate, revoke and ls; whoami.
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/policy/flags.h"
#include "policy/policy.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kMaxCount = 1'000'000;

std::string RoleName(v1::Role role) {
  const std::string& name = v1::Role_Name(role);
  return Words(name.substr(name.find('_') + 1));
}

Table::Cell State(const v1::Token& token) {
  if (token.has_revoke_time()) return {"revoked", Color::kDim};
  const bool expired =
      token.has_expire_time() && Between(TimestampNow(), token.expire_time()).count() <= 0;
  return expired ? Table::Cell("expired", Color::kYellow) : Table::Cell("active", Color::kGreen);
}

std::string Expiry(const v1::Token& token) {
  return token.has_expire_time() ? FormatTime(token.expire_time()) : "never";
}

// What is used of each part of the quota: sessions, memory, disk, CPUs and stored bytes.
std::vector<std::string> Usage(const v1::Token& token) {
  if (!token.has_quota()) return {"-", "-", "-", "-", "-"};
  const v1::Quota& used = token.usage();
  const v1::Quota& most = token.quota();
  return {Cat(used.sessions(), " of ", most.sessions()),
          Cat(FormatSize(used.memory_bytes()), " of ", FormatSize(most.memory_bytes())),
          Cat(FormatSize(used.disk_bytes()), " of ", FormatSize(most.disk_bytes())),
          Cat(used.cpus(), " of ", most.cpus()),
          most.stored_bytes() == 0
              ? "-"
              : Cat(FormatSize(used.stored_bytes()), " of ", FormatSize(most.stored_bytes()))};
}

StatusOr<v1::Role> ReadRole(const Context& context) {
  v1::Role role = v1::ROLE_AGENT;
  if (!context.Has("role")) return role;
  const std::string name = "ROLE_" + absl::AsciiStrToUpper(Keyword(context.Value("role")));
  if (v1::Role_Parse(name, &role) && role != v1::ROLE_UNSPECIFIED) return role;
  return UsageError(Cat("--role: ", Quoted(context.Value("role")),
                        " is not one of admin, agent, auditor, approver"));
}

StatusOr<v1::Quota> ReadQuota(const Context& context) {
  ASSIGN_OR_RETURN(const auto sessions, context.Number("max-sessions", 1, kMaxCount));
  ASSIGN_OR_RETURN(const auto cpus, context.Number("max-cpus", 1, kMaxCount));
  ASSIGN_OR_RETURN(const auto memory, context.Size("max-memory"));
  ASSIGN_OR_RETURN(const auto disk, context.Size("max-disk"));
  ASSIGN_OR_RETURN(const auto stored, context.Size("max-bytes"));
  // To the API, 0 is the default.
  if (memory == 0 || disk == 0 || stored == 0)
    return UsageError("--max-memory, --max-disk and --max-bytes must not be 0");
  v1::Quota quota;
  quota.set_sessions(sessions.value_or(0));
  quota.set_cpus(cpus.value_or(0));
  quota.set_memory_bytes(memory.value_or(0));
  quota.set_disk_bytes(disk.value_or(0));
  quota.set_stored_bytes(stored.value_or(0));
  return quota;
}

StatusOr<std::optional<bool>> ReadMayThin(const Context& context) {
  if (!context.Has("thin-snapshots")) return std::nullopt;
  const std::string word = Keyword(context.Value("thin-snapshots"));
  if (word == "allow" || word == "deny") return word == "allow";
  return UsageError(Cat("--thin-snapshots: ", Quoted(context.Value("thin-snapshots")),
                        " is neither allow nor deny"));
}

// `options`, and those that ReadQuota and ReadMayThin read.
std::vector<Option> WithQuotaOptions(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{"max-sessions", "N", "its sessions, paused ones too; at first 64"},
       {"max-memory", "SIZE", "their memory together; at first 64G"},
       {"max-disk", "SIZE", "their disks together; at first 1T"},
       {"max-cpus", "N", "their CPUs together; at first 128"},
       {"max-bytes", "SIZE", "what an agent may store; at first a quarter of the store's room"},
       {"thin-snapshots", "WORD", "'allow' lets an agent take fewer snapshots; at first 'deny'"}});
  return options;
}

Status PrintSecret(const Context& context, const v1::IssuedToken& issued) {
  RETURN_IF_ERROR(context.PrintResult(issued, Printable(issued.secret()) + "\n"));
  if (!context.json() && IsTerminal(STDERR_FILENO)) {
    PrintNotice(Cat("that is the secret of ", RoleName(issued.token().role()), " ",
                    Quoted(issued.token().name()), ", for SNAPVM_TOKEN; it is not shown again"));
  }
  return OkStatus();
}

Status CreateToken(Context& context) {
  v1::CreateTokenRequest request;
  request.set_name(context.operand(0));
  ASSIGN_OR_RETURN(const v1::Role role, ReadRole(context));
  request.set_role(role);
  ASSIGN_OR_RETURN(*request.mutable_quota(), ReadQuota(context));
  ASSIGN_OR_RETURN(const std::optional<bool> may_thin, ReadMayThin(context));
  request.set_may_thin_snapshots(may_thin.value_or(false));
  ASSIGN_OR_RETURN(const std::optional<Duration> lifetime, context.Time("expires"));
  if (lifetime && lifetime->count() > 0) *request.mutable_lifetime() = ToProto(*lifetime);
  ASSIGN_OR_RETURN(std::optional<v1::Policy> ceiling, ReadPolicyOptions(context));
  if (ceiling) *request.mutable_ceiling() = *std::move(ceiling);
  ASSIGN_OR_RETURN(const v1::IssuedToken issued, TokenClient(context.client()).Create(request));
  return PrintSecret(context, issued);
}

Status SetToken(Context& context) {
  v1::UpdateTokenRequest request;
  request.set_name(context.operand(0));
  ASSIGN_OR_RETURN(*request.mutable_quota(), ReadQuota(context));
  ASSIGN_OR_RETURN(const std::optional<bool> may_thin, ReadMayThin(context));
  if (may_thin) request.set_may_thin_snapshots(*may_thin);
  if (!may_thin && request.quota().ByteSizeLong() == 0) {
    return UsageError(
        "token set: nothing to change; give a limit such as --max-bytes, or --thin-snapshots");
  }
  ASSIGN_OR_RETURN(const v1::Token token, TokenClient(context.client()).Update(request));
  return context.PrintResult(token, "");
}

Status Rotate(Context& context) {
  v1::RotateTokenRequest request;
  request.set_name(context.operand(0));
  ASSIGN_OR_RETURN(const std::optional<Duration> lifetime, context.Time("expires"));
  if (lifetime) *request.mutable_lifetime() = ToProto(*lifetime);
  ASSIGN_OR_RETURN(const v1::IssuedToken issued, TokenClient(context.client()).Rotate(request));
  return PrintSecret(context, issued);
}

Status Revoke(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string&) -> Status {
    ASSIGN_OR_RETURN(const v1::Token token, TokenClient(context.client()).Revoke(name));
    return context.PrintResult(token, "");
  });
}

Status ListTokens(Context& context) {
  ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens, TokenClient(context.client()).List());
  if (context.json()) return PrintJsonList(tokens, &v1::ListTokensResponse::mutable_tokens);
  Table table({"NAME", "ROLE", "STATE", "SESSIONS", "MEMORY", "DISK", "CPUS", "STORED", "EXPIRES"});
  for (const v1::Token& token : tokens) {
    const std::vector<std::string> usage = Usage(token);
    table.AddRow({token.name(), RoleName(token.role()), State(token), usage[0], usage[1], usage[2],
                  usage[3], usage[4], Expiry(token)});
  }
  return Print(table.Render());
}

Status WhoAmI(Context& context) {
  ASSIGN_OR_RETURN(const v1::Token token, TokenClient(context.client()).GetCaller());
  Table table;
  table.AddRow({"name", token.name()});
  table.AddRow({"role", RoleName(token.role())});
  table.AddRow({"daemon", context.client().address()});
  table.AddRow({"expires", Expiry(token)});
  if (token.has_quota()) {
    const std::vector<std::string> usage = Usage(token);
    table.AddRow({"sessions", usage[0]});
    table.AddRow({"memory", usage[1]});
    table.AddRow({"disk", usage[2]});
    table.AddRow({"cpus", usage[3]});
  }
  if (token.role() == v1::ROLE_AGENT) {
    table.AddRow({"stored", Usage(token)[4]});
    table.AddRow({"snapshots", token.may_thin_snapshots() ? "may be thinned" : "after every step"});
    table.AddRow({"ceiling", policy::Summary(token.ceiling())});
  }
  return context.PrintResult(token, table.Render());
}

}  // namespace

void AddTokenCommands(Commands& commands) {
  commands.push_back({.name = "token", .summary = "issues and withdraws callers' tokens"});
  commands.push_back(
      {.name = "token create",
       .operands = "NAME",
       .summary = "makes a token, and prints its secret",
       .details = "The secret is shown once; callers put it in SNAPVM_TOKEN. An admin may do "
                  "everything. An agent has its own sessions alone, within its quota, and with no "
                  "policy wider than its ceiling. That is given by --allow, --ask, --deny and "
                  "--policy, and by default allows no network. An auditor "
                  "reads, inspects and replays every session. An approver decides requests.",
       .options = WithPolicyOptions(WithQuotaOptions(
           {{"role", "ROLE", "admin, agent, auditor or approver; default: agent"},
            {"expires", "TIME", "how long it works; default: until it is revoked"}})),
       .examples = {"snapctl token create ci --max-sessions 8 --allow pypi.org --expires 30d",
                    "snapctl token create review --role auditor"},
       .run = CreateToken});
  commands.push_back(
      {.name = "token set",
       .operands = "NAME",
       .summary = "changes a token's quota, or lets it take fewer snapshots",
       .details = "What is not given stays. A limit below the token's present use removes nothing.",
       .options = WithQuotaOptions({}),
       .examples = {"snapctl token set ci --max-bytes 200G",
                    "snapctl token set ci --thin-snapshots allow"},
       .run = SetToken});
  commands.push_back({.name = "token ls",
                      .summary = "lists tokens, with what they use of their quotas",
                      .examples = {"snapctl token ls"},
                      .run = ListTokens});
  commands.push_back(
      {.name = "token rotate",
       .operands = "NAME",
       .summary = "gives a token a new secret, and prints it",
       .details = "The old secret stops working at once. The token keeps its sessions.",
       .options = {{"expires", "TIME", "how long it works from now; default: as before"}},
       .examples = {"snapctl token rotate ci --expires 30d"},
       .run = Rotate});
  commands.push_back(
      {.name = "token revoke",
       .operands = "NAME...",
       .summary = "ends tokens for good, and cuts their calls in progress",
       .details = "Their sessions stay as they are, for an admin to pause or remove.",
       .examples = {"snapctl token revoke ci"},
       .run = Revoke});
  commands.push_back({.name = "whoami",
                      .summary = "says who the daemon takes you for, and what you may use",
                      .examples = {"snapctl whoami"},
                      .run = WhoAmI});
}

}  // namespace snapvm::cli
