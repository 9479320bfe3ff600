// gzip, on streams of any length, in bounded memory.
#pragma once

#include "clients/gateway/e2b/guest/byte_source.h"

namespace snapvm::gateway::envd {

// Takes one or more gzip members. Fails with INVALID_ARGUMENT in place of its end if they are
// damaged or cut short.
ByteSource Gunzip(ByteSource compressed);

ByteSource Gzip(ByteSource plain);

}  // namespace snapvm::gateway::envd
