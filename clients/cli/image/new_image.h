// What the commands that make an image share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clients/cli/command.h"
#include "clients/cli/context.h"
#include "clients/cli/image/tar.h"

namespace snapvm::cli {

// `options`, and those that ReadImageOptions reads.
std::vector<Option> WithImageOptions(std::vector<Option> options);
StatusOr<v1::ImageOptions> ReadImageOptions(const Arguments& arguments);

Option KernelOption();

// Sends a kernel, which that option may name, and then the archive. All that can fail quickly comes
// before `prepare`.
StatusOr<v1::Image> UploadImage(const Context& context, v1::ImportImageRequest::Start start,
                                const std::function<StatusOr<Archive>()>& prepare);

// Prints its name, and says what its sessions start with.
Status PrintNewImage(const Context& context, const v1::Image& image);

}  // namespace snapvm::cli
