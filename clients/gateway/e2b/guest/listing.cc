// Listing a directory to some depth, a page at a time.
#include "clients/cpp/transport.h"
#include "clients/gateway/e2b/guest/guest_files.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "filetree/directory.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxListedEntries = 1'000'000;
constexpr int kMaxListedDepth = 256;
constexpr int kListingPageSize = 1000;
// For the pages of all the directories that the walk is in.
constexpr size_t kMaxHeldPageBytes = 16 * kMiB;
// An answer goes out in pieces of this size. After the first, a failure can only break it off.
constexpr size_t kListingPieceBytes = 2 * kMiB;

class Lister {
 public:
  Lister(GuestCall& call, GuestFiles& files, int64_t depth)
      : call_(call), http_(call.rpc.call().http()), files_(files), depth_(depth) {}

  Status Run(const std::string& directory) {
    RETURN_IF_ERROR(Walk(directory, 1, 0));
    unsent_ += "]}";
    return http_.begun() ? http_.End(unsent_) : call_.rpc.Send(unsent_);
  }

 private:
  // Each directory comes before what is in it, and links are not followed.
  Status Walk(const std::string& directory, int level, size_t held_bytes) {
    if (level > kMaxListedDepth || held_bytes > kMaxHeldPageBytes) {
      return Error(v1::LIMIT_EXCEEDED,
                   Cat(Quoted(directory), " is too deep for one listing; give a lower depth"));
    }
    sdk::Transport& transport = *call_.sandbox.daemon.transport();
    v1::ListFilesRequest request;
    request.set_session(call_.sandbox.id());
    *request.mutable_directory() = MakeGuestPath(directory, kRoot);
    request.set_page_size(kListingPageSize);
    do {
      const auto page = transport.Unary<v1::ListFilesResponse>("FileService/ListFiles", request,
                                                               transport.Work());
      if (level > 1 && IsMissing(page.status())) return OkStatus();
      RETURN_IF_ERROR(page.status());
      const size_t page_bytes = page->SpaceUsedLong();
      for (const v1::FileInfo& info : page->files()) {
        const std::string path = filetree::JoinPath(directory, info.name());
        RETURN_IF_ERROR(Add(path, info));
        if (level >= depth_ || info.type() != v1::FileInfo::DIRECTORY) continue;
        RETURN_IF_ERROR(Walk(path, level + 1, held_bytes + page_bytes));
      }
      request.set_page_token(page->next_page_token());
    } while (!request.page_token().empty());
    return OkStatus();
  }

  Status Add(const std::string& path, const v1::FileInfo& info) {
    if (++entries_ > kMaxListedEntries) {
      return Error(v1::LIMIT_EXCEEDED,
                   Cat("a listing has at most ", kMaxListedEntries, " entries"));
    }
    ASSIGN_OR_RETURN(const Json entry, files_.Describe(path, info));
    unsent_ += Cat(entries_ > 1 ? "," : "", Dump(entry));
    if (unsent_.size() < kListingPieceBytes) return OkStatus();
    if (!http_.begun()) RETURN_IF_ERROR(http_.Begin(200, {{"Content-Type", "application/json"}}));
    return http_.Write(std::exchange(unsent_, ""));
  }

  GuestCall& call_;
  Exchange& http_;
  GuestFiles& files_;
  const int64_t depth_;
  size_t entries_ = 0;
  std::string unsent_ = R"({"entries":[)";
};

}  // namespace

Status ListDir(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  const std::string given = request.String("path");
  const int64_t depth = request.Integer("depth", 0, UINT32_MAX).value_or(1);
  RETURN_IF_ERROR(request.status());
  GuestFiles files(call.sandbox, call.user);
  ASSIGN_OR_RETURN(std::string path, files.ResolveAsUser(given));
  // After a link, ".." leads elsewhere than its text says.
  if (path.find("..") == std::string::npos) path = JoinLexically(path, "");
  return Lister(call, files, depth).Run(path);
}

}  // namespace snapvm::gateway::envd
