#include "clients/cli/image/commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/image/kernel.h"
#include "clients/cli/image/presets.h"
#include "clients/cli/image/pull.h"

namespace snapvm::cli {
namespace {

using Start = v1::ImportImageRequest::Start;

constexpr size_t kMaxSourceBytes = 200;

// The daemon checks the name again. This is so that nobody learns of it after minutes of work.
Status CheckNewName(const Context& context, const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxNameBytes || !absl::ascii_isalnum(name[0]) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    return UsageError(
        Cat(Quoted(name), " is not a name for an image; use 1 to ", kMaxNameBytes,
            " letters, digits, '.', '_' and '-', and begin with a letter or a digit"));
  }
  const Status found = context.client().GetImage(name).status();
  if (!found.ok()) return absl::IsNotFound(found) ? OkStatus() : found;
  // A retry may find the image of its own first try.
  if (!context.request_id().empty()) return OkStatus();
  return absl::AlreadyExistsError(Cat("there is already an image named ", Quoted(name),
                                      "; choose another name, or 'snapctl image rm' it"));
}

// An empty kernel makes the daemon take that of its newest image.
StatusOr<Kernel> ChooseKernel(const Context& context) {
  if (context.Has("kernel")) return LoadKernel(context.Value("kernel"));
  StatusOr<Kernel> kernel = DebianKernel();
  if (kernel.ok()) return kernel;
  const std::string cause = Cat("cannot get Debian's kernel: ", kernel.status().message());
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, context.client().ListImages());
  if (images.empty()) return absl::UnavailableError(Cat(cause, "; --kernel names another"));
  PrintNotice(Cat(cause, "; using the kernel of the newest image"));
  return Kernel();
}

StatusOr<v1::Image> Upload(const Client& client, Start start, const Kernel& kernel,
                           const Archive& archive) {
  ProgressBar bar;
  ASSIGN_OR_RETURN(ImageUpload upload, client.ImportImage(std::move(start)));
  if (!kernel.image.empty()) RETURN_IF_ERROR(upload.WriteKernel(kernel.image));
  for (const Kernel::Module& module : kernel.modules) {
    RETURN_IF_ERROR(upload.WriteModule(module.name, module.bytes));
  }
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

// What build, import and pull share. All that can fail quickly comes before `prepare`.
Status MakeImage(const Context& context, Start start,
                 const std::function<StatusOr<Archive>()>& prepare) {
  RETURN_IF_ERROR(CheckNewName(context, start.name()));
  ASSIGN_OR_RETURN(const Kernel kernel, ChooseKernel(context));
  ASSIGN_OR_RETURN(const Archive archive, prepare());
  start.set_source(Printable(start.source(), kMaxSourceBytes));
  start.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Image image,
                   Upload(context.client(), std::move(start), kernel, archive));
  return context.PrintResult(image, Printable(image.name()) + "\n");
}

Status Build(Context& context) {
  const std::string preset = absl::AsciiStrToLower(context.Value("preset"));
  if (preset != "busybox" && preset != "debian") {
    return UsageError(Cat(preset.empty() ? "" : Cat("there is no preset ", Quoted(preset), "; "),
                          "give --preset busybox or --preset debian"));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> packages,
                   ParsePackages(context.Values("include")));
  Start start;
  start.set_name(context.operand(0));
  start.set_source(
      Cat("preset ", preset, packages.empty() ? "" : " with ", absl::StrJoin(packages, ",")));
  if (preset == "busybox") {
    if (!packages.empty()) return UsageError("busybox has no packages; use --preset debian");
    return MakeImage(context, std::move(start), BuildBusybox);
  }
  start.mutable_config()->add_environment("LANG=C.UTF-8");
  return MakeImage(context, std::move(start), [&] { return BuildDebian(packages); });
}

StatusOr<Archive> OpenArchive(const std::string& path) {
  if (path == "-") {
    if (isatty(STDIN_FILENO)) return UsageError("'-' reads an archive from a pipe, not a terminal");
    return ArchiveInFile(Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)));
  }
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDONLY));
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return ErrnoError("examine the archive");
  if (!S_ISDIR(info.st_mode)) return ArchiveInFile(std::move(file));
  return ArchiveOfDirectory(path,
                            [](std::string_view what) { PrintNotice(Cat("left out ", what)); });
}

Status Import(Context& context) {
  const std::string path = context.operand(1);
  ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path));
  Start start;
  start.set_name(context.operand(0));
  start.set_reference(context.Value("reference"));
  start.set_source(Cat("import ", path, start.reference().empty() ? "" : " ", start.reference()));
  return MakeImage(context, std::move(start), [&] { return archive; });
}

Status PullImage(Context& context) {
  ASSIGN_OR_RETURN(const RegistryReference reference, RegistryReference::Parse(context.operand(0)));
  Start start;
  start.set_name(context.Has("name") ? context.Value("name") : reference.DefaultImageName());
  start.set_source("pull " + reference.ToString());
  return MakeImage(context, std::move(start),
                   [&] { return Pull(reference, context.Has("insecure")); });
}

Status Commit(Context& context) {
  v1::CommitImageRequest request;
  request.set_ref(context.operand(0));
  request.set_name(context.operand(1));
  request.set_with_memory(context.Has("with-memory"));
  for (const std::string& name : context.Values("token")) request.add_tokens(name);
  if (!request.with_memory() && !request.tokens().empty()) {
    return UsageError("--token needs --with-memory; any token can start an image of files alone");
  }
  request.set_allow_unsynced(context.Has("allow-unsynced"));
  request.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Image image, context.client().CommitImage(request));
  return context.PrintResult(image, Printable(image.name()) + "\n");
}

std::string WhoMayStart(const v1::Image& image) {
  if (image.snapshot().empty()) return "all";
  return Cat("admins", image.tokens().empty() ? "" : ",", absl::StrJoin(image.tokens(), ","));
}

Status List(Context& context) {
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, context.client().ListImages());
  if (context.json()) return PrintJsonList(images, &v1::ListImagesResponse::mutable_images);
  Table table({"NAME", "DATA", "LEAST DISK", "KERNEL", "MADE", "FOR", "SNAPSHOT", "SOURCE"});
  for (const v1::Image& image : images) {
    table.AddRow({image.name(), FormatSize(image.data_bytes()), FormatSize(image.disk_bytes()),
                  image.kernel_release(), FormatAge(image.create_time()), WhoMayStart(image),
                  image.snapshot().empty() ? "-" : ShortId(image.snapshot()), image.source()});
  }
  return Print(table.Render());
}

Status Remove(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string& request_id) {
    v1::DeleteImageRequest request;
    request.set_name(name);
    request.set_request_id(request_id);
    RETURN_IF_ERROR(context.client().DeleteImage(request));
    return context.PrintResult(v1::DeleteImageResponse(), "");
  });
}

Option KernelOption() {
  return {"kernel", "PATH",
          "a bzImage, or a kernel's .deb, packed or unpacked; default: Debian's cloud kernel"};
}

}  // namespace

void AddImageCommands(Commands& commands) {
  commands.push_back({.name = "image", .summary = "makes and keeps what sessions start from"});
  commands.push_back(
      {.name = "image build",
       .operands = "NAME",
       .summary = "builds an image from a preset",
       .details = "busybox is this host's static BusyBox, and takes seconds. debian has Python, "
                  "git, gcc, make and curl, and comes from this host's Debian sources. Both have "
                  "the users root and user.",
       .options = {{"preset", "PRESET", "busybox or debian; required"},
                   {.name = "include",
                    .value = "PKG,...",
                    .help = "more Debian packages",
                    .repeatable = true},
                   KernelOption(),
                   RequestIdOption()},
       .examples = {"snapctl image build tiny --preset busybox",
                    "snapctl image build base --preset debian --include jq,g++"},
       .run = Build});
  commands.push_back(
      {.name = "image import",
       .operands = "NAME PATH",
       .summary = "makes an image from an archive or a directory",
       .details = "PATH holds an OCI layout, the output of 'docker save', or a root file system. "
                  "It is a directory, a tar archive, plain or compressed, or - for stdin.",
       .options = {{"reference", "REF", "which image to take, if there are several"},
                   KernelOption(),
                   RequestIdOption()},
       .examples = {"docker save app:v1 | snapctl image import app -",
                    "snapctl image import app ./layout --reference v1"},
       .run = Import});
  commands.push_back(
      {.name = "image pull",
       .operands = "REFERENCE",
       .summary = "makes an image from one in a registry",
       .details = "Needs skopeo, and uses the logins of 'skopeo login' and 'docker login'.",
       .options = {{"name", "NAME", "the image's name; default: such as python-3.12"},
                   {"insecure", "", "allows plain HTTP, and any certificate"},
                   KernelOption(),
                   RequestIdOption()},
       .examples = {"snapctl image pull python:3.12",
                    "snapctl image pull localhost:5000/app:v1 --insecure --name app"},
       .run = PullImage});
  commands.push_back(
      {.name = "image commit",
       .operands = "REF NAME",
       .summary = "makes an image of a session's or a snapshot's files",
       .details = "The image gets the live files, and no memory, free blocks or journal. Every "
                  "token can start it. With --with-memory it is the whole snapshot, deleted files "
                  "and old variables included, and only admins and the tokens named can start it. "
                  "A session of the same size then starts with the processes alive.",
       .options = {{"with-memory", "", "keeps the memory, the processes and the whole disk"},
                   {.name = "token",
                    .value = "NAME",
                    .help = "a token that may start an image with memory",
                    .repeatable = true},
                   {"allow-unsynced", "", "takes files that may lack the guest's latest writes"},
                   RequestIdOption()},
       .examples = {"snapctl image commit work prepared",
                    "snapctl image commit work warm --with-memory --token ci"},
       .run = Commit});
  commands.push_back({.name = "image ls",
                      .summary = "lists images",
                      .examples = {"snapctl image ls"},
                      .run = List});
  commands.push_back({.name = "image rm",
                      .operands = "NAME...",
                      .summary = "removes images",
                      .details = "Sessions and snapshots that came from them are unharmed.",
                      .options = {RequestIdOption()},
                      .examples = {"snapctl image rm tiny"},
                      .run = Remove});
}

}  // namespace snapvm::cli
