#include "policy/rulebook.h"
#include "server/access/vault.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/secret.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class SecretService final : public v1::SecretService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status SetSecret(Call* call, const v1::SetSecretRequest* in, v1::Secret* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, context().secrets->Set(caller, *in));
      return OkStatus();
    });
  }

  grpc::Status DeleteSecret(Call* call, const v1::DeleteSecretRequest* in,
                            v1::DeleteSecretResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) {
      return context().secrets->Remove(caller, in->name());
    });
  }

  grpc::Status ListSecrets(Call* call, const v1::ListSecretsRequest* in,
                           v1::ListSecretsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      const policy::Rulebook ceiling(caller.token().ceiling());
      const auto shown = [&](const records::Secret& record) -> std::optional<v1::Secret> {
        const std::string& name = record.info().name();
        const auto secret = context().secrets->Find(name);
        const bool hidden = caller.role() == v1::ROLE_AGENT && !ceiling.secrets().contains(name);
        return secret.ok() && !hidden ? std::optional((*secret)->info) : std::nullopt;
      };
      return ListPage(context().catalog, kSecrets, "", page, *out, *out->mutable_secrets(), shown);
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSecretService(Sessions& sessions) {
  return std::make_unique<SecretService>(sessions);
}

}  // namespace snapvm::server::rpc
