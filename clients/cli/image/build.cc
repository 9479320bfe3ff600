#include "clients/cli/image/build.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/image/new_image.h"
#include "clients/cli/image/presets.h"
#include "clients/cli/new_session.h"
#include "clients/cli/output.h"
#include "clients/cli/policy/flags.h"
#include "clients/gateway/e2b/sandbox.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::cli {
namespace {

constexpr char kBuilderImage[] = "snapvm-builder";

std::vector<Option> PresetOptions() {
  return {{"preset", "PRESET", "busybox, debian, jupyter or builder"},
          {"include", "PKG,...", "more Debian packages", 0, /*repeatable=*/true},
          KernelOption()};
}

std::vector<Option> DockerfileOptions() {
  return WithPolicyOptions(
      {{"file", "DOCKERFILE", "or - for stdin; default: CONTEXT/Dockerfile", 'f'},
       {"build-arg", "NAME[=VALUE]", "for ARG, and on record; default: this shell's value", 0,
        /*repeatable=*/true},
       {"target", "STAGE", "the stage to build; default: the last"},
       {"no-cache", "", "reuses no layer, and pulls the base images again"},
       {"insecure", "", "allows registries with plain HTTP, and any certificate"},
       {"memory", "SIZE", "of the VM that builds; default: 2G"},
       {"disk", "SIZE", "the same; default: 32G"},
       {"cpus", "COUNT", "the same; default: 1"}});
}

Status RefuseAnyOf(const Context& context, const std::vector<Option>& options,
                   std::string_view why) {
  for (const Option& option : options) {
    if (context.Has(option.name)) return UsageError(Cat("image build: --", option.name, " ", why));
  }
  return OkStatus();
}

// For an agent, the daemon's refusal says whom to ask.
Status MakeBuilderIfMissing(const Context& context) {
  const Status found = context.client().GetImage(kBuilderImage).status();
  if (ReasonOf(found) != v1::IMAGE_NOT_FOUND) return found;
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(context.client()).Identify());
  if (caller.role() != v1::ROLE_ADMIN) return OkStatus();
  PrintNotice(
      Cat("making the image ", kBuilderImage, ", in which this and later Dockerfiles are built"));
  v1::ImportImageRequest::Start start;
  start.set_name(kBuilderImage);
  const Status made = BuildPreset(context, std::move(start), "builder").status();
  return absl::IsAlreadyExists(made) ? OkStatus() : made;
}

// Shows a build's output on standard error, a line at a time, as text.
class BuildLog {
 public:
  ~BuildLog() {
    if (!line_.empty()) EndLine();
  }

  void Show(const v1::BuildImageResponse& update) {
    if (update.has_session()) PrintNotice("building in session " + update.session());
    if (update.has_progress()) {
      const v1::Progress& progress = update.progress();
      bar_.Update(progress.stage(), progress.done_bytes(), progress.total_bytes());
    }
    for (const char byte : update.output()) {
      const bool ends_line = byte == '\n' || byte == '\r';
      if (!ends_line) line_ += byte == '\t' ? ' ' : byte;
      if ((ends_line && !line_.empty()) || line_.size() == kMaxLineBytes) EndLine();
    }
  }

 private:
  static constexpr size_t kMaxLineBytes = 4096;

  void EndLine() {
    bar_.Clear();
    WriteAll(STDERR_FILENO, Printable(std::exchange(line_, "")) + "\n").IgnoreError();
  }

  ProgressBar bar_;
  std::string line_;
};

StatusOr<v1::Image> BuildDockerfile(const Context& context, const v1::ImageOptions& options) {
  RETURN_IF_ERROR(RefuseAnyOf(context, PresetOptions(), "is not for a Dockerfile"));
  if (context.operands().size() < 2) {
    return UsageError(
        "image build: give a Dockerfile's CONTEXT, such as '.', or --preset busybox or --preset "
        "debian");
  }
  const std::string directory = context.operand(1);
  const std::string dockerfile =
      context.Has("file") ? context.Value("file") : directory + "/Dockerfile";
  if (dockerfile != "-" && access(dockerfile.c_str(), R_OK) != 0) {
    return ErrnoError(errno, Cat("read ", Quoted(dockerfile)));
  }
  v1::BuildImageRequest::Start start;
  start.set_name(context.operand(0));
  *start.mutable_options() = options;
  start.set_request_id(context.request_id());
  start.set_target(context.Value("target"));
  start.set_no_cache(context.Has("no-cache"));
  start.set_insecure(context.Has("insecure"));
  for (const std::string& argument : context.Values("build-arg")) {
    if (argument.find('=') != std::string::npos) {
      start.add_arguments(argument);
    } else if (const char* value = std::getenv(argument.c_str())) {
      start.add_arguments(Cat(argument, "=", value));
    }
  }
  ASSIGN_OR_RETURN(*start.mutable_machine(), ReadMachine(context));
  ASSIGN_OR_RETURN(const std::optional<v1::Policy> policy, ReadPolicyOptions(context));
  if (policy) *start.mutable_policy() = *policy;
  RETURN_IF_ERROR(MakeBuilderIfMissing(context));
  BuildLog log;
  return context.client().BuildImage(std::move(start), dockerfile, directory,
                                     std::bind_front(&BuildLog::Show, &log));
}

// The check waits for the kernel. It also starts it, so that --start can be given something else.
void StartInterpreterAtBoot(v1::ImageConfig& config) {
  for (const char* word : {gateway::kInterpreterProgram, "start"}) {
    config.add_start_command(word);
    config.add_ready_command(word);
  }
  *config.mutable_ready_timeout() = ToProto(std::chrono::minutes(8));
}

Status Build(Context& context) {
  v1::ImportImageRequest::Start start;
  ASSIGN_OR_RETURN(*start.mutable_options(), ReadImageOptions(context));
  if (!context.Has("preset") || context.operands().size() > 1) {
    ASSIGN_OR_RETURN(const v1::Image image, BuildDockerfile(context, start.options()));
    return PrintNewImage(context, image);
  }
  RETURN_IF_ERROR(
      RefuseAnyOf(context, DockerfileOptions(), "is for a Dockerfile, and not for a preset"));
  start.set_name(context.operand(0));
  start.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Image image,
                   BuildPreset(context, std::move(start), Keyword(context.Value("preset"))));
  return PrintNewImage(context, image);
}

}  // namespace

StatusOr<v1::Image> BuildPreset(const Context& context, v1::ImportImageRequest::Start start,
                                const std::string& preset) {
  ASSIGN_OR_RETURN(const std::vector<std::string> packages,
                   ParsePackages(context.Values("include")));
  start.set_source(
      Cat("preset ", preset, packages.empty() ? "" : " with ", absl::StrJoin(packages, ",")));
  if (preset == "busybox") {
    if (!packages.empty()) return UsageError("busybox has no packages; use --preset debian");
    return UploadImage(context, std::move(start), BuildBusybox);
  }
  if (preset != "debian" && preset != "jupyter" && preset != "builder") {
    return UsageError(
        Cat("there is no preset ", Quoted(preset), "; give --preset busybox or --preset debian"));
  }
  start.mutable_config()->add_environment("LANG=C.UTF-8");
  DebianPreset kind = preset == "builder" ? DebianPreset::kBuilder : DebianPreset::kTools;
  if (preset == "jupyter") {
    kind = DebianPreset::kJupyter;
    StartInterpreterAtBoot(*start.mutable_config());
  }
  return UploadImage(context, std::move(start), [&] { return BuildDebian(kind, packages); });
}

Command ImageBuildCommand() {
  std::vector<Option> options = PresetOptions();
  std::ranges::move(DockerfileOptions(), std::back_inserter(options));
  return {
      .name = "image build",
      .operands = "NAME [CONTEXT]",
      .summary = "builds an image from a preset or a Dockerfile",
      .details =
          "The preset busybox is this host's static BusyBox, and takes seconds. debian has Python, "
          "pip, git, g++, make, curl, sudo and more, and comes from this host's Debian sources. "
          "Both have "
          "the users root and user. jupyter is debian with a Jupyter kernel, for E2B's code "
          "interpreter. builder is the image in which Dockerfiles are built.\n\n"
          "With the directory CONTEXT, a Dockerfile is built inside a VM, which has no network "
          "but what --allow grants: @docker is Docker Hub. The next build of the same directory "
          "reuses its layers.",
      .options = WithImageOptions(std::move(options)),
      .examples = {"snapctl image build tiny --preset busybox",
                   "snapctl image build base --preset debian --include jq,docker.io",
                   "snapctl image build app -f Dockerfile . --allow @docker --allow @pypi"},
      .run = Build};
}

}  // namespace snapvm::cli
