#include "server/rpc/listener.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <array>
#include <list>
#include <vector>

#include "absl/strings/strip.h"
#include "base/home.h"
#include "base/log.h"
#include "server/access/acceptor.h"
#include "server/access/token_socket.h"

namespace snapvm::server::rpc {
namespace {

// Beside one for each call in progress: to wait for calls, and to refuse those past a token's
// share.
constexpr int kSpareCallThreads = 16;

std::shared_ptr<grpc::ServerCredentials> TlsWithTokens(const ListenConfig::Tcp& tcp, Gate& gate) {
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tcp.key, tcp.certificates});
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(options);
  credentials->SetAuthMetadataProcessor(gate.MakeTokenCheck());
  return credentials;
}

// gRPC's insecure credentials take no processor. These put nothing on the wire either.
std::shared_ptr<grpc::ServerCredentials> LocalWithTokens(Gate& gate) {
  std::shared_ptr<grpc::ServerCredentials> credentials =
      grpc::experimental::LocalServerCredentials(UDS);
  credentials->SetAuthMetadataProcessor(gate.MakeTokenCheck());
  return credentials;
}

void SetLimits(grpc::ServerBuilder& builder, int max_calls) {
  builder.SetMaxReceiveMessageSize(4 * kMiB);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(max_calls + kSpareCallThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, max_calls);
  // Left to grow its windows, gRPC would buffer as much of an upload as the client cares to send.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(kMiB));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 30'000);
  // Clients ping during a silent call, so that the routers between do not forget its connection.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
}

// gRPC's own listener takes any number of connections, and stops for good when an accept fails.
struct Endpoint {
  Endpoint(Fd listener, Acceptor::Kind kind, size_t max_connections)
      : acceptor(std::move(listener), kind, max_connections) {}

  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> handover;
  Acceptor acceptor;
};

class GrpcListener final : public Listener {
 public:
  ~GrpcListener() override {
    if (!socket_path_.empty()) unlink(socket_path_.c_str());
    token_socket_file_.Release();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  Status Listen(const std::string& home, const ListenConfig& listen, const Shares& shares,
                Gate& gate, Services services) {
    // Any stranger can make gRPC complain of a handshake.
    gpr_set_log_function(
        [](gpr_log_func_args* entry) { Log(LogLevel::kDebug, "gRPC: ", entry->message); });
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    services_ = std::move(services);
    grpc::ServerBuilder builder;
    for (const auto& service : services_) builder.RegisterService(service.get());
    SetLimits(builder, static_cast<int>(shares.calls.size()));
    gate.CountCalls(builder, [this](const std::string& peer, const std::string& token) {
      for (Endpoint& endpoint : endpoints_) endpoint.acceptor.NoteCall(peer, token);
    });

    std::vector<HostPort> addresses;
    if (listen.tcp) {
      ASSIGN_OR_RETURN(addresses, OpenPorts(builder, *listen.tcp, gate, shares));
    }
    ASSIGN_OR_RETURN(socket_, SocketInHome(home));
    socket_path_ = std::string(absl::StripPrefix(socket_.address, "unix:"));
    ASSIGN_OR_RETURN(Fd socket, ListenUnix(socket_path_));
    Add(builder, grpc::InsecureServerCredentials(), std::move(socket), Acceptor::Kind::kAdminSocket,
        shares.max_client_connections);
    RETURN_IF_ERROR(SetSocketAccess(home, listen.group));
    if (!listen.token_socket.empty()) {
      ASSIGN_OR_RETURN(TokenSocket opened, OpenTokenSocket(listen.token_socket));
      token_socket_file_ = std::move(opened.file);
      Add(builder, LocalWithTokens(gate), std::move(opened.listener), Acceptor::Kind::kTokenSocket,
          shares.max_client_connections / 2);
    }

    server_ = builder.BuildAndStart();
    if (!server_) return absl::InternalError("gRPC did not start; --log-level debug shows why");
    for (Endpoint& endpoint : endpoints_) {
      RETURN_IF_ERROR(endpoint.acceptor.Start([&endpoint](int listener, Fd connection) {
        grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
        parameters.listener_fd = listener;
        parameters.fd = connection.Release();
        endpoint.handover->HandleNewConnection(&parameters);
      }));
    }
    for (const HostPort& address : addresses) {
      Log(LogLevel::kInfo, "listening with TLS on ", address.ToString());
    }
    return OkStatus();
  }

  void ReportStopping() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  // On those of its addresses that this host has. "localhost" may well name one that it lacks.
  StatusOr<std::vector<HostPort>> OpenPorts(grpc::ServerBuilder& builder,
                                            const ListenConfig::Tcp& tcp, Gate& gate,
                                            const Shares& shares) {
    ASSIGN_OR_RETURN(std::vector<HostPort> all, LookUp(tcp.address));
    std::vector<HostPort> opened;
    Status first;
    for (HostPort& address : all) {
      StatusOr<Fd> port = ListenTcp(address);
      first.Update(port.status());
      if (!port.ok()) continue;
      Add(builder, TlsWithTokens(tcp, gate), *std::move(port), Acceptor::Kind::kPort,
          shares.max_client_connections / all.size());
      opened.push_back(address);
    }
    if (opened.empty()) return first;
    return opened;
  }

  void Add(grpc::ServerBuilder& builder, std::shared_ptr<grpc::ServerCredentials> credentials,
           Fd listener, Acceptor::Kind kind, size_t max_connections) {
    endpoints_.emplace_back(std::move(listener), kind, max_connections).handover =
        builder.experimental().AddExternalConnectionAcceptor(
            grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
            std::move(credentials));
  }

  HomeSocket socket_;
  std::string socket_path_;
  Lease token_socket_file_;
  Services services_;
  std::list<Endpoint> endpoints_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::string& home,
                                                    const ListenConfig& listen,
                                                    const Shares& shares, Gate& gate,
                                                    Services services) {
  auto listener = std::make_unique<GrpcListener>();
  RETURN_IF_ERROR(listener->Listen(home, listen, shares, gate, std::move(services)));
  return listener;
}

}  // namespace snapvm::server::rpc
