#include "clients/gateway/e2b/templates/builder.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/thread.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/base_image.h"
#include "clients/gateway/e2b/templates/finalize.h"
#include "clients/gateway/e2b/templates/follower.h"
#include "clients/gateway/e2b/templates/names.h"
#include "clients/gateway/e2b/templates/scripts.h"
#include "clients/gateway/e2b/templates/uploads.h"
#include "clients/gateway/e2b/templates/workspace.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

// On a built image: its ENV, as JSON, for the builds that begin with it.
constexpr char kBuildVariablesLabel[] = "e2b.variables";
constexpr char kGuestPath[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// Room for the steps, on top of the base's files.
constexpr uint64_t kBuildDiskBytes = 10 * kGiB;

// The build is not at fault, and a later poll takes it up again.
bool IsInterruption(const Status& status) {
  return absl::IsCancelled(status) || absl::IsUnauthenticated(status) ||
         ReasonOf(status) == v1::DAEMON_UNAVAILABLE || ReasonOf(status) == v1::REQUEST_ID_REUSED;
}

// Stage 0 prepares the base, stages 1 to N are the plan's steps, and the last one finalizes.
class TemplateBuilder {
 public:
  TemplateBuilder(const Caller& caller, BuildRecord& record, const std::stop_token& stop)
      : caller_(caller), record_(record), progress_(record.progress()), stop_(stop) {}

  Status Run() {
    ASSIGN_OR_RETURN(plan_, record_.ReadPlan());
    if (progress_.log_pieces == 0) {
      record_.Log("info", "base",
                  Cat("Building template ", record_.target().name, "/", record_.id()));
      RETURN_IF_ERROR(record_.Save());
    }
    ASSIGN_OR_RETURN(base_, FindBase());
    RETURN_IF_ERROR(SetInitialContext());
    ASSIGN_OR_RETURN(BuildWorkspace workspace, OpenWorkspace());
    // The base may have been replaced since the build began.
    keys_ = KeysFrom(workspace.base_key());
    BuildFollower follower(caller_.daemon, record_, workspace.session().id(), stop_);
    for (; stage_ <= plan_.steps.size(); ++stage_) {
      if (stage_ > 0) RETURN_IF_ERROR(context_.Apply(plan_.steps[stage_ - 1]));
      if (std::cmp_less(stage_, progress_.stage)) continue;
      RETURN_IF_ERROR(RunStage(workspace, follower));
      progress_.stage = static_cast<int64_t>(stage_) + 1;
      progress_.announced = false;
      progress_.output_bytes = 0;
    }
    return Finalize(workspace, follower);
  }

  // As the SDKs name the present stage.
  std::string step_name() const {
    if (stage_ == 0) return "base";
    return stage_ > plan_.steps.size() ? "finalize" : Cat(stage_);
  }

 private:
  std::string prefix() const {
    if (stage_ == 0 || stage_ > plan_.steps.size()) return Cat("[", step_name(), "]");
    return Cat("[builder ", stage_, "/", plan_.steps.size(), "]");
  }

  Status Announce(const std::string& message) {
    if (std::exchange(progress_.announced, true)) return OkStatus();
    record_.Log("info", step_name(), message);
    return record_.Save();
  }

  // Calls again while another build is taking the same image name.
  template <typename Make>
  StatusOr<v1::Image> WhenNameIsFree(const Make& make) {
    while (true) {
      StatusOr<v1::Image> image = make();
      if (ReasonOf(image.status()) != v1::NAME_IN_USE || record_.time_left() <= Duration::zero() ||
          !SleepUntil(After(std::chrono::milliseconds(500)), stop_)) {
        return stop_.stop_requested() ? absl::CancelledError("the gateway is stopping") : image;
      }
    }
  }

  StatusOr<v1::Image> FindBase() {
    if (!plan_.from_template.empty()) return FindTemplate(caller_.daemon, plan_.from_template);
    bool refresh = plan_.force && progress_.work_session.empty();
    bool logged = false;
    return WhenNameIsFree([&]() -> StatusOr<v1::Image> {
      ASSIGN_OR_RETURN(const auto image, FindBaseImage(caller_.daemon, plan_.from_image));
      const bool stale = std::exchange(refresh, false) && image &&
                         image->labels().contains(kPulledLabel) &&
                         (!TemplateOwner(*image).empty() || caller_.token.role() == v1::ROLE_ADMIN);
      if (image && !stale) return *image;
      if (!std::exchange(logged, true)) {
        record_.Log("info", "base", Cat("[base] Pulling ", Printable(plan_.from_image, 300)));
        RETURN_IF_ERROR(record_.Save());
      }
      return PullBaseImage(caller_, plan_.from_image);
    });
  }

  Status SetInitialContext() {
    context_.user = "user";
    context_.inherited = {{"PATH", kGuestPath}, {"HOME", "/root"}};
    for (const std::string& entry : base_.config().environment()) {
      std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
      context_.inherited[parts.first] = std::move(parts.second);
    }
    if (plan_.from_template.empty()) return OkStatus();
    if (!base_.config().user().empty()) context_.user = base_.config().user();
    context_.directory = base_.config().directory();
    if (!base_.labels().contains(kBuildVariablesLabel)) return OkStatus();
    ASSIGN_OR_RETURN(const Json stored, ParseJson(LabelOf(base_, kBuildVariablesLabel)));
    context_.variables = JsonFields(stored).StringMap("variables");
    return OkStatus();
  }

  v1::Machine WantedMachine() const {
    v1::Machine machine = base_.machine();
    const BuildTarget& target = record_.target();
    if (target.cpus > 0) machine.set_cpus(static_cast<uint32_t>(target.cpus));
    if (target.memory_mib > 0) machine.set_memory_bytes(target.memory_mib * kMiB);
    // Rounded, so that a template built on this one seldom needs another size, and so a boot.
    machine.set_disk_bytes(std::max({machine.disk_bytes(), base_.disk_bytes(),
                                     std::bit_ceil(base_.data_bytes() + kBuildDiskBytes)}));
    return machine;
  }

  static std::string KeyOf(const Json& parts) { return Sha256Hex(Dump(parts)).substr(0, 32); }

  std::string BaseKey() const {
    return KeyOf({base_.name(), base_.create_time().seconds(), base_.create_time().nanos(),
                  Hex(WantedMachine().SerializeAsString()), plan_.from_template.empty(),
                  PrepareCommand().argv(2)});
  }

  // Each key covers its stage, and the key before it.
  std::vector<std::string> KeysFrom(std::string base_key) const {
    std::vector<std::string> keys = {std::move(base_key)};
    for (const Instruction& step : plan_.steps) {
      keys.push_back(KeyOf({keys.back(), step.type, step.args, step.files_hash}));
    }
    return keys;
  }

  StatusOr<BuildWorkspace> OpenWorkspace() {
    if (!progress_.work_session.empty()) {
      return BuildWorkspace::Open(caller_, progress_.work_session);
    }
    const size_t unforced =
        std::ranges::find(plan_.steps, true, &Instruction::force) - plan_.steps.begin();
    ASSIGN_OR_RETURN(BuildWorkspace workspace,
                     BuildWorkspace::Create(
                         caller_, {.build_id = record_.id(),
                                   .image = base_.name(),
                                   .machine = WantedMachine(),
                                   .ttl = Between(TimestampNow(), record_.session().expire_time()),
                                   .keys = KeysFrom(BaseKey()),
                                   .reusable = plan_.force ? 0 : unforced + 1}));
    progress_.work_session = workspace.session().id();
    progress_.first_stage = static_cast<int64_t>(workspace.reused_stages());
    // An ENV runs nothing, so one right after a reused stage is as good as reused.
    while (progress_.first_stage > 0 && std::cmp_less_equal(progress_.first_stage, unforced) &&
           plan_.steps[progress_.first_stage - 1].kind == Instruction::Kind::kEnv) {
      ++progress_.first_stage;
    }
    return workspace;
  }

  Status RunStage(BuildWorkspace& workspace, BuildFollower& follower) {
    const Instruction* step = stage_ > 0 ? &plan_.steps[stage_ - 1] : nullptr;
    const std::string& key = keys_[stage_];
    const bool cached = std::cmp_less(stage_, progress_.first_stage);
    const std::string base =
        plan_.from_image.empty() ? "TEMPLATE " + plan_.from_template : plan_.from_image;
    const std::string summary = step != nullptr ? step->Summary() : "FROM " + Printable(base, 300);
    RETURN_IF_ERROR(Announce(Cat(cached ? "CACHED " : "", prefix(), " ", summary, " [", key, "]")));
    if (cached) return OkStatus();

    ASSIGN_OR_RETURN(const std::optional<v1::CommandSpec> spec,
                     step != nullptr ? InstructionCommand(*step, context_) : PrepareCommand());
    if (!spec) return OkStatus();
    if (step != nullptr && step->kind == Instruction::Kind::kCopy && !workspace.HasBegun(key)) {
      RETURN_IF_ERROR(
          CopyUpload(caller_, step->files_hash, workspace.session().id(), kStagedArchive));
    }
    ASSIGN_OR_RETURN(const v1::Step begun, workspace.Begin(key, *spec));
    ASSIGN_OR_RETURN(BuildFollower::Outcome outcome, follower.Wait({begun, step_name(), prefix()}));
    if (step == nullptr || step->kind != Instruction::Kind::kRun) {
      return CheckCommandOutcome("failed at " + summary, outcome);
    }
    if (outcome.exit.cause() == v1::Exit::NOT_STARTED &&
        outcome.exit.detail().find("has no user") != std::string::npos) {
      outcome.exit.set_detail("command failed: unauthenticated: invalid username: " +
                              Quoted(spec->user()));
    }
    return CheckCommandOutcome(Cat("failed to run command '", Printable(step->args[0], 1000), "'"),
                               outcome);
  }

  Status Finalize(BuildWorkspace& workspace, BuildFollower& follower) {
    RETURN_IF_ERROR(Announce("[finalize] Finalizing template build"));
    RETURN_IF_ERROR(ConfigureTemplate(caller_.daemon, workspace, WantedMachine().disk_bytes(),
                                      record_.target().free_disk_mib));
    v1::CommitImageRequest commit;
    v1::ImageOptions& options = *commit.mutable_options();
    RETURN_IF_ERROR(StartTemplate(plan_, context_, base_.config(), workspace, follower, options));
    commit.set_ref(workspace.session().id());
    // Also with no start command: an admin's image of files alone would be open to every token.
    commit.set_with_memory(true);
    options.set_replace(true);
    options.set_user(context_.user);
    options.set_directory(context_.directory);
    auto& labels = *options.mutable_labels();
    labels[kImageNameLabel] = record_.target().name;
    labels[kImageBuildLabel] = record_.id();
    labels[kBuildVariablesLabel] = Dump({{"variables", context_.variables}});
    for (const std::string& tag : record_.target().tags) {
      labels[kImageTagLabel] = tag;
      commit.set_name(ImageNameFor(record_.target().name, tag));
      ASSIGN_OR_RETURN(const v1::Image image,
                       WhenNameIsFree([&] { return caller_.daemon.CommitImage(commit); }));
      commit.set_ref(image.snapshot());
    }
    return OkStatus();
  }

  const Caller& caller_;
  BuildRecord& record_;
  BuildProgress& progress_;
  const std::stop_token& stop_;
  BuildPlan plan_;
  v1::Image base_;
  BuildContext context_;
  std::vector<std::string> keys_;
  size_t stage_ = 0;
};

}  // namespace

Status RunBuild(const Caller& caller, BuildRecord& record, const std::stop_token& stop) {
  if (BuildProgress& progress = record.progress(); !progress.ended) {
    TemplateBuilder builder(caller, record, stop);
    const Status outcome = builder.Run();
    if (IsInterruption(outcome)) return outcome;
    progress.ended = true;
    if (outcome.ok()) {
      record.Log("info", builder.step_name(), "The template is ready");
    } else {
      progress.failure = Printable(ToStd(outcome.message()));
      progress.failed_step = builder.step_name();
      record.Log("error", progress.failed_step, "Build failed: " + progress.failure);
    }
    // If this fails otherwise, the record is gone or full, and reads as a cancelled build's.
    if (const Status saved = record.Save(); IsInterruption(saved)) return saved;
  }
  RETURN_IF_ERROR(BuildWorkspace::Remove(caller, record.id()));
  return record.Close();
}

}  // namespace snapvm::gateway
