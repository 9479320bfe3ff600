// Runs the gateway.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/host_port.h"
#include "base/log.h"
#include "base/readiness.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "clients/cli/signal_pipe.h"
#include "clients/gateway/gateway.h"
#include "clients/gateway/hosts.h"
#include "clients/gateway/http/server.h"

namespace snapvm::cli {
namespace {

constexpr char kDefaultListen[] = "localhost:7480";
constexpr uint64_t kDefaultGatewayConnections = 2048;
constexpr uint64_t kMaxGatewayConnections = 16'384;
// Beside one for each connection.
constexpr uint64_t kSpareDescriptors = 64;

bool IsLoopback(const HostPort& numeric) {
  return numeric.host == "::1" || numeric.host.starts_with("127.");
}

StatusOr<std::string> OriginOption(const char* option, const std::string& value) {
  StatusOr<std::string> origin = gateway::ParseOrigin(value);
  return origin.ok() ? origin : UsageError(Cat("--", option, ": ", origin.status().message()));
}

StatusOr<gateway::Config> ReadGatewayConfig(const Context& context) {
  gateway::Config config;
  if (context.Has("tls-cert") != context.Has("tls-key")) {
    return UsageError("serve: give both --tls-cert and --tls-key, or neither");
  }
  if (context.Has("tls-cert")) {
    ASSIGN_OR_RETURN(config.tls, gateway::TlsIdentity::Load(context.Value("tls-cert"),
                                                            context.Value("tls-key")));
  }
  if (context.Has("url")) {
    ASSIGN_OR_RETURN(config.url, OriginOption("url", context.Value("url")));
  }
  for (const std::string& value : context.Values("allow-origin")) {
    ASSIGN_OR_RETURN(config.allowed_origins.emplace_back(), OriginOption("allow-origin", value));
  }
  config.preview_domain = Keyword(context.Value("preview-domain"));
  if (!config.preview_domain.empty() && config.tls && config.url.empty()) {
    return UsageError(
        "serve: --preview-domain needs --url, to check that the two share no cookies");
  }
  if (const Status status = gateway::CheckPreviewDomain(config); !status.ok()) {
    return UsageError(Cat("--preview-domain: ", status.message()));
  }
  return config;
}

// On those of the name's addresses that this host has. If its port is 0, `name` gets the real one.
StatusOr<std::vector<Fd>> OpenListeners(HostPort& name, bool has_tls) {
  ASSIGN_OR_RETURN(std::vector<HostPort> addresses, LookUp(name));
  if (!has_tls && !std::ranges::all_of(addresses, IsLoopback)) {
    return UsageError(Cat("--listen: ", Quoted(name.host), " is not loopback, and tokens must not ",
                          "cross a network in the clear; give --tls-cert and --tls-key"));
  }
  std::vector<Fd> listeners;
  Status first;
  for (HostPort& address : addresses) {
    address.port = name.port;
    StatusOr<Fd> listener = ListenTcp(address);
    // Clients would send their tokens to whoever has the port on the other address.
    if (HostPort any_port{address.host, 0}; !listener.ok() && CheckCanListen(any_port).ok()) {
      return listener.status();
    }
    first.Update(listener.status());
    if (!listener.ok()) continue;
    listeners.push_back(*std::move(listener));
    name.port = address.port;
  }
  if (listeners.empty()) return first;
  return listeners;
}

// Raises the limit on descriptors, and returns how many connections it leaves room for.
StatusOr<size_t> ChooseMaxConnections(const Context& context) {
  ASSIGN_OR_RETURN(const auto given, context.Number("max-connections", 1, kMaxGatewayConnections));
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const uint64_t room = std::max(files.rlim_cur, kSpareDescriptors + 1) - kSpareDescriptors;
  if (given > room) {
    return UsageError(Cat("--max-connections: 'ulimit -Hn' leaves room for only ", room));
  }
  return given.value_or(std::min(room, kDefaultGatewayConnections));
}

Status Serve(Context& context) {
  const std::string listen = context.Has("listen") ? context.Value("listen") : kDefaultListen;
  std::optional<HostPort> address = HostPort::Parse(listen);
  if (!address) return UsageError(Cat("--listen: ", Quoted(listen), " is not HOST:PORT"));
  ASSIGN_OR_RETURN(gateway::Config config, ReadGatewayConfig(context));
  gateway::ServerOptions options;
  ASSIGN_OR_RETURN(options.max_connections, ChooseMaxConnections(context));
  ASSIGN_OR_RETURN(options.listeners, OpenListeners(*address, config.tls.has_value()));
  if (config.preview_domain.empty() && !config.tls && config.url.empty()) {
    config.preview_domain = Cat("localhost:", address->port);
  }
  if (context.Has("verbose")) SetLogLevel(LogLevel::kDebug);
  // Its memory has the callers' tokens.
  prctl(PR_SET_DUMPABLE, 0);
  ASSIGN_OR_RETURN(const std::unique_ptr<SignalPipe> signals, SignalPipe::Create());
  options.stop_fd = signals->fd();
  options.tls = config.tls;

  const std::string url = Cat(config.tls ? "https://" : "http://", address->ToString());
  const auto server = std::make_shared<gateway::Gateway>(context.client(), std::move(config));
  RETURN_IF_ERROR(Print(context.json() ? gateway::Dump({{"url", url}}) + "\n" : url + "\n"));
  RETURN_IF_ERROR(ReportReady());
  return RunServer(std::move(options), [server](gateway::Exchange& http) { server->Handle(http); });
}

}  // namespace

void AddServeCommand(Commands& commands) {
  commands.push_back(
      {.name = "serve",
       .summary = "serves E2B's API, ours over HTTP, and previews",
       .details = "Prints its URL, and serves until it is interrupted. Each request must carry a "
                  "token, which the daemon judges; the gateway never uses one of its own.",
       .options = {{"listen", "HOST:PORT",
                    Cat("loopback, unless it has TLS; default: ", kDefaultListen)},
                   {"tls-cert", "FILE", "its certificate chain, in PEM"},
                   {"tls-key", "FILE", "that certificate's key"},
                   {"url", "URL", "where clients reach it, if that is behind a proxy"},
                   {"preview-domain", "DOMAIN[:PORT]",
                    "serves a guest's port at PORT-SESSION.DOMAIN; default, with no TLS or --url: "
                    "localhost"},
                   {.name = "allow-origin",
                    .value = "ORIGIN",
                    .help = "lets pages of this origin call it",
                    .repeatable = true},
                   {"max-connections", "COUNT", "refuses more at once, up to 16384; default: 2048"},
                   {"verbose", "", "logs each request that fails"}},
       .examples = {"snapctl serve",
                    "snapctl serve --listen 0.0.0.0:443 --tls-cert tls.pem --tls-key tls.key"},
       .run = Serve});
}

}  // namespace snapvm::cli
