// Fetches an image from a registry, through skopeo.
#pragma once

#include <string>
#include <string_view>

#include "clients/cli/image/tar.h"

namespace snapvm::cli {

// Of an image on a daemon.
inline constexpr size_t kMaxNameBytes = 63;

// [HOST[:PORT]/]PATH[:TAG][@DIGEST]
struct RegistryReference {
  // Takes a leading "docker://" too. A UsageError for anything else.
  static StatusOr<RegistryReference> Parse(std::string_view text);

  // With the digest or the tag; skopeo takes only one.
  std::string ToString() const;

  // "python-3.12" for "docker.io/library/python:3.12", and "debian" for "debian:latest".
  std::string DefaultImageName() const;

  std::string repository;
  std::string tag;
  std::string digest;
};

// The linux/amd64 image, as an OCI archive. `insecure` allows plain HTTP and any certificate.
StatusOr<Archive> Pull(const RegistryReference& reference, bool insecure);

}  // namespace snapvm::cli
