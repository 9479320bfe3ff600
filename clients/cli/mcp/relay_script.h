// The guest's half of a relay: a POSIX shell script, run from a directory of its own.
//
//   sh relay start SERVER...   starts the server, and relays
//   sh relay stop              ends the server, and removes the directory
//   sh relay WORD...           relays; the words are there for the record and for approvers
//
// The server is left in the background, on named pipes. Were it a command, it would hold the
// guest's network down to what a command without a tool gets, and keep the session from pausing. To
// relay is to join those pipes to the script's own until its input ends. It exits with 0 if the
// server lives.
#pragma once

namespace snapvm::cli::mcp {

// What the script sends when the server exits. The server's children may keep the pipe from ending.
inline constexpr char kExitedNotification[] = "snapvm/exited";

inline constexpr char kRelayScript[] = R"sh(
here=${0%/*}

if [ "$1" = stop ]; then
  if [ ! -e "$here/status" ] && read -r group <"$here/group"; then
    kill -TERM "-$group"
    for _ in 1 2 3 4 5 6 7 8 9 10; do [ -e "$here/status" ] || sleep 0.1; done
    kill -KILL "-$group"
  fi 2>/dev/null
  exec rm -rf "$here"
fi

if [ "$1" = start ]; then
  rm -f "$here/in" "$here/out" "$here/err" "$here/status"
  mkfifo -m 600 "$here/in" "$here/out" "$here/err" && echo $$ >"$here/group" || exit
fi

# Opened both ways, a pipe waits for no peer. The server keeps them so, and never sees one end.
exec 7<>"$here/in" 8<>"$here/out" 9<>"$here/err"
if [ "$1" = start ]; then
  shift
  (
    trap : TERM
    (exec "$@")
    echo $? >"$here/status"
    printf '\n%s\n' '{"jsonrpc":"2.0","method":"snapvm/exited"}'
    # What it has left goes too, once a relay in the same group has had time to report.
    sleep 2
    kill -KILL 0
  ) <&7 >&8 2>&9 7<&- 8<&- 9<&- &
fi
exec 3<&0 4>"$here/in" 5<"$here/out" 6<"$here/err" 7<&- 8<&- 9<&-

cat <&6 >&2 &
errors=$!
ended=yes
if [ ! -e "$here/status" ]; then
  cat <&5 &
  output=$!
  { cat <&3 >&4 && kill $output; } 2>/dev/null &
  wait $output 2>/dev/null || [ -e "$here/status" ] || ended=
fi
# Time for its last words.
[ -z "$ended" ] || sleep 0.5
kill $errors 2>/dev/null
[ -n "$ended" ] || exit 0
echo "the server has exited with status $(cat "$here/status" 2>/dev/null || echo unknown)" >&2
exit 1
)sh";

}  // namespace snapvm::cli::mcp
