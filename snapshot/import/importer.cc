// The archive is first read as if it were a root file system. If that turns out to hold an OCI
// layout or a saved Docker image, its layers are read from there into a second tree.
#include "snapshot/import/importer.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "snapshot/import/ext4_writer.h"
#include "snapshot/import/manifest.h"
#include "snapshot/import/tar_reader.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kMaxConfigBytes = 256 * kKiB;

Stream OpenArchive(File& archive, uint64_t start, uint64_t size) {
  return [&archive, end = start + size, offset = start,
          piece = std::string()]() mutable -> StatusOr<std::string_view> {
    piece.resize(std::min(256 * kKiB, end - offset));
    RETURN_IF_ERROR(archive.Read(offset, piece));
    offset += piece.size();
    return std::string_view(piece);
  };
}

// Shows each piece to `observe` on its way.
Stream Tap(Stream input, std::function<Status(std::string_view)> observe) {
  return [input = std::move(input), observe = std::move(observe)]() -> StatusOr<std::string_view> {
    ASSIGN_OR_RETURN(const std::string_view piece, input());
    RETURN_IF_ERROR(observe(piece));
    return piece;
  };
}

Stream Counted(Stream input, Progress& progress) {
  return Tap(std::move(input),
             [&progress](std::string_view piece) { return progress.Advance(piece.size()); });
}

// Fails at the end, unless what has passed has this digest.
Stream Checked(Stream input, const std::string& digest) {
  auto check = std::make_shared<std::optional<DigestCheck>>(digest);
  return Tap(std::move(input), [check](std::string_view piece) {
    if (!check->has_value()) return OkStatus();
    if (piece.empty()) return std::exchange(*check, std::nullopt)->Finish();
    (*check)->Add(piece);
    return OkStatus();
  });
}

StatusOr<v1::ImageConfig> ConfigOf(const Manifest& manifest) {
  v1::ImageConfig config;
  const auto has_nul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  for (const std::string& variable : manifest.environment) {
    if (variable.starts_with('=') || has_nul(variable)) {
      return InvalidImage(Cat("the image's variable ", Quoted(variable), " is not NAME=value"));
    }
    // To Docker, a bare name is a variable that is not set.
    if (variable.find('=') != std::string::npos) config.add_environment(variable);
  }
  if (has_nul(manifest.directory) || has_nul(manifest.user)) {
    return InvalidImage("the image's working directory or user has a NUL byte");
  }
  if (!manifest.directory.empty()) {
    config.set_directory(Cat(manifest.directory.starts_with('/') ? "" : "/", manifest.directory));
  }
  config.set_user(manifest.user);
  config.mutable_entrypoint()->Assign(manifest.entrypoint.begin(), manifest.entrypoint.end());
  config.mutable_healthcheck()->Assign(manifest.healthcheck.begin(), manifest.healthcheck.end());
  if (config.ByteSizeLong() > kMaxConfigBytes) {
    return ImageTooLarge(
        Cat("the image's environment, directory, user and commands pass the limit of ",
            FormatSize(kMaxConfigBytes)));
  }
  return config;
}

class Importer {
 public:
  Importer(const ImportFiles& files, const ImportOptions& options)
      : files_(files), options_(options), spool_(files.spool), progress_(options.progress) {}

  StatusOr<v1::ImageConfig> Import() {
    const uint64_t size = files_.archive_bytes;
    Budget budget = NewBudget();
    Tree tree(budget, progress_);
    RETURN_IF_ERROR(progress_.Begin("Reading the archive", size));
    StatusOr<std::deque<Entry>> entries =
        ReadTar(Decompress(Counted(OpenArchive(files_.archive, 0, size), progress_)),
                TarEnd::kMarked, spool_, budget, progress_);
    RETURN_IF_ERROR(
        Annotate(entries.ok() ? tree.Extract(*std::move(entries)) : entries.status(), "archive"));
    if (tree.root().children.empty()) return InvalidImage("the archive holds no files");

    ASSIGN_OR_RETURN(const std::optional<Manifest> manifest,
                     FindManifest(tree, spool_, options_.reference));
    if (manifest) return ImportLayers(*manifest);
    if (!options_.reference.empty()) {
      return InvalidImage(Cat("the archive is a root file system, with no image named ",
                              Quoted(options_.reference), " in it; leave the reference out"));
    }
    return WriteDisk(tree, budget, {});
  }

 private:
  Budget NewBudget() const { return {options_.limits.unpacked_bytes, options_.limits.entries}; }

  StatusOr<v1::ImageConfig> ImportLayers(const Manifest& manifest) {
    const size_t count = manifest.layers.size();
    if (count > options_.limits.layers) {
      return ImageTooLarge(Cat("the image has ", count, " layers, and the limit is ",
                               options_.limits.layers, "; squash some"));
    }
    ASSIGN_OR_RETURN(v1::ImageConfig config, ConfigOf(manifest));
    Budget budget = NewBudget();
    uint64_t packed_bytes = 0;
    for (const Manifest::Layer& layer : manifest.layers) packed_bytes += layer.content->size;
    RETURN_IF_ERROR(budget.CheckBytesFit(packed_bytes));

    // No layer is parsed before all are known to be what the manifest says.
    RETURN_IF_ERROR(progress_.Begin("Checking digests", packed_bytes));
    for (size_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(Annotate(CheckDigest(manifest.layers[i]), Cat("layer ", i + 1)));
    }
    Tree tree(budget, progress_);
    RETURN_IF_ERROR(progress_.Begin("Unpacking layers", packed_bytes));
    for (size_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(Annotate(ApplyLayer(manifest.layers[i], budget, tree), Cat("layer ", i + 1)));
    }
    RETURN_IF_ERROR(Annotate(tree.MakeDirectory(config.directory(), 0755),
                             Cat("the image's working directory ", Quoted(config.directory()))));
    // As under Docker.
    for (const std::string& volume : manifest.volumes) {
      if (volume.size() > kMaxPathBytes || volume.find('\0') != std::string::npos ||
          tree.Find(volume) != nullptr)
        continue;
      RETURN_IF_ERROR(
          Annotate(tree.MakeDirectory(volume, 0755), Cat("the image's volume ", Quoted(volume))));
    }
    return WriteDisk(tree, budget, std::move(config));
  }

  Status CheckDigest(const Manifest::Layer& layer) {
    if (layer.digest.empty()) return progress_.Advance(layer.content->size);
    const Stream blob = Checked(Counted(spool_.Open(*layer.content), progress_), layer.digest);
    while (true) {
      ASSIGN_OR_RETURN(const std::string_view piece, blob());
      if (piece.empty()) return OkStatus();
    }
  }

  Status ApplyLayer(const Manifest::Layer& layer, Budget& budget, Tree& tree) {
    const Stream peek = spool_.Open(*layer.content);
    ASSIGN_OR_RETURN(const std::string_view head, peek());
    Stream tar = Decompress(Counted(spool_.Open(*layer.content), progress_));
    const bool checked_already = layer.diff_id == layer.digest && !IsCompressed(head);
    if (!checked_already) tar = Checked(std::move(tar), layer.diff_id);
    ASSIGN_OR_RETURN(std::deque<Entry> entries,
                     ReadTar(std::move(tar), TarEnd::kCheckedByDigest, spool_, budget, progress_));
    return tree.ApplyLayer(std::move(entries));
  }

  Status AddModules(Tree& tree, Budget& budget) {
    RETURN_IF_ERROR(progress_.Begin("Adding the kernel's modules", files_.module_bytes));
    Stream tar =
        Counted(OpenArchive(files_.archive, files_.archive_bytes, files_.module_bytes), progress_);
    ASSIGN_OR_RETURN(std::deque<Entry> entries,
                     ReadTar(std::move(tar), TarEnd::kMarked, spool_, budget, progress_));
    // The image's own /lib stays, which may be a link.
    std::erase_if(entries, [](const Entry& entry) { return !entry.node.is_regular(); });
    return tree.Extract(std::move(entries));
  }

  StatusOr<v1::ImageConfig> WriteDisk(Tree& tree, Budget& budget, v1::ImageConfig config) {
    if (files_.module_bytes > 0)
      RETURN_IF_ERROR(Annotate(AddModules(tree, budget), "the kernel's modules"));
    // e2fsck wants one.
    if (!tree.root().children.contains("lost+found")) {
      RETURN_IF_ERROR(tree.MakeDirectory("lost+found", 0700));
    }
    RETURN_IF_ERROR(spool_.Flush());
    RETURN_IF_ERROR(WriteExt4(tree.root(), files_.copy, files_.disk, progress_));
    return config;
  }

  const ImportFiles& files_;
  const ImportOptions& options_;
  Spool spool_;
  Progress progress_;
};

}  // namespace

StatusOr<v1::ImageConfig> ImportArchive(const ImportFiles& files, const ImportOptions& options) {
  const uint64_t size = files.archive_bytes;
  if (size == 0) return InvalidImage("the archive is empty");
  if (size > options.limits.archive_bytes) {
    return ImageTooLarge(Cat("the archive has ", FormatSize(size), ", and the limit is ",
                             FormatSize(options.limits.archive_bytes)));
  }
  return Importer(files, options).Import();
}

}  // namespace snapvm::snapshot
