// Which archives are understood, and how the others are refused.
#include "base/text.h"
#include "proto/errors.h"
#include "tests/support/testing.h"
#include "tests/unit/import/archives.h"
#include "tests/unit/import/imported.h"

namespace snapvm::snapshot {
namespace {

constexpr const char* kCompressions[] = {"gzip", "zstd", "xz", "bzip2"};

Listing Which(const std::string& which) { return {{"which", which}}; }

std::string Named(const std::string& name) {
  return Cat(R"("annotations":{"org.opencontainers.image.ref.name":")", name, "\"}");
}

std::string For(const std::string& architecture, const std::string& variant = "") {
  return Cat(R"("platform":{"os":"linux","architecture":")", architecture, R"(","variant":")",
             variant, "\"}");
}

std::string HexOf(const std::string& bytes) { return Digest(bytes).substr(7); }

::testing::AssertionResult Refused(const std::string& archive, std::string_view text,
                                   v1::ErrorReason reason = v1::IMAGE_INVALID,
                                   const ImportOptions& options = {}) {
  const Status status = Imported::From(archive, options).status();
  if (ReasonOf(status) != reason) return ::testing::AssertionFailure() << "got " << status;
  return FailsWith(status, text);
}

::testing::AssertionResult TooLarge(const std::string& archive, std::string_view text,
                                    ImportLimits limits = {}) {
  return Refused(archive, text, v1::LIMIT_EXCEEDED, {.limits = limits});
}

TEST(ImportFormats, ArchivesAndLayersMayBeCompressedInOneFrameOrSeveral) {
  const std::string tar = Tar({{"which", "1"}});
  for (const char* format : kCompressions) {
    SCOPED_TRACE(format);
    EXPECT_EQ(ListingOf(Compress(format, tar) + std::string(512, '\0')), Which("1"));
    Layout layout;
    const std::string frames =
        Compress(format, tar.substr(0, 99)) + Compress(format, tar.substr(99));
    const std::string manifest = layout.AddManifest(Config({tar}), {frames});
    EXPECT_EQ(ListingOf(Compress(format, Tar(layout.Files({manifest})))), Which("1"));
  }
}

TEST(ImportFormats, ALayoutMayHaveAPrefixAndSha512Digests) {
  for (const char* prefix : {"./", "image/"}) {
    Layout layout;
    layout.algorithm = "sha512";
    Members files = layout.Files({layout.AddImage("1")});
    for (Member& file : files) file.path.insert(0, prefix);
    EXPECT_EQ(ListingOf(Tar(files)), Which("1")) << prefix;
  }
}

TEST(ImportFormats, NestedIndexesYieldTheBaselineAmd64Image) {
  Layout layout;
  const std::string inner = layout.AddIndex(
      {R"({"digest":"not here","platform":{"os":"linux","architecture":"arm64"}})",
       layout.AddImage("proof", R"("annotations":{"vnd.docker.reference.type":"attestation"})"),
       layout.AddImage("v3", For("amd64", "v3")), layout.AddImage("baseline", For("amd64"))});
  EXPECT_EQ(ListingOf(Tar(layout.Files({layout.AddIndex({inner})}))), Which("baseline"));
}

TEST(ImportFormats, AReferenceChoosesAmongImages) {
  Layout layout;
  const std::string archive =
      Tar(layout.Files({layout.AddImage("1", Named("one")),
                        layout.AddImage("2", Named("docker.io/library/two:latest"))}));
  EXPECT_EQ(ListingOf(archive, "one"), Which("1"));
  EXPECT_EQ(ListingOf(archive, "two"), Which("2"));
  EXPECT_EQ(ListingOf(archive, "latest"), Which("2"));
  EXPECT_TRUE(Refused(archive, "--reference: 'docker.io/library/two:latest', 'one'"));
  EXPECT_TRUE(
      Refused(archive, "no image named 'three'", v1::IMAGE_INVALID, {.reference = "three"}));
}

TEST(ImportFormats, OneImageWithTwoNamesNeedsNoReference) {
  Layout layout;
  EXPECT_EQ(ListingOf(Tar(layout.Files(
                {layout.AddImage("1", Named("a")), layout.AddImage("1", Named("b"))}))),
            Which("1"));
}

TEST(ImportFormats, OldDockerSaveMayRepeatLayersAndLinkToThem) {
  const std::string first = Tar({{"which", "1"}});
  const std::string second = Tar({{"which", "2"}, {"more", ""}});
  const std::string config = Config({first, second, second, first});
  const std::string manifest =
      Cat(R"([{"Config":")", HexOf(config), R"(.json","RepoTags":["app:v1"],"Layers":)",
          R"(["a/layer.tar","b/layer.tar","b/layer.tar","c/layer.tar"]}])");
  EXPECT_EQ(ListingOf(Tar({Symlink("c/layer.tar", "../a/layer.tar"),
                           {"a/layer.tar", first},
                           {"b/layer.tar", second},
                           {HexOf(config) + ".json", config},
                           {"manifest.json", manifest}}),
                      "app:v1"),
            (Listing{{"more", ""}, {"which", "1"}}));
}

TEST(ImportFormats, NewDockerSaveIsReadEvenIfItsIndexIsEmpty) {
  const std::string layer = Tar({{"which", "1"}});
  Layout layout;
  const std::string descriptor = layout.AddImage("1");
  for (Members files : {layout.Files({descriptor}), layout.Files({})}) {
    files.push_back({"manifest.json",
                     Cat(R"([{"Config":"blobs/sha256/)", HexOf(Config({layer})),
                         R"(","RepoTags":null,"Layers":["blobs/sha256/)", HexOf(layer), "\"]}]")});
    EXPECT_EQ(ListingOf(Tar(files)), Which("1"));
  }
}

TEST(ImportFormats, ARootFileSystemMayHaveItsOwnManifest) {
  EXPECT_EQ(ListingOf(Tar({{"index.json", "{}"}, {"manifest.json", "[]"}})),
            (Listing{{"index.json", "{}"}, {"manifest.json", "[]"}}));
}

TEST(ImportRefusals, WhatIsNotAnArchive) {
  EXPECT_TRUE(Refused("", "is empty"));
  EXPECT_TRUE(Refused("FROM debian\n", "not a tar archive"));
  EXPECT_TRUE(Refused(Compress("gzip", std::string(4096, 'x')), "not a tar archive"));
  EXPECT_TRUE(Refused(Tar({}), "holds no files"));
}

TEST(ImportRefusals, ATarCutAnywhere) {
  const std::string tar = Tar({{"a", std::string(700, 'x')}, {std::string(200, 'n'), "2"}});
  for (size_t size = 512; size <= tar.size() - 1024; size += 128) {
    EXPECT_TRUE(Refused(tar.substr(0, size), "cut short")) << size;
    EXPECT_TRUE(Refused(Compress("gzip", tar.substr(0, size)), "cut short")) << size;
  }
}

TEST(ImportRefusals, ALayerThatWasCutBeforeItsDigestWasTaken) {
  const std::string tar = Tar({{"a", "1"}, {"b", "content"}});
  for (const size_t size : {1024 + 400, 1536, 1536 + 3}) {
    EXPECT_TRUE(Refused(OciArchive({tar.substr(0, size)}), "cut short")) << size;
  }
}

TEST(ImportRefusals, CompressedDataThatIsCutOrDamaged) {
  for (const char* format : kCompressions) {
    SCOPED_TRACE(format);
    std::string packed = Compress(format, Tar({{"a", RandomBytes(9000)}}));
    EXPECT_TRUE(Refused(packed.substr(0, packed.size() - 1), "cut short"));
    EXPECT_TRUE(Refused(packed + "some bytes that follow", "damaged"));
  }
  std::string packed = Compress("gzip", Tar({{"a", "1"}}));
  packed[packed.size() - 8] ^= 1;
  EXPECT_TRUE(Refused(packed, "gzip data is damaged"));
}

TEST(ImportRefusals, ADamagedOrZeroedHeader) {
  std::string tar = Tar({{"a", "1"}, {"b", ""}, {"c", "3"}});
  tar[1024] = 'x';
  EXPECT_TRUE(Refused(tar, "damaged near byte"));
  EXPECT_TRUE(Refused(tar.replace(1024, 512, 512, '\0'), "goes on after the end marker"));
}

TEST(ImportRefusals, AnyBlobThatIsChangedLongerOrMissing) {
  Layout layout;
  const Members whole = layout.Files({layout.AddImage("1")});
  for (size_t blob = 0; blob < 3; ++blob) {
    SCOPED_TRACE(whole[blob].path);
    Members files = whole;
    files[blob].data.back() ^= 1;
    EXPECT_TRUE(Refused(Tar(files), "does not match the digest"));
    files[blob].data += " ";
    EXPECT_TRUE(Refused(Tar(files), "not the size that its descriptor gives"));
    files[blob] = Symlink(whole[blob].path, "/etc/passwd");
    EXPECT_TRUE(Refused(Tar(files), "lacks 'blobs/sha256/"));
  }
}

TEST(ImportRefusals, AConfigurationThatDoesNotFit) {
  const std::string tar = Tar({{"a", "1"}});
  const auto with = [&](const std::string& config) {
    Layout layout;
    return Tar(layout.Files({layout.AddManifest(config, {Compress("gzip", tar)})}));
  };
  EXPECT_TRUE(Refused(with(Config({tar + "x"})), "layer 1: its content does not match"));
  EXPECT_TRUE(Refused(with(Config({tar, tar})), "1 layers, and 2 in its configuration"));
  EXPECT_TRUE(Refused(with(Config({tar}, "", "arm64")), "is for 'linux/arm64'"));
  EXPECT_TRUE(Refused(with(Config({tar}, R"("WorkingDir":"/a")")), "'/a': it is not a directory"));
  EXPECT_TRUE(Refused(with(Config({tar}, R"("Env":["A=\u0000"])")), "is not NAME=value"));
  EXPECT_TRUE(Refused(with("{"), "not valid JSON"));
  EXPECT_TRUE(Refused(with(std::string(100'000, '[') + std::string(100'000, ']')), "layers"));
  EXPECT_TRUE(Refused(Tar(Layout().Files({R"({"digest":"sha256:../../x"})"})), "not a sha256"));
}

TEST(ImportRefusals, PathsThatLeadOutOrNowhere) {
  EXPECT_TRUE(Refused(Tar({{"a/../../x", ""}}), "'a/../../x': the path leads out"));
  EXPECT_TRUE(Refused(Tar({HardLink("a", "../etc/passwd")}), "not in the image"));
  EXPECT_TRUE(Refused(Tar({HardLink("a", "/etc/passwd")}), "not in the image"));
  EXPECT_TRUE(Refused(Tar({Directory("d"), HardLink("d/a", "d")}), "which is a directory"));
  EXPECT_TRUE(Refused(Tar({Symlink("a", "a"), {"a/b", ""}}), "loop of symbolic links"));
  EXPECT_TRUE(Refused(Tar({{"a", ""}, {"a/b", ""}}), "is not a directory"));
  EXPECT_TRUE(Refused(Tar({Symlink(".", "/")}), "root must be a directory"));
  EXPECT_TRUE(Refused(OciArchive({Tar({{"d/.wh...", ""}})}), "names no file"));
}

TEST(ImportRefusals, WhatExt4CannotHold) {
  EXPECT_TRUE(Refused(Tar({{std::string(256, 'n'), ""}}), "over 255 bytes"));
  EXPECT_TRUE(Refused(Tar({Symlink("a", std::string(4096, 't'))}), "1 to 4095 bytes"));
  EXPECT_TRUE(Refused(Tar({{.path = "a", .pax = {{"uid", "4294967296"}}}}), "its owner"));
  EXPECT_TRUE(Refused(Tar({{.path = "a", .pax = {{"SCHILY.xattr.system.posix_acl_access", "x"}}}}),
                      "malformed"));
  EXPECT_TRUE(
      TooLarge(Tar({{.path = "a", .pax = {{"SCHILY.xattr.user.a", std::string(5000, 'v')}}}}),
               "extended attributes"));
  EXPECT_TRUE(Refused(Tar({{.path = "a",
                            .data = "12",
                            .pax = {{"GNU.sparse.size", "9"}, {"GNU.sparse.map", "5,1,0,1"}}}}),
                      "map of holes"));
}

TEST(ImportRefusals, WhatPassesALimit) {
  const std::string tar = Tar({{"a/b/c/d", std::string(kMiB, '\0')}});
  const std::string bomb = Compress("zstd", tar);
  Layout layout;
  const std::string bombs =
      Tar(layout.Files({layout.AddManifest(Config({tar, tar}), {bomb, bomb})}));
  EXPECT_TRUE(TooLarge(tar, "the limit is 1 MiB", {.archive_bytes = kMiB}));
  EXPECT_TRUE(TooLarge(bomb, "unpacks to more than", {.unpacked_bytes = kMiB}));
  EXPECT_TRUE(TooLarge(bombs, "unpacks to more than", {.unpacked_bytes = 2 * kMiB}));
  EXPECT_TRUE(TooLarge(bombs, "has 2 layers", {.layers = 1}));
  EXPECT_TRUE(TooLarge(tar, "limit of 3 files", {.entries = 3}));
  EXPECT_TRUE(TooLarge(Compress("zstd", Tar({{"a", ""}}) + std::string(2 * kMiB, '\0')),
                       "unpacks to more than", {.unpacked_bytes = kMiB}));
  EXPECT_TRUE(TooLarge(Tar({{.path = "a", .pax = {{"size", Cat(kTiB)}}}}), "unpacks to more than"));
}

TEST(ImportRefusals, IndexesThatMultiplyOrNestTooDeep) {
  Layout layout;
  std::string index = layout.AddIndex({});
  for (int i = 0; i < 8; ++i) index = layout.AddIndex(std::vector<std::string>(20, index));
  EXPECT_TRUE(TooLarge(Tar(layout.Files({index})), "indexes and manifests pass the limit"));
  EXPECT_TRUE(TooLarge(Tar(layout.Files({layout.AddIndex({index})})), "nest deeper"));
}

TEST(ImportProgress, AnErrorFromTheListenerEndsTheImportInAnyStage) {
  for (const std::string_view last : {"Reading", "Checking", "Unpacking", "Writing"}) {
    const auto listen = [&](std::string_view stage, uint64_t, uint64_t) {
      return stage.starts_with(last) ? absl::CancelledError("gone") : OkStatus();
    };
    EXPECT_TRUE(absl::IsCancelled(
        Imported::From(OciArchive({Tar({{"a", "1"}})}), {.progress = listen}).status()))
        << last;
  }
}

}  // namespace
}  // namespace snapvm::snapshot
