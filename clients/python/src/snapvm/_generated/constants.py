# Written by scripts/generate-python from CMakeLists.txt and policy/presets.cc. Do not edit.
VERSION = "0.1.0"

PRESETS = {
    "alpine": ["dl-cdn.alpinelinux.org"],
    "bitbucket": ["bitbucket.org:22,443", "api.bitbucket.org:443"],
    "cargo": ["crates.io:443", "index.crates.io:443", "static.crates.io:443"],
    "conda": ["conda.anaconda.org:443", "repo.anaconda.com:443"],
    "debian": ["deb.debian.org", "security.debian.org"],
    "docker": ["registry-1.docker.io:443", "auth.docker.io:443", "production.cloudflare.docker.com:443", "production.cloudfront.docker.com:443", "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com:443"],
    "github": ["github.com:22,443", "api.github.com:443", "codeload.github.com:443", "raw.githubusercontent.com:443", "objects.githubusercontent.com:443", "release-assets.githubusercontent.com:443"],
    "gitlab": ["gitlab.com:22,443"],
    "go": ["proxy.golang.org:443", "sum.golang.org:443"],
    "maven": ["repo.maven.apache.org:443", "repo1.maven.org:443", "plugins.gradle.org:443", "plugins-artifacts.gradle.org:443"],
    "npm": ["registry.npmjs.org:443", "registry.yarnpkg.com:443"],
    "nuget": ["api.nuget.org:443", "globalcdn.nuget.org:443"],
    "pypi": ["pypi.org:443", "files.pythonhosted.org:443"],
    "rubygems": ["rubygems.org:443", "index.rubygems.org:443"],
    "ubuntu": ["archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"],
}
