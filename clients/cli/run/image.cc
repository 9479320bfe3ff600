#include "clients/cli/run/image.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/image/build.h"
#include "clients/cli/output.h"
#include "clients/cli/run/download.h"
#include "clients/cli/run/unfinished_session.h"
#include "clients/cli/worktree/copy_in.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

constexpr char kDefaultImage[] = "snapvm-debian";
constexpr char kDownloadsInGuest[] = "/var/tmp/snapvm-downloads";
constexpr uint64_t kWorkingRoomBytes = 12 * kGiB;
constexpr uint64_t kInstallMemoryBytes = 2 * kGiB;
constexpr Duration kInstallTimeout = std::chrono::hours(1);
constexpr size_t kShownOutputBytes = 2 * kKiB;

// With the shell alone, since images differ in their tools for this.
constexpr char kAddGuestUser[] = R"(id=1000
while grep -qs "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
shell=/bin/sh
if [ -x /bin/bash ]; then shell=/bin/bash; fi
mkdir -p /etc /home/user
printf '\nuser:*:%s:%s::/home/user:%s\n' $id $id $shell >> /etc/passwd
grep -qs ^user: /etc/group || printf '\nuser:x:%s:\n' $id >> /etc/group
chown $id:$id /home/user)";

bool IsPrivate(const v1::Image& image) { return image.name().find('/') != std::string::npos; }

// Runs it as root. A failure has the end of its output.
Status RunSetUpScript(const Client& client, const std::string& session, const std::string& what,
                      const std::string& script) {
  v1::ExecRequest request;
  request.set_session(session);
  v1::CommandSpec& spec = *request.mutable_spec();
  for (const std::string& word : {std::string("sh"), std::string("-ec"), script})
    spec.add_argv(word);
  spec.set_user("0:0");
  spec.set_directory("/");
  *spec.mutable_timeout() = ToProto(kInstallTimeout);
  ProgressBar bar;
  bar.Update(what);
  ASSIGN_OR_RETURN(CommandHandle command, client.Exec(std::move(request)));
  std::string output;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, command.Next());
    if (!update) return absl::InternalError("the command's updates stopped before its end");
    output += update->output().data();
    output.erase(0, output.size() - std::min(output.size(), kShownOutputBytes));
    if (!update->has_ended()) continue;
    const v1::Exit& exit = update->ended().command().exit();
    if (exit.status() == 0) return OkStatus();
    bar.Clear();
    for (const v1::Connection& refused : update->ended().step().network().refusals()) {
      PrintNotice(Cat("blocked: ", refused.detail(), "; see 'allow' in the profile's [image]"));
    }
    return absl::FailedPreconditionError(Cat(what, " failed with status ", exit.status(), ": ",
                                             absl::StripAsciiWhitespace(output), exit.detail()));
  }
}

std::string ProfileImageName(const Profile& profile, const v1::Image& base) {
  std::string recipe = Cat(base.name(), "\n", base.create_time().seconds(), ".",
                           base.create_time().nanos(), "\n", Sha256Hex(profile.image.install));
  for (const Download& download : profile.image.downloads) {
    recipe += Cat("\n", download.file, " ", download.sha256);
  }
  return Cat(profile.name, "-", Sha256Hex(recipe).substr(0, 12));
}

Status CopyDownload(const Client& client, const std::string& session, const std::string& path,
                    const std::string& file) {
  ProgressBar bar;
  const CopyOptions options{
      .on_progress = [&](uint64_t bytes) { bar.Update("Copying " + file, bytes); }};
  return client.CopyIn(path, {session, Cat(kDownloadsInGuest, "/", file), "0:0"}, options).status();
}

}  // namespace

uint64_t RoomyDiskBytes(const v1::Image& image, uint64_t more_bytes) {
  return std::bit_ceil(image.disk_bytes() + more_bytes + kWorkingRoomBytes);
}

StatusOr<v1::Image> BaseImage(const Context& context, const std::string& name) {
  if (!name.empty()) return context.client().GetImage(name);
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, context.client().ListImages());
  // The oldest, so that a new one does not have every profile installed again.
  const v1::Image* oldest = nullptr;
  for (const v1::Image& image : images) {
    if (image.name() == kDefaultImage) return image;
    // An admin also sees other tokens' images, which can claim any source.
    if (IsPrivate(image) || image.source() != "preset debian") continue;
    if (!image.config().start_command().empty()) continue;
    if (oldest == nullptr || image.create_time().seconds() < oldest->create_time().seconds()) {
      oldest = &image;
    }
  }
  if (oldest != nullptr) return *oldest;
  if (StatusOr<v1::Image> own = context.client().GetImage(kDefaultImage); own.ok()) return own;
  PrintNotice(Cat("building the image ", kDefaultImage,
                  ", which takes some minutes, once; --image names another"));
  v1::ImportImageRequest::Start start;
  start.set_name(kDefaultImage);
  StatusOr<v1::Image> built = BuildPreset(context, std::move(start), "debian");
  return absl::IsAlreadyExists(built.status()) ? context.client().GetImage(kDefaultImage) : built;
}

Status EnsureGuestUser(const Client& client, const std::string& session) {
  v1::StatFileRequest request;
  request.set_session(session);
  request.mutable_file()->set_path("/");
  request.mutable_file()->set_user(kGuestUser);
  if (client.StatFile(request).ok()) return OkStatus();
  return RunSetUpScript(client, session, "Adding the user 'user'", kAddGuestUser);
}

StatusOr<v1::Image> ProfileImage(const Client& client, const Profile& profile,
                                 const v1::Image& base) {
  const ImageRecipe& recipe = profile.image;
  if (recipe.install.empty()) return base;
  const std::string name = ProfileImageName(profile, base);
  StatusOr<v1::Image> image = client.GetImage(name);
  if (ReasonOf(image.status()) != v1::IMAGE_NOT_FOUND) return image;

  PrintNotice(Cat("installing ", profile.name, " on ", base.name(), " as the image ", name,
                  ", which later runs reuse"));
  std::vector<std::string> paths;
  for (const Download& download : recipe.downloads) {
    ASSIGN_OR_RETURN(paths.emplace_back(), FetchDownload(download));
  }
  v1::CreateSessionRequest request;
  request.set_image(base.name());
  request.set_name("install-" + profile.name);
  *request.mutable_policy() = recipe.policy;
  *request.mutable_machine() = profile.machine;
  if (profile.machine.memory_bytes() == 0)
    request.mutable_machine()->set_memory_bytes(kInstallMemoryBytes);
  if (profile.machine.disk_bytes() == 0)
    request.mutable_machine()->set_disk_bytes(RoomyDiskBytes(base, 0));
  (*request.mutable_labels())["build"] = name;
  ProgressBar bar;
  bar.Update("Starting " + base.name());
  ASSIGN_OR_RETURN(const auto builder,
                   UnfinishedSession::Create(client, std::move(request), /*number_name=*/true));
  bar.Clear();
  const std::string& session = builder->session().id();
  RETURN_IF_ERROR(EnsureGuestUser(client, session));
  for (size_t i = 0; i < paths.size(); ++i) {
    RETURN_IF_ERROR(CopyDownload(client, session, paths[i], recipe.downloads[i].file));
  }
  // An empty work tree that is the user's spares each run a step.
  RETURN_IF_ERROR(
      RunSetUpScript(client, session, "Installing " + profile.name,
                     Cat("mkdir -p ", kDownloadsInGuest, "\ncd ", kDownloadsInGuest, "\n",
                         recipe.install, "cd /\nrm -r ", kDownloadsInGuest, "\nmkdir -p ",
                         kGuestWorkTree, "\nchown ", kGuestUser, ": ", kGuestWorkTree)));
  bar.Update("Saving the image");
  v1::CommitImageRequest commit;
  commit.set_ref(session);
  commit.set_name(name);
  // Every token can start an admin's image of files alone, and these may not be for all to read.
  commit.set_with_memory(!base.snapshot().empty() || IsPrivate(base));
  image = client.CommitImage(std::move(commit));
  // Another run may have been quicker.
  return absl::IsAlreadyExists(image.status()) ? client.GetImage(name) : image;
}

}  // namespace snapvm::cli
