#include "server/api/dockerfile_builds.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "proto/times.h"
#include "server/core/validation.h"
#include "server/images/images.h"
#include "server/records/snapshots.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

using BuildStart = v1::BuildImageRequest::Start;

constexpr char kBuilderImage[] = "snapvm-builder";
constexpr std::chrono::hours kBuildTimeout(6);
// Clients give up on a stream that is silent for long.
constexpr std::chrono::seconds kHeartbeat(10);
constexpr size_t kBuildTailBytes = 4 * kKiB;

// Its arguments are the build's directory, and options for buildah. The cache goes when it has
// taken half the disk. Docker's format is the one that keeps HEALTHCHECK and SHELL.
constexpr char kBuildScript[] = R"sh(cd "$1" && shift || exit
find /build -mindepth 1 -maxdepth 1 ! -path "$PWD" -exec rm -rf {} +
[ "$(df --output=pcent / | tr -cd 0-9)" -lt 50 ] || buildah rmi --all --force >/dev/null
buildah build --layers --format docker --network host --force-rm --file Dockerfile \
  --ignorefile /dev/null --iidfile id "$@" context &&
  buildah push --quiet "$(cat id)" docker-archive:image.tar)sh";

Status CheckBuild(const BuildStart& start) {
  if (start.dockerfile().empty()) return Error(v1::INVALID_REQUEST, "the Dockerfile is empty");
  RETURN_IF_ERROR(CheckSize("the Dockerfile", start.dockerfile().size(), kMiB));
  RETURN_IF_ERROR(CheckSize("the cache's key", start.cache_key().size(), 4 * kKiB));
  return Annotate(CheckEnvironment(start.arguments()), "a build argument");
}

v1::CopyInRequest TreeMessage(const std::string& name, const std::string* content) {
  v1::CopyInRequest message;
  v1::FileInfo& entry = *message.mutable_chunk()->add_items()->mutable_entry();
  entry.set_name(name);
  entry.set_type(content != nullptr ? v1::FileInfo::REGULAR : v1::FileInfo::DIRECTORY);
  entry.set_mode(content != nullptr ? 0644 : 0755);
  if (content == nullptr || content->empty()) return message;
  entry.set_size_bytes(content->size());
  message.mutable_chunk()->add_items()->set_data(*content);
  return message;
}

void MoveIntoContext(v1::TreeChunk& chunk) {
  for (v1::TreeChunk::Item& item : *chunk.mutable_items()) {
    if (!item.has_entry()) continue;
    v1::FileInfo& entry = *item.mutable_entry();
    entry.set_name(entry.name().empty() ? "context" : "context/" + entry.name());
    if (entry.type() == v1::FileInfo::HARD_LINK)
      entry.set_link_target("context/" + entry.link_target());
  }
}

// buildah's last line names the instruction.
Status ExplainFailure(const v1::CommandUpdate::Report& end, const std::string& output) {
  const absl::string_view text = absl::StripAsciiWhitespace(output);
  std::string cause = end.command().exit().detail();
  if (cause.empty()) cause = Printable(ToStd(text.substr(text.rfind('\n') + 1)), 1000);
  if (const auto& refusals = end.step().network().refusals(); !refusals.empty()) {
    const v1::Connection& first = refusals[0];
    cause += Cat("; the policy refused ", first.host(),
                 first.port() != 0 ? Cat(":", first.port()) : "", ", which --allow can grant");
  }
  return Error(v1::BUILD_FAILED, "the build failed: " + cause);
}

}  // namespace

// One build, and its session.
class DockerfileBuilds::Run {
 public:
  Run(DockerfileBuilds& parts, const Caller& caller, const BuildStart& start,
      const StreamWriter<v1::BuildImageResponse>& write, const ClientCall& client)
      : parts_(parts), caller_(caller), start_(start), write_(write), client_(client) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  // If this fails, or the daemon dies first, the session goes with its lease.
  ~Run() {
    if (const Status status = RemoveSession(); !status.ok()) {
      Log(LogLevel::kWarning, "session ", session_.name(),
          ": cannot end its build: ", status.message());
    }
  }

  Status StartSession() {
    const StatusOr<records::Image> builder = FindImage(parts_.db_, caller_, kBuilderImage);
    if (ReasonOf(builder.status()) == v1::IMAGE_NOT_FOUND) {
      return Error(v1::IMAGE_NOT_FOUND, Cat("Dockerfiles are built in the image ", kBuilderImage,
                                            ", which an admin makes once: snapctl image build ",
                                            kBuilderImage, " --preset builder"));
    }
    RETURN_IF_ERROR(builder.status());
    v1::CreateSessionRequest create;
    create.set_image(kBuilderImage);
    create.set_lease_id("build-" + Hex(RandomBytes(8)));
    (*create.mutable_labels())["build"] = start_.name();
    *create.mutable_policy() = start_.policy();
    v1::Machine& machine = *create.mutable_machine();
    machine.set_memory_bytes(2 * kGiB);
    machine.set_disk_bytes(32 * kGiB);
    machine.set_cpus(1);
    machine.MergeFrom(start_.machine());
    ASSIGN_OR_RETURN(lease_, parts_.lifetimes_.Hold(caller_, create.lease_id()));

    const std::string recipe = Cat(builder->id(), " ", machine.SerializeAsString(), " ",
                                   start_.cache_key().empty() ? start_.name() : start_.cache_key());
    cache_key_ = snapshot::Key(caller_.name(), Hex(storage::ObjectId::Of(recipe).bytes()));
    ASSIGN_OR_RETURN(const auto link, parts_.db_.catalog().Find(kBuildCaches, cache_key_));
    StatusOr<v1::Session> session = Error(v1::SNAPSHOT_NOT_FOUND, "there is no cache");
    if (link && !start_.no_cache()) {
      const StatusOr<LockedSnapshot> cache = LockSnapshot(parts_.db_, link->id());
      session =
          cache.ok() ? parts_.factory_.Create(caller_, create, client_, &*cache) : cache.status();
    }
    const v1::ErrorReason reason = ReasonOf(session.status());
    if (reason == v1::SNAPSHOT_NOT_FOUND || reason == v1::SNAPSHOT_INCOMPATIBLE) {
      session = parts_.factory_.Create(caller_, create, client_);
    }
    ASSIGN_OR_RETURN(session_, std::move(session));
    v1::BuildImageResponse response;
    response.set_session(session_.name());
    return write_(response);
  }

  Status CopyContext(const StreamReader<v1::BuildImageRequest>& read) {
    std::deque<v1::CopyInRequest> first(1);
    first[0].mutable_start()->set_session(session_.id());
    first[0].mutable_start()->mutable_destination()->set_path(directory());
    first.push_back(TreeMessage("", nullptr));
    first.push_back(TreeMessage("Dockerfile", &start_.dockerfile()));
    const StreamReader<v1::CopyInRequest> tree = [&](v1::CopyInRequest& message) {
      if (!first.empty()) {
        message = std::move(first.front());
        first.pop_front();
        return true;
      }
      v1::BuildImageRequest part;
      if (!read(part)) return false;
      message.Clear();
      if (part.finish()) message.set_finish(true);
      if (part.has_chunk())
        MoveIntoContext(*message.mutable_chunk() = std::move(*part.mutable_chunk()));
      return true;
    };
    v1::FileChange change;
    return parts_.files_.CopyIn(caller_, tree, change, client_);
  }

  Status RunBuildah(const BuildWatcher& watcher) {
    v1::ExecRequest exec;
    exec.set_session(session_.id());
    v1::CommandSpec& spec = *exec.mutable_spec();
    *spec.mutable_timeout() = ToProto(kBuildTimeout);
    for (const char* word : {"sh", "-c", kBuildScript, "build"}) spec.add_argv(word);
    spec.add_argv(directory());
    for (const std::string& argument : start_.arguments()) spec.add_argv("--build-arg=" + argument);
    if (!start_.target().empty()) spec.add_argv("--target=" + start_.target());
    if (start_.insecure()) spec.add_argv("--tls-verify=false");

    std::string tail;
    v1::CommandUpdate::Report end;
    const auto take = [&](const v1::CommandUpdate& update) {
      if (update.has_ended()) end = update.ended();
      if (!update.has_output()) return OkStatus();
      tail += update.output().data();
      tail.erase(0, tail.size() - std::min(tail.size(), kBuildTailBytes));
      v1::BuildImageResponse response;
      response.set_output(update.output().data());
      return write_(response);
    };
    ClientCall beating = client_;
    beating.cancelled = [&, next = After(kHeartbeat)]() mutable {
      if (Clock::now() < next) return client_.cancelled();
      next = After(kHeartbeat);
      return !watcher.progress("Building", 0, 0).ok();
    };
    RETURN_IF_ERROR(parts_.commands_.Exec(caller_, exec, take, beating));
    // The layers before a failure are worth keeping too.
    keeps_cache_ = end.command().exit().cause() == v1::Exit::EXITED;
    return keeps_cache_ && end.command().exit().status() == 0 ? OkStatus()
                                                              : ExplainFailure(end, tail);
  }

  Status ReadArchive(ImageUpload& upload, const BuildWatcher& watcher) {
    v1::ReadFileRequest request;
    request.set_session(session_.id());
    request.mutable_file()->set_path(directory() + "/image.tar");
    uint64_t bytes = 0;
    const auto take = [&](const v1::ReadFileResponse& piece) -> Status {
      v1::ImportImageRequest part;
      part.set_archive_data(piece.data());
      RETURN_IF_ERROR(upload.Add(part));
      return watcher.progress("Reading the image", bytes += piece.data().size(), 0);
    };
    return parts_.files_.Read(caller_, request, take, client_);
  }

 private:
  std::string directory() const { return "/build/" + session_.id(); }

  // Its last snapshot is the next build's cache, for as long as the session is on record.
  Status RemoveSession() {
    if (session_.id().empty()) return OkStatus();
    ASSIGN_OR_RETURN(const auto session, parts_.sessions_.Find(caller_, session_.id()));
    if (!session->Describe().paused_by().empty()) return OkStatus();
    RETURN_IF_ERROR(session->removal().Remove(Request(), {.cause = "its build ended"}));
    if (!keeps_cache_) return OkStatus();
    snapshot::Transaction transaction;
    transaction.Put(kBuildCaches, cache_key_,
                    snapshot::LinkTo(session->Describe().head_snapshot()));
    return parts_.db_.catalog().Commit(transaction);
  }

  DockerfileBuilds& parts_;
  const Caller& caller_;
  const BuildStart& start_;
  const StreamWriter<v1::BuildImageResponse>& write_;
  const ClientCall& client_;
  Lease lease_;
  v1::Session session_;
  std::string cache_key_;
  bool keeps_cache_ = false;
};

StatusOr<v1::Image> DockerfileBuilds::Build(const Caller& caller,
                                            const StreamReader<v1::BuildImageRequest>& read,
                                            const StreamWriter<v1::BuildImageResponse>& write,
                                            const ClientCall& client, const BuildWatcher& watcher) {
  ASSIGN_OR_RETURN(const BuildStart start, ReadStart(read));
  RETURN_IF_ERROR(CheckBuild(start));
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, start));
  v1::ImportImageRequest::Start import;
  import.set_name(start.name());
  import.set_source(start.source());
  *import.mutable_options() = start.options();
  return images_.ImportFrom(import, request, watcher, [&](ImageUpload& upload) -> Status {
    Run run(*this, caller, start, write, client);
    RETURN_IF_ERROR(run.StartSession());
    RETURN_IF_ERROR(run.CopyContext(read));
    RETURN_IF_ERROR(run.RunBuildah(watcher));
    return run.ReadArchive(upload, watcher);
  });
}

}  // namespace snapvm::server
