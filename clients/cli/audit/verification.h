// What the commands that verify have in common.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/command.h"
#include "clients/cli/context.h"
#include "snapvm/v1/audit.pb.h"

namespace snapvm::cli {

// --key and --head.
std::vector<Option> TrustOptions();

// What those say. A key may be given as a file that holds it.
StatusOr<v1::Trust> TrustFrom(const Context& context);

// The outcome, what it rests on, and what has not been proved.
std::string RenderVerification(const v1::Verification& verification, bool color);

// In one line.
std::string DescribeLeftOut(const v1::Bundle::LeftOut& left_out);

}  // namespace snapvm::cli
