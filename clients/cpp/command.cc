#include "snapvm/command.h"

#include <variant>

#include "clients/cpp/transport.h"

namespace snapvm {

class CommandHandle::Impl {
 public:
  using Request = std::variant<v1::ExecRequest, v1::AttachRequest>;

  static StatusOr<CommandHandle> Start(const std::shared_ptr<sdk::Transport>& transport,
                                       Request request) {
    auto impl = std::make_unique<Impl>(transport, std::move(request));
    RETURN_IF_ERROR(transport->Retry({}, [&]() -> Status {
      ASSIGN_OR_RETURN(impl->started_, impl->Open());
      return OkStatus();
    }));
    // "pid:N" may come to mean another command.
    if (auto* attach = std::get_if<v1::AttachRequest>(&impl->request_)) {
      attach->set_command_id(impl->started_.command().id());
    }
    // Only a command's own starter knows how much input came before its own.
    if (impl->is_exec_ && !impl->started_.command().terminal()) impl->input_offset_ = 0;
    return CommandHandle(std::move(impl));
  }

  Impl(std::shared_ptr<sdk::Transport> transport, Request request)
      : transport_(std::move(transport)),
        is_exec_(std::holds_alternative<v1::ExecRequest>(request)),
        session_(std::visit([](const auto& asked) { return asked.session(); }, request)),
        request_(std::move(request)) {}

  const v1::CommandUpdate::Report& started() const { return started_; }

  StatusOr<std::optional<v1::CommandUpdate>> Next() {
    while (!ended_) {
      v1::CommandUpdate update;
      RETURN_IF_ERROR(transport_->Retry(AsContinuation({}), [&] { return Receive(update); }));
      if (update.has_output()) {
        SkipTo(update.output().offset() + update.output().data().size());
      } else if (update.has_gap()) {
        SkipTo(update.gap().offset() + update.gap().size_bytes());
      } else if (update.has_ended()) {
        ended_ = true;
      } else {
        continue;
      }
      return update;
    }
    return std::nullopt;
  }

  Status WriteInput(std::string_view data, bool close) {
    auto request = NewRequest<v1::WriteInputRequest>();
    request.set_data(data.data(), data.size());
    request.set_close(close);
    if (input_offset_) request.set_offset(*input_offset_);
    // No deadline: the command may take as long as it likes to read.
    const sdk::CallOptions options = AsContinuation({.retry = input_offset_.has_value()});
    RETURN_IF_ERROR(
        transport_->Unary<v1::WriteInputResponse>("CommandService/WriteInput", request, options)
            .status());
    if (input_offset_) *input_offset_ += data.size();
    return OkStatus();
  }

  Status ResizeTerminal(const v1::TerminalSize& size) {
    auto request = NewRequest<v1::ResizeTerminalRequest>();
    *request.mutable_size() = size;
    return transport_
        ->Unary<v1::ResizeTerminalResponse>("CommandService/ResizeTerminal", request,
                                            AsContinuation(transport_->Work()))
        .status();
  }

  Status Signal(int signal) {
    auto request = NewRequest<v1::SignalCommandRequest>();
    request.set_signal(signal);
    return transport_
        ->Unary<v1::SignalCommandResponse>("CommandService/SignalCommand",
                                           sdk::WithRequestId(request),
                                           AsContinuation(transport_->Work()))
        .status();
  }

  void Cancel() { canceller_.Cancel(); }

 private:
  // Begins the stream, or begins it again where it broke off.
  StatusOr<v1::CommandUpdate::Report> Open() {
    const auto& request =
        std::visit([](const auto& asked) -> const sdk::Message& { return asked; }, request_);
    ASSIGN_OR_RETURN(std::shared_ptr<sdk::Call> call,
                     transport_->Open(is_exec_ ? "CommandService/Exec" : "CommandService/Attach",
                                      request, /*last=*/true, &canceller_));
    v1::CommandUpdate update;
    ASSIGN_OR_RETURN(const bool more, call->Read(update, transport_->WorkDeadline()));
    if (!more || !update.has_started())
      return sdk::ProtocolError("a command did not say 'started'");
    call_ = std::move(call);
    return std::move(*update.mutable_started());
  }

  // Leaves `update` empty at the stream's end.
  Status Receive(v1::CommandUpdate& update) {
    if (!call_) RETURN_IF_ERROR(Open().status());
    const StatusOr<bool> more = call_->Read(update, kNoDeadline);
    if (ReasonOf(more.status()) == v1::DAEMON_UNAVAILABLE) call_.reset();
    if (!more.ok() || *more) return more.status();
    // Silence must not pass for success.
    if (WaitsForEnd()) return sdk::ProtocolError("a command did not say 'ended'");
    ended_ = true;
    return OkStatus();
  }

  bool WaitsForEnd() const {
    return is_exec_ ? !std::get<v1::ExecRequest>(request_).detach()
                    : !std::get<v1::AttachRequest>(request_).no_wait();
  }

  void SkipTo(uint64_t offset) {
    std::visit([offset](auto& asked) { asked.set_output_offset(offset); }, request_);
  }

  sdk::CallOptions AsContinuation(sdk::CallOptions options) {
    options.is_continuation = true;
    options.canceller = &canceller_;
    return options;
  }

  template <typename Addressee>
  Addressee NewRequest() const {
    Addressee request;
    request.set_session(session_);
    request.set_command_id(started_.command().id());
    return request;
  }

  const std::shared_ptr<sdk::Transport> transport_;
  const bool is_exec_;
  const std::string session_;
  v1::CommandUpdate::Report started_;
  sdk::Canceller canceller_;

  // The reading thread's.
  Request request_;
  std::shared_ptr<sdk::Call> call_;
  bool ended_ = false;

  // The writing thread's.
  std::optional<uint64_t> input_offset_;
};

StatusOr<CommandHandle> Client::Exec(v1::ExecRequest request) const {
  return CommandHandle::Impl::Start(transport_, std::move(sdk::WithRequestId(request)));
}

StatusOr<CommandHandle> Client::Attach(v1::AttachRequest request) const {
  return CommandHandle::Impl::Start(transport_, std::move(request));
}

CommandHandle::CommandHandle(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
CommandHandle::CommandHandle(CommandHandle&&) noexcept = default;
CommandHandle& CommandHandle::operator=(CommandHandle&&) noexcept = default;
CommandHandle::~CommandHandle() = default;

const v1::CommandUpdate::Report& CommandHandle::started() const { return impl_->started(); }

StatusOr<std::optional<v1::CommandUpdate>> CommandHandle::Next() { return impl_->Next(); }

StatusOr<CommandResult> CommandHandle::Wait(size_t max_output_bytes) {
  CommandResult result{.command = started().command(), .step = started().step()};
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, Next());
    if (!update) return result;
    if (update->has_ended()) {
      result.command = update->ended().command();
      result.step = update->ended().step();
    } else if (update->has_gap()) {
      result.omitted_bytes += update->gap().size_bytes();
    } else {
      const v1::Output& output = update->output();
      const size_t kept = std::min(output.data().size(), max_output_bytes);
      (output.stream() == v1::Output::STDERR ? result.standard_error : result.standard_output)
          .append(output.data(), 0, kept);
      max_output_bytes -= kept;
      result.omitted_bytes += output.data().size() - kept;
    }
  }
}

Status CommandHandle::WriteInput(std::string_view data) {
  return sdk::InPieces(
      data, [this](std::string_view piece) { return impl_->WriteInput(piece, /*close=*/false); });
}

Status CommandHandle::CloseInput() { return impl_->WriteInput("", /*close=*/true); }

Status CommandHandle::ResizeTerminal(const v1::TerminalSize& size) {
  return impl_->ResizeTerminal(size);
}

Status CommandHandle::Signal(int signal) { return impl_->Signal(signal); }

void CommandHandle::Cancel() { impl_->Cancel(); }

}  // namespace snapvm
