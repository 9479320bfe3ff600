#include <memory>

#include "server/access/vault.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/secret.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class SecretService final : public v1::SecretService::Service, Handlers {
 public:
  SecretService(Gate& gate, Vault& vault) : Handlers(gate), vault_(vault) {}

  grpc::Status SetSecret(Call* call, const v1::SetSecretRequest* in, v1::Secret* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, vault_.Set(caller, *in)); });
  }

  grpc::Status DeleteSecret(Call* call, const v1::DeleteSecretRequest* in,
                            v1::DeleteSecretResponse* /*out*/) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return vault_.Remove(caller, in->name()); });
  }

  grpc::Status ListSecrets(Call* call, const v1::ListSecretsRequest* in,
                           v1::ListSecretsResponse* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, vault_.List(caller, *in)); });
  }

 private:
  Vault& vault_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeSecretService(Gate& gate, Vault& vault) {
  return std::make_shared<SecretService>(gate, vault);
}

}  // namespace snapvm::server::rpc
