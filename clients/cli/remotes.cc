// remote, push and pull.
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "audit/keys.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/audit/verification.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "snapvm/remote.h"

namespace snapvm::cli {
namespace {

using v1::RemoteItem;

// The first of these variables that is not blank, without the space around it.
std::string FromEnvironment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    std::string text(absl::StripAsciiWhitespace(value != nullptr ? value : ""));
    if (!text.empty()) return text;
  }
  return "";
}

// The daemon takes only http and https. An s3:// URL leaves its host to the usual variables.
StatusOr<std::string> BucketUrl(const Context& context, const std::string& region) {
  const std::string given(absl::StripAsciiWhitespace(context.operand(1)));
  const size_t colon = given.find("://");
  const std::string scheme = absl::AsciiStrToLower(given.substr(0, colon));
  if (colon == std::string::npos || scheme != "s3") {
    if (context.Has("endpoint")) return UsageError("--endpoint goes with a URL that begins s3://");
    return colon == std::string::npos ? given : scheme + given.substr(colon);
  }
  std::string endpoint = context.Value("endpoint");
  if (endpoint.empty()) endpoint = FromEnvironment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (endpoint.empty()) endpoint = Cat("https://s3.", region, ".amazonaws.com");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return Cat(endpoint, "/", given.substr(colon + 3));
}

Status AddRemote(Context& context) {
  v1::AddRemoteRequest request;
  request.set_name(context.operand(0));
  request.set_region(context.Has("region") ? context.Value("region")
                                           : FromEnvironment({"AWS_REGION", "AWS_DEFAULT_REGION"}));
  if (request.region().empty()) request.set_region("us-east-1");
  ASSIGN_OR_RETURN(*request.mutable_url(), BucketUrl(context, request.region()));
  request.set_access_key_id(FromEnvironment({"AWS_ACCESS_KEY_ID"}));
  request.set_secret_access_key(FromEnvironment({"AWS_SECRET_ACCESS_KEY"}));
  request.set_session_token(FromEnvironment({"AWS_SESSION_TOKEN"}));
  if (request.access_key_id().empty() || request.secret_access_key().empty()) {
    return UsageError("remote add: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (context.Has("key-file")) {
    const std::string path = context.Value("key-file");
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 4 * kKiB));
    const std::optional<std::string> key = audit::ParseHex256(text);
    if (!key) {
      return absl::InvalidArgumentError(
          Cat(Quoted(path), " must hold 64 hexadecimal digits, as from 'openssl rand -hex 32', ",
              "in ASCII or UTF-8"));
    }
    request.set_encryption_key(Hex(*key));
  }
  if (context.Has("ca-file")) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(context.Value("ca-file"), kMiB));
    const size_t start = text.find("-----BEGIN CERTIFICATE-----");
    if (start == std::string::npos) {
      return absl::InvalidArgumentError(
          Cat(Quoted(context.Value("ca-file")), " holds no certificate in PEM, as ASCII or UTF-8"));
    }
    request.set_ca_certificates(text.substr(start));
  }
  ASSIGN_OR_RETURN(const v1::Remote remote, RemoteClient(context.client()).AddRemote(request));
  if (!remote.encrypted()) {
    PrintNotice(
        "no --key-file was given, so whoever can read the bucket can read the guests' memory");
  }
  return context.PrintResult(remote, "");
}

Table::Cell SyncStateOf(const RemoteItem& item) {
  switch (item.kind()) {
    case RemoteItem::IMAGE:
      return "image";
    case RemoteItem::RELEASED_SESSION:
      return {"released", Color::kGreen};
    case RemoteItem::OWNED_SESSION:
      return {"owned", Color::kYellow};
    default:
      return {"record", Color::kDim};
  }
}

Status ListItems(const Context& context) {
  ASSIGN_OR_RETURN(std::vector<RemoteItem> items,
                   RemoteClient(context.client()).ListRemoteItems(context.operand(0)));
  if (context.json()) return PrintJsonList(items, &v1::ListRemoteItemsResponse::mutable_items);
  std::ranges::stable_sort(items, {}, &RemoteItem::name);
  Table table({"NAME", "IS", "STEP", "HOST", "CHANGED", "ID"});
  for (const RemoteItem& item : items) {
    table.AddRow({item.name(), SyncStateOf(item),
                  item.kind() == RemoteItem::IMAGE ? "" : Cat(item.last_step()), item.host(),
                  FormatAge(item.time()), item.id()});
  }
  return Print(table.Render());
}

Status ListRemotes(Context& context) {
  if (!context.operands().empty()) return ListItems(context);
  ASSIGN_OR_RETURN(const auto remotes, RemoteClient(context.client()).ListRemotes());
  if (context.json()) return PrintJsonList(remotes, &v1::ListRemotesResponse::mutable_remotes);
  Table table({"NAME", "URL", "ENCRYPTED", "ARRIVING", "FAILURE"});
  for (const v1::Remote& remote : remotes) {
    table.AddRow({remote.name(),
                  remote.url(),
                  remote.encrypted() ? "yes" : "no",
                  Cat(remote.arriving()),
                  {remote.failure(), Color::kRed}});
  }
  return Print(table.Render());
}

Status RemoveRemotes(Context& context) {
  return context.ForEachOperand(0, [&](const std::string& name, const std::string& id) {
    v1::DeleteRemoteRequest request;
    request.set_name(name);
    request.set_force(context.Has("force"));
    request.set_request_id(id);
    RETURN_IF_ERROR(RemoteClient(context.client()).DeleteRemote(request));
    return context.PrintResult(v1::DeleteRemoteResponse(), "");
  });
}

std::string RenderTransfer(const v1::Transfer& result, bool pushed) {
  const RemoteItem& item = result.item();
  std::string text = Cat(result.snapshot().empty() ? item.name() : result.snapshot(), ": ");
  if (item.kind() != RemoteItem::IMAGE) {
    text += Cat(Pluralize(result.snapshots(), "snapshot"), " and ",
                Pluralize(result.entries(), "entry", "entries"), ", ");
  }
  text += pushed ? Cat(FormatSize(result.sent_bytes()), " sent to ", result.remote())
                 : Cat(FormatSize(result.received_bytes()), " received from ", result.remote());
  if (item.kind() == RemoteItem::RELEASED_SESSION) text += "; the first host to resume it owns it";
  if (item.kind() == RemoteItem::OWNED_SESSION) text += Cat("; owned by ", item.host());
  return Printable(text) + "\n";
}

// Calls `transfer` for each operand, as the subject of `request`.
template <typename Request, typename Call>
Status TransferEach(Context& context, Request request, Call transfer) {
  request.set_remote(context.Value("remote"));
  return context.ForEachOperand(0, [&](const std::string& subject, const std::string&) -> Status {
    context.Has("image") ? request.set_image(subject) : request.set_ref(subject);
    ProgressBar bar;
    const auto show = [&](const v1::StoreProgress& at) { bar.Update(at.stage(), at.done()); };
    ASSIGN_OR_RETURN(const v1::Transfer result,
                     (RemoteClient(context.client()).*transfer)(request, show));
    bar.Clear();
    if (!result.skipped_names().empty()) {
      PrintNotice(Cat("these names of snapshots are taken here, and were left out: ",
                      absl::StrJoin(result.skipped_names(), ", ")));
    }
    return context.PrintResult(result,
                               RenderTransfer(result, std::is_same_v<Request, v1::PushRequest>));
  });
}

Status PushAll(Context& context) {
  v1::PushRequest request;
  request.set_keep(context.Has("keep"));
  request.set_repair(context.Has("repair"));
  return TransferEach(context, request, &RemoteClient::Push);
}

Status PullAll(Context& context) {
  v1::PullRequest request;
  ASSIGN_OR_RETURN(*request.mutable_trust(), TrustFrom(context));
  request.set_read_only(context.Has("read-only"));
  request.set_repair(context.Has("repair"));
  request.set_wait(context.Has("wait"));
  return TransferEach(context, request, &RemoteClient::Pull);
}

std::vector<Option> WithSubject(std::vector<Option> options) {
  options.insert(options.begin(), {{"remote", "NAME", "which remote; default: the only one"},
                                   {"image", "", "each operand is an image's name"}});
  return options;
}

}  // namespace

void AddRemoteCommands(Commands& commands) {
  commands.push_back(
      {.name = "remote", .summary = "adds, lists and removes S3-compatible buckets"});
  commands.push_back(
      {.name = "remote add",
       .operands = "NAME URL",
       .summary = "makes a bucket known to the daemon",
       .details =
           "For admins. URL is s3://BUCKET[/PREFIX] or https://HOST/BUCKET[/PREFIX], and the "
           "bucket must exist. The credentials are read from AWS_ACCESS_KEY_ID, "
           "AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and the daemon keeps them. Run it "
           "again to replace them.",
       .options = {{"key-file", "FILE", "encrypts with these 64 hexadecimal digits"},
                   {"endpoint", "URL",
                    "the server of an s3:// URL; default: $AWS_ENDPOINT_URL, or AWS"},
                   {"region", "REGION", "default: $AWS_REGION, or us-east-1"},
                   {"ca-file", "FILE", "the authorities to trust in place of the host's"}},
       .examples = {"snapctl remote add team s3://agents/snapvm --key-file team.key"},
       .run = AddRemote});
  commands.push_back({.name = "remote ls",
                      .operands = "[NAME]",
                      .summary = "lists the remotes, or the sessions and images in one",
                      .examples = {"snapctl remote ls", "snapctl remote ls team"},
                      .run = ListRemotes});
  commands.push_back({.name = "remote rm",
                      .operands = "NAME...",
                      .summary = "forgets remotes, and leaves their buckets as they are",
                      .options = {{"force", "", "even if that damages what has not all arrived"},
                                  RequestIdOption()},
                      .examples = {"snapctl remote rm team"},
                      .run = RemoveRemotes});
  commands.push_back(
      {.name = "push",
       .operands = "REF...",
       .summary = "sends sessions, snapshots or images to a remote",
       .details = "For admins. It sends only what the remote lacks, so running it again goes on "
                  "where it broke off. A session goes with its record and all its snapshots. One "
                  "that 'snapctl pause' has paused is also released: the first host to resume it "
                  "owns it.",
       .options = WithSubject({{"keep", "", "does not release a paused session"},
                               {"repair", "", "sends all again, to repair a damaged bucket"}}),
       .examples = {"snapctl pause work && snapctl push work", "snapctl push work@12",
                    "snapctl push --image base"},
       .run = PushAll});
  std::vector<Option> options = WithSubject(TrustOptions());
  options.insert(options.end(),
                 {{"repair", "", "also fetches what is missing of what is here already"},
                  {"wait", "", "ends only when every page has arrived"},
                  {"read-only", "", "takes a copy that is never resumed here"}});
  commands.push_back(
      {.name = "pull",
       .operands = "REF...",
       .summary = "fetches sessions, snapshots or images from a remote",
       .details =
           "For admins. It ends once the record is verified. Pages follow in the background, "
           "and a guest can start before they are all here.",
       .options = options,
       .examples = {"snapctl pull work && snapctl resume work", "snapctl pull --image base --wait"},
       .run = PullAll});
}

}  // namespace snapvm::cli
