// The API's limits, and the checks that refuse a request past them before anything is done.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.h"
#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/file.pb.h"
#include "snapvm/v1/image.pb.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::server {

using Labels = google::protobuf::Map<std::string, std::string>;

inline constexpr size_t kMaxNameBytes = 63;
inline constexpr size_t kMaxPathBytes = 4095;
inline constexpr uint32_t kMaxForks = 256;
inline constexpr uint64_t kMaxDataBytes = kMiB;  // In one message of a stream.

// `kind` is "session", "snapshot", "image" or the like.
Status CheckName(std::string_view kind, std::string_view name);

// NAME, or TOKEN/NAME.
Status CheckImageName(std::string_view name);

Status CheckRequestId(std::string_view id);
Status CheckLabels(const Labels& labels);
Status CheckCommand(const v1::CommandSpec& spec);
Status CheckTerminal(const v1::TerminalSize& size);
Status CheckPath(std::string_view path);
Status CheckPath(const v1::GuestPath& path);
Status CheckMode(uint32_t mode);
Status CheckImageConfig(const v1::ImageConfig& config);
Status CheckEnvironment(const google::protobuf::RepeatedPtrField<std::string>& environment);

// Whether a boot runs anything, and how long it may wait for that.
bool StartsAnything(const v1::ImageConfig& config);
Duration ReadyTimeoutOf(const v1::ImageConfig& config);

// `config`, with what `options` set.
StatusOr<v1::ImageConfig> ApplyImageOptions(v1::ImageConfig config,
                                            const v1::ImageOptions& options);

// LIMIT_EXCEEDED, naming `what`, if `bytes` is more than `limit`.
Status CheckSize(std::string_view what, uint64_t bytes, uint64_t limit);

// `wanted`, with defaults for what it leaves open, if `image` can run on that.
StatusOr<v1::Machine> ResolveMachine(const v1::Machine& wanted, const v1::Image& image);

v1::SessionSettings DefaultSettings();

// `settings`, with the fields that `changes` sets.
StatusOr<v1::SessionSettings> ApplySettings(v1::SessionSettings settings,
                                            const v1::SessionSettings& changes);

}  // namespace snapvm::server
