#include "clients/gateway/preview/pages.h"

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/preview/browser.h"
#include "proto/errors.h"

namespace snapvm::gateway::preview {
namespace {

constexpr char kForVisitorPayload[] = "snapvm/for-visitor";

struct Explanation {
  int status;
  std::string title;
  // Programs compare those that are E2B's.
  std::string message;
  std::string advice;
};

Explanation Explain(const Visit& visit, const Status& failure) {
  if (failure.GetPayload(kForVisitorPayload)) {
    return {HttpStatusOf(failure), "Preview failed", std::string(failure.message()), ""};
  }
  constexpr char kNotFound[] = "The sandbox was not found";
  switch (ReasonOf(failure)) {
    case v1::PORT_CLOSED:
      return {502, "Closed Port Error", "The sandbox is running but port is not open",
              Cat("Start a server on port ", visit.guest.port, " of its loopback address.")};
    case v1::SESSION_NOT_FOUND:
      return {502, "Sandbox not found", kNotFound, "It may have been removed, or have timed out."};
    case v1::SESSION_PAUSED:
      return {502, "Sandbox paused", kNotFound, "It is paused. Resume it."};
    case v1::SESSION_FAILED:
      return {502, "Sandbox failed", kNotFound, "It has failed. Resume or rewind it."};
    default:
      break;
  }
  if (IsRefusal(failure)) {
    return {403, "Private preview", "This preview is private, or does not exist",
            Cat("Open a link from 'snapctl preview' that has not expired, or send a token in the ",
                "header ", kTokenHeader, ".")};
  }
  return {absl::IsResourceExhausted(failure) ? 429 : 503, "Preview unavailable",
          Cat("The sandbox cannot be reached now: ", v1::ErrorReason_Name(ReasonOf(failure))),
          "Try again. The logs of the daemon and the gateway have the cause."};
}

std::string EscapeHtml(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Paragraph(const std::string& text) { return Cat("<p>", EscapeHtml(text), "</p>\n"); }

std::string OnwardLink(const Visit& visit, const std::string& target) {
  return Cat("<p><a href=\"", EscapeHtml(visit.origin + target), "\">Continue to ",
             EscapeHtml(Printable(target, 200)), "</a></p>\n");
}

Status RespondPage(Call& call, int status, const std::string& title, const std::string& html,
                   Headers headers = {}) {
  headers.Set("Content-Type", "text/html; charset=utf-8");
  // With no `sandbox`, under which its link would count as another site's.
  headers.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'");
  return call.http().Respond(status, std::move(headers),
                             Cat("<!doctype html>\n<html lang=\"en\">\n<title>", title,
                                 "</title>\n<h1>", title, "</h1>\n", html));
}

}  // namespace

bool IsRefusal(const Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         ReasonOf(status) == v1::SESSION_NOT_FOUND;
}

Status ForVisitor(Status failure) {
  failure.SetPayload(kForVisitorPayload, absl::Cord());
  return failure;
}

Status RespondFailure(Call& call, const Visit& visit, const Status& failure) {
  const Explanation why = Explain(visit, failure);
  const RequestHead& request = call.http().request();
  if (!visit.at_own_origin || !(absl::StrContains(call.Header("Accept"), "text/html") ||
                                call.Header("User-Agent").starts_with("Mozilla/"))) {
    Json body = {{"code", why.status},
                 {"message", why.message},
                 {"sandboxId", Printable(visit.guest.session_id, 64)},
                 {"port", visit.guest.port}};
    if (!why.advice.empty()) body["advice"] = why.advice;
    return call.RespondJson(why.status, body);
  }
  std::string html = Paragraph(why.message + ".") + Paragraph(why.advice);
  if (why.status == 403 && request.method == "GET" && !IsOwnRequest(visit, request.headers) &&
      !TakeParameter(request.target, kLinkParameter)) {
    html += Paragraph("Another page has sent you here. If you have opened this preview before:");
    html += OnwardLink(visit, request.target);
  }
  return RespondPage(call, why.status, why.title, html);
}

Status RespondOnward(Call& call, const Visit& visit, const std::string& target) {
  return RespondPage(call, 200, "Opening the preview", OnwardLink(visit, target),
                     {{"Refresh", Cat("0; url=", visit.origin, target)}});
}

}  // namespace snapvm::gateway::preview
