#include "clients/cli/image/presets.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/command.h"
#include "clients/cli/image/apt.h"
#include "clients/cli/output.h"
#include "clients/gateway/e2b/sandbox.h"
#include "interpreter_files.h"

namespace snapvm::cli {
namespace {

using Strings = std::vector<std::string>;

constexpr uint32_t kUserId = 1000;
constexpr char kHosts[] = "127.0.0.1\tlocalhost\n::1\tlocalhost\n";

constexpr char kBasePackages[] = "ca-certificates,mount,netbase,passwd";
constexpr char kDebianPackages[] =
    "bzip2,curl,file,g++,gcc,git,iproute2,kmod,less,libc6-dev,make,openssh-client,openssh-server,"
    "patch,procps,python-is-python3,python3,python3-pip,python3-venv,ripgrep,sudo,tzdata,unzip,"
    "xz-utils,zip,zstd";
// matplotlib needs munkres or SciPy, and apt would choose SciPy, with 400 MB of Boost and BLAS.
constexpr char kJupyterPackages[] =
    "python3-ipykernel,python3-matplotlib,python3-munkres,python3-numpy,python3-pandas,python3-pil";
constexpr char kBuilderPackages[] = "buildah,crun";

// Run in the new root. The guest is the sandbox, so nothing in it needs protecting from `user`, or
// from pip. A password of "*" matches nothing, and unlike "!" does not shut out ssh's keys.
constexpr char kAddUser[] =
    "useradd --create-home --shell /bin/bash --uid 1000 --password '*' user";
constexpr char kSetUpDebian[] =
    R"(echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user && chmod 440 /etc/sudoers.d/user &&
echo LANG=C.UTF-8 >/etc/default/locale &&
printf '[global]\nbreak-system-packages = true\n' >/etc/pip.conf)";
// Names such as "debian:12" mean what they mean to Docker.
constexpr char kSetUpBuilder[] =
    R"(echo 'unqualified-search-registries = ["docker.io"]' >/etc/containers/registries.conf &&
rm -f /etc/containers/registries.conf.d/*)";

// These stay in force in the image. A step's snapshot, not dpkg's fsync, makes a change durable.
// An upgrade keeps a configuration file that was edited, as openssl.cnf is, and does not ask.
constexpr const char* kDpkgOptions[] = {"force-unsafe-io",
                                        "force-confdef",
                                        "force-confold",
                                        "path-exclude=/usr/share/doc/*",
                                        "path-include=/usr/share/doc/*/copyright",
                                        "path-exclude=/usr/share/info/*",
                                        "path-exclude=/usr/share/locale/*/*",
                                        "path-exclude=/usr/share/man/*/*"};

// Reaches the programs that lose the agent's OPENSSL_CONF, as under `su -` or `env -i`.
// vmm/guest/random/openssl_config.cc explains these lines, and writes the file.
constexpr char kOpenSslConfig[] = "etc/ssl/openssl.cnf";
constexpr char kOpenSslPreamble[] = R"(# Under snapvm, this keeps forks from making the same keys.
snapvm_openssl = 1
.pragma = dollarid:on
.include = /run/snapvm/openssl/$snapvm_openssl/random.cnf
.pragma = dollarid:off

)";

bool IsStaticAmd64(std::string_view program) {
  Elf64_Ehdr header{};
  program.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (!program.starts_with(ELFMAG) || header.e_machine != EM_X86_64) return false;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    program.copy(reinterpret_cast<char*>(&segment), sizeof segment,
                 std::min(program.size(), header.e_phoff + i * sizeof segment));
    if (segment.p_type == PT_INTERP) return false;
  }
  return true;
}

Status WriteBusybox(const std::string& program, const std::string& applets, TarWriter& tar) {
  for (const char* directory : {"bin", "dev", "etc", "home", "mnt", "proc", "run", "sys", "usr",
                                "usr/local", "usr/local/bin", "var", "var/log"}) {
    RETURN_IF_ERROR(tar.AddDirectory(directory));
  }
  RETURN_IF_ERROR(tar.AddDirectory("root", 0700));
  RETURN_IF_ERROR(tar.AddDirectory("home/user", 0755, kUserId));
  for (const char* directory : {"tmp", "var/tmp"})
    RETURN_IF_ERROR(tar.AddDirectory(directory, 01777));
  // Scripts name programs by whichever of these their own system has them in.
  for (const char* link : {"sbin", "usr/bin", "usr/sbin"}) {
    RETURN_IF_ERROR(tar.AddSymlink(link, "/bin"));
  }
  RETURN_IF_ERROR(tar.AddFile("bin/busybox", program, 0755));
  for (const absl::string_view applet : absl::StrSplit(applets, '\n', absl::SkipEmpty())) {
    if (applet != "busybox") RETURN_IF_ERROR(tar.AddSymlink(Cat("bin/", applet), "busybox"));
  }
  RETURN_IF_ERROR(tar.AddFile("etc/passwd",
                              "root:x:0:0:root:/root:/bin/sh\n"
                              "user:x:1000:1000:user:/home/user:/bin/sh\n"
                              "nobody:x:65534:65534:nobody:/:/bin/false\n"));
  RETURN_IF_ERROR(tar.AddFile("etc/group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"));
  RETURN_IF_ERROR(tar.AddFile("etc/hosts", kHosts));
  return tar.Finish();
}

// mmdebstrap copies the first two from the host. The others hold its mirrors, proxies and name, or
// are keys that every session would share.
bool IsHostSpecific(std::string_view path) {
  return path == "etc/hostname" || path == "etc/resolv.conf" || path == "etc/mailname" ||
         path.starts_with("etc/ssh/ssh_host_") || path == "etc/apt/apt.conf.d/99mmdebstrap" ||
         path == "etc/apt/sources.list" ||
         (path.starts_with("etc/apt/sources.list.d/") && !path.ends_with('/'));
}

std::string PublicSources(const std::string& suite) {
  const auto source = [](std::string_view archive, const std::string& suites) {
    return Cat("Types: deb\nURIs: http://deb.debian.org/", archive, "\nSuites: ", suites,
               "\nComponents: main\nSigned-By: ", kDebianKeyring, "\n");
  };
  if (suite == "sid") return source("debian", suite);
  return Cat(source("debian", Cat(suite, " ", suite, "-updates")), "\n",
             source("debian-security", suite + "-security"));
}

// Packages' scripts see this, so it holds only what downloads need.
Strings BootstrapEnvironment() {
  Strings environment = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin"};
  for (const char* name : {"http_proxy", "https_proxy", "no_proxy", "SOURCE_DATE_EPOCH"}) {
    if (const char* value = std::getenv(name)) environment.push_back(Cat(name, "=", value));
  }
  return environment;
}

StatusOr<Strings> BootstrapCommand(const Workspace& workspace, const DebianSources& sources,
                                   DebianPreset preset, const Strings& more_packages) {
  const bool builder = preset == DebianPreset::kBuilder;
  // Left to itself as root, mmdebstrap would mount in the host's namespace.
  const bool unshare =
      geteuid() == 0 && workspace.Run({.argv = {"unshare", "--mount", "true"}}).ok();
  Strings argv = {
      "mmdebstrap",
      unshare ? "--mode=unshare" : "--mode=auto",
      "--format=tar",
      "--variant=apt",
      "--architectures=amd64",
      Cat("--include=", kBasePackages, ",", builder ? kBuilderPackages : kDebianPackages),
      Cat("--chrooted-customize-hook=", kAddUser, " && ", builder ? kSetUpBuilder : kSetUpDebian)};
  if (preset == DebianPreset::kJupyter) argv.push_back(Cat("--include=", kJupyterPackages));
  for (const std::string& package : more_packages) argv.push_back("--include=" + package);
  for (const char* option : kDpkgOptions) argv.push_back(Cat("--dpkgopt=", option));
  ASSIGN_OR_RETURN(const Strings settings, NetworkSettings(workspace));
  for (const std::string& setting : settings) argv.push_back("--aptopt=" + setting);
  argv.insert(argv.end(), {sources.suite, "-"});
  argv.insert(argv.end(), sources.lines.begin(), sources.lines.end());
  return argv;
}

Status AddInterpreter(TarWriter& tar) {
  const std::string package = "usr/lib/python3/dist-packages/snapvm_interpreter";
  RETURN_IF_ERROR(tar.AddDirectory(package));
  for (const auto& [name, text] : kInterpreterModules) {
    RETURN_IF_ERROR(tar.AddFile(Cat(package, "/", name), text));
  }
  return tar.AddFile(std::string(gateway::kInterpreterProgram).substr(1), kInterpreterLauncher,
                     0755);
}

}  // namespace

StatusOr<Archive> BuildBusybox() {
  const StatusOr<std::string> path = FindProgram("busybox");
  const StatusOr<std::string> program = path.ok() ? ReadFile(*path, 64 * kMiB) : path.status();
  if (!program.ok() || !IsStaticAmd64(*program)) {
    return absl::FailedPreconditionError(
        "this host has no static x86-64 busybox; install Debian's package busybox-static");
  }
  ASSIGN_OR_RETURN(const std::string applets,
                   RunProgram({.argv = {*path, "--list"}}, After(std::chrono::seconds(30))));
  return Archive{[bytes = *program, applets](const Sink& sink) {
    TarWriter tar(sink);
    return WriteBusybox(bytes, applets, tar);
  }};
}

Status CopyWithoutHostFiles(int bootstrapped, const std::string& suite, TarWriter& out,
                            DebianPreset preset) {
  for (TarReader in(bootstrapped);;) {
    ASSIGN_OR_RETURN(const bool more, in.Next());
    if (!more) break;
    if (in.path() == kOpenSslConfig) {
      ASSIGN_OR_RETURN(const std::string config, in.ReadContent(kMiB));
      RETURN_IF_ERROR(out.AddFile(kOpenSslConfig, kOpenSslPreamble + config));
    } else if (!IsHostSpecific(in.path())) {
      RETURN_IF_ERROR(out.Copy(in));
    }
  }
  RETURN_IF_ERROR(out.AddFile("etc/hostname", "localhost\n"));
  RETURN_IF_ERROR(out.AddFile("etc/hosts", kHosts));
  RETURN_IF_ERROR(out.AddFile("etc/resolv.conf", ""));
  RETURN_IF_ERROR(out.AddFile("etc/apt/sources.list.d/debian.sources", PublicSources(suite)));
  if (preset == DebianPreset::kJupyter) RETURN_IF_ERROR(AddInterpreter(out));
  return out.Finish();
}

StatusOr<Archive> BuildDebian(DebianPreset preset, const Strings& more_packages) {
  ASSIGN_OR_RETURN(const auto workspace, Workspace::Create());
  ProgressBar bar;
  bar.Update("Finding Debian's archives");
  ASSIGN_OR_RETURN(const DebianSources sources, FindDebianSources(*workspace));
  ASSIGN_OR_RETURN(Strings argv, BootstrapCommand(*workspace, sources, preset, more_packages));
  const auto show = [&](std::string_view line) {
    if (line.starts_with("I: ") && line.ends_with("...")) {
      bar.Update(Cat("Building Debian: ", line.substr(3, line.size() - 6)));
    }
  };
  StatusOr<Fd> made = workspace->Run({.argv = std::move(argv),
                                      .package = "mmdebstrap",
                                      .environment = BootstrapEnvironment(),
                                      .on_tick = show});
  if (ToStd(made.status().message()).find("pick chroot mode") != std::string_view::npos) {
    return absl::FailedPreconditionError(
        "building Debian needs root, or user namespaces: install uidmap, and give this user a "
        "range in /etc/subuid and /etc/subgid");
  }
  ASSIGN_OR_RETURN(Fd tar, std::move(made));
  struct stat info {};
  if (fstat(tar.get(), &info) != 0) return ErrnoError("examine a scratch file");
  const auto write = [file = std::make_shared<Fd>(std::move(tar)), suite = sources.suite,
                      preset](const Sink& sink) {
    TarWriter out(sink);
    return CopyWithoutHostFiles(file->get(), suite, out, preset);
  };
  return Archive{write, static_cast<uint64_t>(info.st_size)};
}

StatusOr<Strings> ParsePackages(const Strings& lists) {
  Strings packages;
  for (const std::string& list : lists) {
    for (const absl::string_view word :
         absl::StrSplit(list, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
      // To apt, a last "-" means to remove the package.
      const bool plain = absl::ascii_isalnum(word.front()) && word.back() != '-' &&
                         std::all_of(word.begin(), word.end(), [](char c) {
                           return absl::ascii_isalnum(c) || std::strchr("+-.:=~", c) != nullptr;
                         });
      if (!plain) {
        return UsageError(Cat("--include: ", Quoted(ToStd(word)),
                              " is not a package's name; write such as --include jq,g++"));
      }
      const size_t version = std::min(word.find('='), word.size());
      packages.push_back(Cat(absl::AsciiStrToLower(word.substr(0, version)), word.substr(version)));
    }
  }
  return packages;
}

}  // namespace snapvm::cli
