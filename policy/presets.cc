#include "policy/presets.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/rule.h"
#include "proto/errors.h"

namespace snapvm::policy {
namespace {

// No wildcards, and no hosts of general storage services, where anyone can receive uploads.
constexpr Preset kPresets[] = {
    {"alpine", "apk", "dl-cdn.alpinelinux.org"},
    {"bitbucket", "git over HTTPS and SSH", "bitbucket.org:22,443 api.bitbucket.org:443"},
    {"cargo", "cargo", "crates.io:443 index.crates.io:443 static.crates.io:443"},
    {"conda", "conda, mamba", "conda.anaconda.org:443 repo.anaconda.com:443"},
    {"debian", "apt", "deb.debian.org security.debian.org"},
    {"docker", "docker, podman and image build, from Docker Hub",
     "registry-1.docker.io:443 auth.docker.io:443 production.cloudflare.docker.com:443 "
     "production.cloudfront.docker.com:443 "
     "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com:443"},
    {"github", "git over HTTPS and SSH, the API, releases",
     "github.com:22,443 api.github.com:443 codeload.github.com:443 raw.githubusercontent.com:443 "
     "objects.githubusercontent.com:443 release-assets.githubusercontent.com:443"},
    {"gitlab", "git over HTTPS and SSH, the API", "gitlab.com:22,443"},
    {"go", "go modules", "proxy.golang.org:443 sum.golang.org:443"},
    {"maven", "mvn, gradle",
     "repo.maven.apache.org:443 repo1.maven.org:443 plugins.gradle.org:443 "
     "plugins-artifacts.gradle.org:443"},
    {"npm", "npm, pnpm, yarn", "registry.npmjs.org:443 registry.yarnpkg.com:443"},
    {"nuget", "dotnet", "api.nuget.org:443 globalcdn.nuget.org:443"},
    {"pypi", "pip, uv, poetry", "pypi.org:443 files.pythonhosted.org:443"},
    {"rubygems", "gem, bundler", "rubygems.org:443 index.rubygems.org:443"},
    {"ubuntu", "apt", "archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"},
};

}  // namespace

std::span<const Preset> Presets() { return kPresets; }

StatusOr<std::vector<v1::NetworkRule>> PresetRules(v1::Action action, std::string_view name) {
  const std::string wanted = absl::AsciiStrToLower(ToAbsl(name));
  const Preset* preset = std::ranges::find(kPresets, wanted, &Preset::name);
  if (preset == std::end(kPresets)) {
    return Error(v1::POLICY_INVALID,
                 Cat("there is no preset ", Quoted(name), "; 'snapctl policy presets' lists them"));
  }
  std::vector<v1::NetworkRule> rules;
  for (const absl::string_view host : absl::StrSplit(ToAbsl(preset->hosts), ' ')) {
    ASSIGN_OR_RETURN(std::vector<v1::NetworkRule> one, ParseNetworkRules(action, ToStd(host)));
    rules.push_back(std::move(one[0]));
    rules.back().set_note("@" + wanted);
    // The ports are those that the tools need. A denial of the host is for all.
    if (action == v1::ACTION_DENY) rules.back().clear_ports();
  }
  return rules;
}

}  // namespace snapvm::policy
