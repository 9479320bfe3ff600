// A copy of the home, as a stream of files.
#pragma once

#include <functional>

#include "server/core/context.h"
#include "snapvm/v1/store.pb.h"

namespace snapvm::server {

// Passes `send` all the messages of BackUpStore.
Status BackUpStore(Context& context, const Caller& caller,
                   const std::function<Status(const v1::BackUpStoreResponse&)>& send);

}  // namespace snapvm::server
