#include "clients/cli/image/commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/image/build.h"
#include "clients/cli/image/new_image.h"
#include "clients/cli/image/pull.h"

namespace snapvm::cli {
namespace {

using Start = v1::ImportImageRequest::Start;

Status MakeImage(const Context& context, Start start,
                 const std::function<StatusOr<Archive>()>& prepare) {
  ASSIGN_OR_RETURN(*start.mutable_options(), ReadImageOptions(context));
  start.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Image image, UploadImage(context, std::move(start), prepare));
  return PrintNewImage(context, image);
}

// A project's directory would import as an image in which nothing runs.
Status CheckNotBuildContext(const std::string& path, int directory) {
  const auto has = [&](const char* name) {
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  };
  for (const char* sign : {"bin/sh", "bin/busybox", "usr/bin", "oci-layout", "repositories"}) {
    if (has(sign)) return OkStatus();
  }
  for (const char* name : {"Dockerfile", "dockerfile", "Containerfile"}) {
    if (!has(name)) continue;
    return UsageError(Cat(Quoted(path), " holds a ", name,
                          " and no system; build it with: snapctl image build NAME -f ", path, "/",
                          name, " ", path));
  }
  return OkStatus();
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
  RETURN_IF_ERROR(CheckNotBuildContext(path, file.get()));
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
  ASSIGN_OR_RETURN(*request.mutable_options(), ReadImageOptions(context));
  ASSIGN_OR_RETURN(const v1::Image image, context.client().CommitImage(request));
  return PrintNewImage(context, image);
}

std::string WhoMayStart(const v1::Image& image) {
  if (const size_t slash = image.name().find('/'); slash != std::string::npos) {
    return "admins," + image.name().substr(0, slash);
  }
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

Status Rename(Context& context, bool keep_old_name) {
  v1::RenameImageRequest request;
  request.set_keep_old_name(keep_old_name);
  request.set_name(context.operand(0));
  request.set_new_name(context.operand(1));
  request.set_replace(context.Has("replace"));
  request.set_request_id(context.request_id());
  ASSIGN_OR_RETURN(const v1::Image image, context.client().RenameImage(request));
  return context.PrintResult(image, "");
}

}  // namespace

void AddImageCommands(Commands& commands) {
  commands.push_back({.name = "image", .summary = "makes and keeps what sessions start from"});
  commands.push_back(ImageBuildCommand());
  commands.push_back(
      {.name = "image import",
       .operands = "NAME PATH",
       .summary = "makes an image from an archive or a directory",
       .details = "PATH holds an OCI layout, the output of 'docker save', or a root file system. "
                  "It is a directory, a tar archive, plain or compressed, or - for stdin.",
       .options = WithImageOptions(
           {{"reference", "REF", "which image to take, if there are several"}, KernelOption()}),
       .examples = {"docker save app:v1 | snapctl image import app -",
                    "snapctl image import app ./layout --reference v1"},
       .run = Import});
  commands.push_back(
      {.name = "image pull",
       .operands = "REFERENCE",
       .summary = "makes an image from one in a registry",
       .details = "Needs skopeo, and uses the logins of 'skopeo login' and 'docker login'.",
       .options =
           WithImageOptions({{"name", "NAME", "the image's name; default: such as python-3.12"},
                             {"insecure", "", "allows plain HTTP, and any certificate"},
                             KernelOption()}),
       .examples = {"snapctl image pull python:3.12",
                    "snapctl image pull localhost:5000/app:v1 --insecure --name app"},
       .run = PullImage});
  commands.push_back(
      {.name = "image commit",
       .operands = "REF NAME",
       .summary = "makes an image of a session's or a snapshot's files",
       .details = "The image gets the live files, and no memory, free blocks or journal. Every "
                  "token can start an admin's; an agent's is private to it. With --with-memory it "
                  "is the whole snapshot, deleted files "
                  "and old variables included, and only admins and the tokens named can start it. "
                  "A session of the same size then starts with the processes alive.",
       .options = WithImageOptions(
           {{"with-memory", "", "keeps the memory, the processes and the whole disk"},
            {.name = "token",
             .value = "NAME",
             .help = "a token that may start an image with memory",
             .repeatable = true},
            {"allow-unsynced", "", "takes files that may lack the guest's latest writes"}}),
       .examples =
           {"snapctl image commit work prepared",
            "snapctl image commit work db --start 'service postgresql start' --ready pg_isready",
            "snapctl image commit work warm --with-memory --token ci"},
       .run = Commit});
  commands.push_back({.name = "image ls",
                      .summary = "lists images",
                      .examples = {"snapctl image ls"},
                      .run = List});
  commands.push_back(
      {.name = "image mv",
       .operands = "NAME NEW_NAME",
       .summary = "renames an image, in one step",
       .options = {{"replace", "", "removes the image that has NEW_NAME, in the same step"},
                   RequestIdOption()},
       .examples = {"snapctl image mv app-next app --replace"},
       .run = [](Context& context) { return Rename(context, /*keep_old_name=*/false); }});
  commands.push_back(
      {.name = "image cp",
       .operands = "NAME NEW_NAME",
       .summary = "copies an image, and stores nothing twice",
       .options = {{"replace", "", "removes the image that has NEW_NAME, in the same step"},
                   RequestIdOption()},
       .examples = {"snapctl image cp app app-stable --replace"},
       .run = [](Context& context) { return Rename(context, /*keep_old_name=*/true); }});
  commands.push_back({.name = "image rm",
                      .operands = "NAME...",
                      .summary = "removes images",
                      .details = "Sessions and snapshots that came from them are unharmed.",
                      .options = {RequestIdOption()},
                      .examples = {"snapctl image rm tiny"},
                      .run = Remove});
}

}  // namespace snapvm::cli
