#include "clients/cli/image/new_image.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/image/kernel.h"
#include "clients/cli/image/pull.h"
#include "clients/cli/output.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxSourceBytes = 200;

// The daemon checks the name again. This is so that nobody learns of it after minutes of work.
Status CheckNewName(const Client& client, const v1::ImportImageRequest::Start& start,
                    bool is_admin) {
  const std::string name = start.name().substr(start.name().find('/') + 1);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxNameBytes || !absl::ascii_isalnum(name[0]) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    return UsageError(
        Cat(Quoted(start.name()), " is not a name for an image; use 1 to ", kMaxNameBytes,
            " letters, digits, '.', '_' and '-', and begin with a letter or a digit"));
  }
  const StatusOr<v1::Image> found = client.GetImage(start.name());
  if (!found.ok()) return absl::IsNotFound(found.status()) ? OkStatus() : found.status();
  const bool hides_shared = !is_admin && found->name().find('/') == std::string::npos;
  // A retry may find the image of its own first try.
  if (hides_shared || start.options().replace() || !start.request_id().empty()) return OkStatus();
  return absl::AlreadyExistsError(Cat("there is already an image named ", Quoted(start.name()),
                                      "; choose another name, or give --replace"));
}

// An empty kernel makes the daemon take that of its newest image.
StatusOr<Kernel> ChooseKernel(const Context& context, bool is_admin) {
  if (context.Has("kernel")) return LoadKernel(context.Value("kernel"));
  if (!is_admin) return Kernel();
  StatusOr<Kernel> kernel = DebianKernel();
  if (kernel.ok()) return kernel;
  const std::string cause = Cat("cannot get Debian's kernel: ", kernel.status().message());
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, context.client().ListImages());
  if (images.empty()) return absl::UnavailableError(Cat(cause, "; --kernel names another"));
  PrintNotice(Cat(cause, "; using the kernel of the newest image"));
  return Kernel();
}

}  // namespace

std::vector<Option> WithImageOptions(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{"start", "COMMAND", "run by /bin/sh at each boot, before any session begins; '' for none"},
       {"ready", "COMMAND", "run after that until it succeeds, which ends the boot"},
       {"ready-timeout", "TIME", "how long that may take, up to 8m; default: 2m"},
       {"entrypoint", "", "starts its ENTRYPOINT and CMD, and waits for its HEALTHCHECK"},
       {"env", "NAME=VALUE", "a variable of the image, which those see too", 'e',
        /*repeatable=*/true},
       {"user", "USER", "the default user of its commands"},
       {"cwd", "PATH", "their default directory"},
       {"label", "KEY=VALUE", "a label of the image", '\0', /*repeatable=*/true},
       {"replace", "", "moves the name to the new image, if another has it"},
       RequestIdOption()});
  return options;
}

StatusOr<v1::ImageOptions> ReadImageOptions(const Arguments& arguments) {
  if (arguments.Has("entrypoint") && arguments.Has("start")) {
    return UsageError("an image has one start command; give --entrypoint or --start");
  }
  v1::ImageOptions options;
  options.set_replace(arguments.Has("replace"));
  options.set_entrypoint(arguments.Has("entrypoint"));
  if (arguments.Has("start")) options.set_start(arguments.Value("start"));
  if (arguments.Has("ready")) options.set_ready(arguments.Value("ready"));
  ASSIGN_OR_RETURN(const std::optional<Duration> timeout, arguments.Time("ready-timeout"));
  if (timeout) *options.mutable_ready_timeout() = ToProto(*timeout);
  ASSIGN_OR_RETURN(const std::vector<std::string> variables, arguments.Variables("env"));
  options.mutable_environment()->Add(variables.begin(), variables.end());
  if (arguments.Has("user")) options.set_user(arguments.Value("user"));
  if (arguments.Has("cwd")) options.set_directory(arguments.Value("cwd"));
  ASSIGN_OR_RETURN(const auto labels, arguments.Labels());
  options.mutable_labels()->insert(labels.begin(), labels.end());
  return options;
}

Option KernelOption() {
  return {"kernel", "PATH",
          "a bzImage, or a kernel's .deb, packed or unpacked; default: Debian's cloud kernel"};
}

StatusOr<v1::Image> UploadImage(const Context& context, v1::ImportImageRequest::Start start,
                                const std::function<StatusOr<Archive>()>& prepare) {
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(context.client()).Identify());
  const bool is_admin = caller.role() == v1::ROLE_ADMIN;
  RETURN_IF_ERROR(CheckNewName(context.client(), start, is_admin));
  ASSIGN_OR_RETURN(const Kernel kernel, ChooseKernel(context, is_admin));
  ASSIGN_OR_RETURN(const Archive archive, prepare());
  start.set_source(Printable(start.source(), kMaxSourceBytes));

  ProgressBar bar;
  ASSIGN_OR_RETURN(ImageUpload upload, context.client().ImportImage(std::move(start)));
  RETURN_IF_ERROR(upload.WriteKernel(kernel.image));
  for (const Kernel::Module& module : kernel.modules) {
    RETURN_IF_ERROR(upload.WriteModule(module.name, module.bytes));
  }
  RETURN_IF_ERROR(upload.WriteModuleArchive(kernel.module_archive));
  uint64_t sent_bytes = 0;
  RETURN_IF_ERROR(archive.write([&](std::string_view bytes) {
    sent_bytes += bytes.size();
    bar.Update("Sending", sent_bytes, archive.size_bytes);
    return upload.WriteArchive(bytes);
  }));
  return upload.Finish([&](const v1::Progress& progress) {
    bar.Update(progress.stage(), progress.done_bytes(), progress.total_bytes());
  });
}

Status PrintNewImage(const Context& context, const v1::Image& image) {
  const v1::ImageConfig& config = image.config();
  if (!config.start_command().empty() && !context.Has("start")) {
    PrintNotice(Cat("its start command is: ", absl::StrJoin(config.start_command(), " ")));
  } else if (config.start_command().empty() && !config.entrypoint().empty()) {
    PrintNotice(Cat("it starts nothing; --entrypoint would start its ENTRYPOINT and CMD: ",
                    absl::StrJoin(config.entrypoint(), " ")));
  }
  return context.PrintResult(image, Printable(image.name()) + "\n");
}

}  // namespace snapvm::cli
