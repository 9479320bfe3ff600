# A script that turns descriptor_set.pb, in the working directory, into descriptor_set.cc.
file(READ descriptor_set.pb digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
file(WRITE descriptor_set.cc "#include <string_view>
namespace snapvm::gateway::api {
std::string_view DescriptorSet() {
  static constexpr char kBytes[] = \"${escaped}\";
  return {kBytes, sizeof kBytes - 1};
}
}
")
