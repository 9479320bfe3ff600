// The parts of `snapctl image` that need no daemon.
#include <elf.h>
#include <fcntl.h>
#include <gmock/gmock.h>

#include <fstream>
#include <map>

#include "base/process.h"
#include "base/text.h"
#include "clients/cli/image/apt.h"
#include "clients/cli/image/kernel.h"
#include "clients/cli/image/presets.h"
#include "clients/cli/image/pull.h"
#include "tests/support/testing.h"

namespace snapvm::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void Put(const fs::path& path, const std::string& bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << bytes;
}

Status RunToEnd(std::vector<std::string> argv) {
  return RunProgram({.argv = std::move(argv)}, After(std::chrono::seconds(30))).status();
}

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The least ELF file that has a .modinfo. That section is also its table of names.
std::string ModuleThatNeeds(const std::string& names) {
  const std::string info = Cat(".modinfo", std::string(1, '\0'), "depends=", names);
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3}, .e_shoff = sizeof header, .e_shnum = 1};
  const Elf64_Shdr section{.sh_offset = sizeof header + sizeof section, .sh_size = info.size()};
  return BytesOf(header) + BytesOf(section) + info;
}

class KernelDirectory : public ::testing::Test {
 protected:
  KernelDirectory() {
    image_.replace(0x202, 4, "HdrS").replace(0x20e, 2, "\x01\x01").replace(0x301, 8, "9.9 (me)");
    image_[0x236] = 1;
    Put(root_ / "boot/vmlinuz-9.9", image_);
    Put(modules_ / "modules.builtin", "kernel/fs/ext4/ext4.ko\nkernel/virtio_console.ko\n");
    Put(modules_ / "a/virtio_mmio.ko", ModuleThatNeeds("virtio,virtio-ring"));
    Put(modules_ / "a/virtio_blk.ko", ModuleThatNeeds("virtio"));
    Put(modules_ / "b/virtio.ko", ModuleThatNeeds("virtio_ring"));
    Put(modules_ / "b/virtio-ring.ko", ModuleThatNeeds(""));
    Put(modules_ / "b/unrelated.ko", ModuleThatNeeds(""));
  }

  TempDirectory scratch_;
  fs::path root_ = scratch_.path() + "/root";
  fs::path modules_ = root_ / "lib/modules/9.9";
  std::string image_ = std::string(1024, '\0');
};

TEST_F(KernelDirectory, EachFormGivesTheNeededModulesInOrderAndDecompressed) {
  ASSERT_OK(RunToEnd({"xz", modules_ / "b/virtio.ko"}));
  ASSERT_OK(RunToEnd({"zstd", "-q", "--rm", modules_ / "a/virtio_blk.ko"}));
  Put(root_ / "DEBIAN/control", "Package: kernel\nVersion: 1\nArchitecture: amd64\n");
  fs::permissions(root_ / "DEBIAN", fs::perms(0755));
  const fs::path package = scratch_.path() + "/download";
  ASSERT_OK(RunToEnd({"dpkg-deb", "--build", root_, package}));

  for (const fs::path& path : {root_, root_ / "boot/vmlinuz-9.9", package}) {
    ASSERT_OK_AND_ASSIGN(const Kernel kernel, LoadKernel(path));
    std::vector<std::string> names;
    for (const Kernel::Module& module : kernel.modules) {
      EXPECT_TRUE(module.bytes.starts_with(ELFMAG)) << module.name;
      names.push_back(module.name);
    }
    EXPECT_THAT(names,
                ElementsAre("virtio_ring.ko", "virtio.ko", "virtio_mmio.ko", "virtio_blk.ko"));
    EXPECT_TRUE(kernel.image == image_);
  }
}

TEST_F(KernelDirectory, AnImageWithNoModulesBesideItHasItsDriversBuiltIn) {
  fs::remove_all(modules_);
  ASSERT_OK_AND_ASSIGN(const Kernel kernel, LoadKernel(root_ / "boot/vmlinuz-9.9"));
  EXPECT_THAT(kernel.modules, IsEmpty());
}

TEST_F(KernelDirectory, WhatIsMissingOrBrokenIsNamed) {
  EXPECT_TRUE(FailsWith(LoadKernel(root_ / "absent"), "No such file"));
  EXPECT_TRUE(FailsWith(LoadKernel(modules_ / "modules.builtin"), "neither an x86-64 bzImage"));
  EXPECT_TRUE(FailsWith(LoadKernel(modules_), "0 files named boot/vmlinuz-*"));
  fs::remove(modules_ / "a/virtio_blk.ko");
  EXPECT_TRUE(FailsWith(LoadKernel(root_), "'virtio_blk' is neither built in"));
  Put(modules_ / "b/virtio.ko", ModuleThatNeeds("").substr(0, 70));
  EXPECT_TRUE(FailsWith(LoadKernel(root_), "virtio.ko' is not a module"));
}

std::string Target(const std::string& uri, const std::string& origin, const std::string& codename,
                   const std::string& release, const std::string& trusted = "yes") {
  return Cat("Identifier: Packages\nComponent: main\nRepo-URI: ", uri, "\nOrigin: ", origin,
             "\nCodename: ", codename, "\nRelease: ", release, "\nTrusted: ", trusted, "\n\n");
}

TEST(AptSources, OnlyDebiansArchivesOfOneSuiteAreUsed) {
  const std::string others =
      Target("http://vendor.test/debian/", "Vendor", "bookworm", "bookworm") +
      Target("http://unsigned.test/", "Debian", "bookworm", "bookworm", "no") +
      Target("http://m.test/", "Debian Backports", "bookworm-backports", "bookworm-backports");
  const std::string main = Target("http://m.test/", "Debian", "bookworm", "stable");
  const DebianSources sources = SelectDebianSources(
      others + Target("http://m.test/", "Debian", "sid", "unstable") + main + main +
          Target("http://s.test/", "Debian", "bookworm-security", "bookworm-security"),
      "bookworm");
  EXPECT_EQ(sources.suite, "bookworm");
  EXPECT_THAT(sources.lines, ElementsAre(EndsWith("] http://m.test/ stable main"),
                                         EndsWith("] http://s.test/ bookworm-security main")));
  EXPECT_EQ(SelectDebianSources(main, "jammy").suite, "bookworm");
  EXPECT_THAT(SelectDebianSources(others, "bookworm").lines, IsEmpty());
}

TEST(DebianPreset, PackagesAreNamesAndNothingElse) {
  ASSERT_OK_AND_ASSIGN(const auto packages, ParsePackages({"jq, G++,", "vim=2:9.0~RC1\r\n"}));
  EXPECT_THAT(packages, ElementsAre("jq", "g++", "vim=2:9.0~RC1"));
  for (const char* bad : {"-oAPT::X=1", "./local.deb", "?essential", "git-", "a;b"}) {
    EXPECT_TRUE(FailsWith(ParsePackages({bad}), "is not a package's name")) << bad;
  }
}

TEST(DebianPreset, NothingOfTheHostIsLeft) {
  std::string bytes;
  const Sink keep = [&](std::string_view piece) {
    bytes.append(piece);
    return OkStatus();
  };
  TarWriter bootstrapped(keep);
  for (const char* path : {"hostname", "resolv.conf", "apt/sources.list",
                           "apt/sources.list.d/0001main.list", "apt/apt.conf.d/99mmdebstrap"}) {
    ASSERT_OK(bootstrapped.AddFile(Cat("./etc/", path), "private"));
  }
  ASSERT_OK(bootstrapped.AddFile("./usr/F\xc5\x91tan\xc3\xba.crt", "kept"));
  ASSERT_OK(bootstrapped.Finish());
  ASSERT_OK_AND_ASSIGN(const Fd file, MakeMemoryFile("tar", std::exchange(bytes, {})));

  TarWriter cleaned(keep);
  ASSERT_OK(CopyWithoutHostFiles(file.get(), "bookworm", cleaned));
  EXPECT_EQ(bytes.find("private"), std::string::npos);
  for (const char* text : {"usr/F\xc5\x91tan\xc3\xba.crt", "kept", "Suites: bookworm-security"}) {
    EXPECT_NE(bytes.find(text), std::string::npos) << text;
  }
}

TEST(TarWriter, AnAbandonedArchiveGetsNoEnd) {
  size_t sent_bytes = 0;
  {
    TarWriter tar([&](std::string_view piece) {
      sent_bytes += piece.size();
      return OkStatus();
    });
    ASSERT_OK(tar.AddFile("big", std::string(kMiB, 'x')));
  }
  EXPECT_LE(sent_bytes, kMiB + 512);
}

TEST(RegistryReference, GivesTheImageAName) {
  const std::map<std::string, std::string> names = {{"debian", "debian"},
                                                    {" docker://debian:latest\n", "debian"},
                                                    {"r.test:5000/team/app", "app"},
                                                    {"r.test:5000/python:3.12", "python-3.12"},
                                                    {"app:v1@sha256:0a", "app-v1"}};
  for (const auto& [text, name] : names) {
    ASSERT_OK_AND_ASSIGN(const RegistryReference reference, RegistryReference::Parse(text));
    EXPECT_EQ(reference.DefaultImageName(), name);
  }
  EXPECT_EQ(RegistryReference::Parse("h:1/app:v1@sha256:0a")->ToString(), "h:1/app@sha256:0a");
}

TEST(RegistryReference, CannotBeAnOptionOrAnotherTransport) {
  for (const char* bad : {"", "--tls-verify=false", "a b", "https://r.test/app", "app:", "a@b"}) {
    EXPECT_TRUE(FailsWith(RegistryReference::Parse(bad), "is not an image's reference")) << bad;
  }
}

TEST(Workspace, QuotesAFailedProgramAndIsRemoved) {
  ASSERT_OK_AND_ASSIGN(auto workspace, Workspace::Create());
  const std::string path = workspace->path();
  EXPECT_TRUE(FailsWith(
      workspace->Run({.argv = {"sh", "-c", "touch left; printf 'E: why\\nI: bye\\n' >&2; exit 1"}}),
      "sh failed: why"));
  EXPECT_TRUE(FailsWith(workspace->Run({.argv = {"no-such-program"}, .package = "its-package"}),
                        "install Debian's package its-package"));
  ASSERT_TRUE(fs::exists(path + "/left"));
  workspace.reset();
  EXPECT_FALSE(fs::exists(path));
  EXPECT_THAT(ErrorSummary(R"(time="1" level=fatal msg="no \"app\" here")"),
              HasSubstr(R"(no "app" here)"));
}

}  // namespace
}  // namespace snapvm::cli
