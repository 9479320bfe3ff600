// Makes a link to a guest's port, which the gateway serves.
#include <cstdlib>

#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "clients/gateway/preview/visit.h"
#include "clients/gateway/routes.h"
#include "snapvm/token.h"

namespace snapvm::cli {
namespace {

constexpr char kDefaultPreviewDomain[] = "localhost:7480";
constexpr char kPreviewDomainVariable[] = "SNAPVM_PREVIEW_DOMAIN";
constexpr std::chrono::hours kDefaultLinkLifetime(1);
constexpr std::chrono::hours kMaxLinkLifetime(7 * 24);

// With its scheme, such as "https://example.net".
StatusOr<std::string> ChoosePreviewDomain(const Context& context) {
  const char* variable = std::getenv(kPreviewDomainVariable);
  const std::string given =
      Keyword(context.Has("domain")                   ? context.Value("domain")
              : variable != nullptr && *variable != 0 ? variable
                                                      : kDefaultPreviewDomain);
  const bool has_scheme = given.find("://") != std::string::npos;
  StatusOr<std::string> origin = gateway::ParseOrigin(has_scheme ? given : "https://" + given);
  gateway::Config config;
  if (origin.ok()) config.preview_domain = origin->substr(origin->find("//") + 2);
  const char* source = context.Has("domain") ? "--domain" : kPreviewDomainVariable;
  if (!origin.ok() || !gateway::CheckPreviewDomain(config).ok()) {
    return UsageError(Cat(source, ": ", Quoted(given),
                          " is not a domain, such as example.net or localhost:8080"));
  }
  const bool is_local = ("." + gateway::HostName(config.preview_domain)).ends_with(".localhost");
  if (is_local && !has_scheme) return gateway::ParseOrigin("http://" + given);
  if (!is_local && origin->starts_with("http://")) {
    return UsageError(Cat(source, ": a link needs https, unless it is under localhost"));
  }
  return origin;
}

Status MakePreviewLink(Context& context) {
  ASSIGN_OR_RETURN(const uint64_t port, ParseNumber("PORT", context.operand(1), 1, UINT16_MAX));
  if (port == gateway::kGuestApiPort || port == gateway::kInterpreterPort) {
    return UsageError(Cat("preview: the gateway itself answers for port ", port,
                          "; use another, or 'snapctl forward'"));
  }
  ASSIGN_OR_RETURN(std::string url, ChoosePreviewDomain(context));
  ASSIGN_OR_RETURN(const std::optional<Duration> given, context.Time("expires"));
  const Duration lifetime = given.value_or(kDefaultLinkLifetime);
  if (lifetime < std::chrono::seconds(1) || lifetime > kMaxLinkLifetime) {
    return UsageError("--expires: a link lasts from 1 second to 7 days");
  }
  v1::CreateScopedTokenRequest request;
  request.mutable_scope()->set_session(context.operand(0));
  request.mutable_scope()->set_port(port);
  request.mutable_lifetime()->set_seconds(
      std::chrono::ceil<std::chrono::seconds>(lifetime).count());
  ASSIGN_OR_RETURN(const v1::IssuedToken issued,
                   TokenClient(context.client()).CreateScoped(request));

  url.insert(url.find("//") + 2, Cat(port, "-", issued.token().scope().session(), "."));
  const std::string link = Cat(url, "/?", gateway::preview::kLinkParameter, "=", issued.secret());
  if (!context.json()) return Print(link + "\n");
  return Print(gateway::Dump({{"link", link},
                              {"url", url},
                              {"token", issued.secret()},
                              {"expireTime", gateway::FormatTime(issued.token().expire_time())}}) +
               "\n");
}

}  // namespace

void AddPreviewCommand(Commands& commands) {
  commands.push_back(
      {.name = "preview",
       .operands = "SESSION PORT",
       .summary = "prints a link to a web server in a guest",
       .details = "'snapctl serve' must be running. Whoever has the link can reach that one port "
                  "until it expires. A visit wakes an idle session.",
       .options = {{"expires", "TIME", "how long the link works, up to 7d; default: 1h"},
                   {"domain", "DOMAIN[:PORT]",
                    Cat("the gateway's --preview-domain; default: $", kPreviewDomainVariable,
                        ", else ", kDefaultPreviewDomain)}},
       .examples = {"snapctl preview work 3000",
                    "snapctl preview work 3000 --expires 1d --domain example.net"},
       .run = MakePreviewLink});
}

}  // namespace snapvm::cli
