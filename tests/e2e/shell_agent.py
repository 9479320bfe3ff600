"""A coding agent in a few lines of shell, for a ScriptedModel. It needs curl.

Its conversation is in its memory and nowhere else. As real agents do, it sends all of that with
each request, and tries again when a request fails.
"""

from harness import Daemon
from outside import NEAR
from scripted_model import ScriptedModel

HOST = "model.test"

# $1 is the model's URL, and $2 the prompt. A command in the script may have no '"' or '\'.
AGENT = r"""
messages='{"role": "user", "content": "'$2'"}'
while :; do
  body='{"model": "m", "tools": [{"name": "Bash"}], "messages": ['$messages']}'
  until answer=$(printf %s "$body" | curl -sf -H "x-api-key: $KEY" --data-binary @- "$1"); do
    sleep 0.2
  done
  content=${answer#*'"content": '}; content=${content%%'}], '*}'}]'
  case $content in *'"command": "'*) ;; *) echo finished; exit 7;; esac
  command=${content#*'"command": "'}; command=${command%%'"'*}
  id=${content#*'"id": "'}; id=${id%%'"'*}
  echo "ran: $command"
  result=$(sh -c "$command" 2>&1 | tr -d '"\\\n')
  messages=$messages', {"role": "assistant", "content": '$content'}, {"role": "user", "content": ['
  messages=$messages'{"type": "tool_result", "tool_use_id": "'$id'", "content": "'$result'"}]}'
done
"""


def url(model: ScriptedModel) -> str:
    return f"https://{HOST}:{model.port}/v1/messages"


def agent_argv(model: ScriptedModel, prompt: str = "Do the work.") -> list[str]:
    return ["sh", "-c", AGENT, "agent", url(model), prompt]


def agent_policy(daemon: Daemon, model: ScriptedModel) -> list[str]:
    """Sets the secret KEY to a dummy, and returns flags for `create` or `run`."""
    place = f"{HOST}:{model.port}"
    daemon.ctl("secret", "set", "KEY", "--host", place, input=b"a-dummy-key-for-the-model\n")
    request = f"POST {place}/v1/messages"
    flags = ["--allow", request, "--allow", f"{NEAR}:{model.port}"]
    return [*flags, "--turn", request, "--exclusive-secret", "KEY"]
