"""What a turn's snapshot adds to an agent's request, beside one that is only inspected."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from authority import Authority
from host import settle
from outside import NEAR, serving
from results import Row, Samples
from rig import Rig
from scale import Scale
from scripted_model import Request, ScriptedModel
from sessions import EVERY_STEP
from workload import expect

NAME = "model.test"
BASELINE = "inspected"
CONVERSATION_KIB = 200
WORK = {
    "a small step": "echo $$ >/var/tmp/turn",
    "32 fresh MiB": "echo 4096 32 >/var/tmp/ask; cat /var/tmp/answer >/dev/null",
}
DELAYS = {"at once": 0, "in 1 s": 1}


class SlowModel(ScriptedModel):
    delay_seconds = 0

    def respond(self, request: Request) -> tuple[int, str, str]:
        time.sleep(self.delay_seconds)
        return super().respond(request)


def requests(rig: Rig, scale: Scale) -> Iterator[Row]:
    times = Samples()
    with rig.scratch_directory() as directory, serving() as start:
        authority = Authority(Path(directory))
        model = start(SlowModel(authority.issue(NAME)))
        ports = [{"first": model.port}]
        policy = {
            "network": [
                {"action": "ACTION_ALLOW", "host": host, "ports": ports} for host in (NAME, NEAR)
            ],
            "turns": [{"host": NAME, "ports": ports, "methods": ["POST"], "path": "/turn/*"}],
        }
        with rig.service(f"--host={NAME}={NEAR}", f"--trust-ca={authority.path}") as service:
            guest = rig.session(service, policy=policy, settings=EVERY_STEP)
            head, tail = json.dumps(
                {"model": "m", "messages": [{"role": "user", "content": "TEXT"}]}
            ).split("TEXT")
            text = f"head -c {CONVERSATION_KIB * 768} /dev/urandom | base64 -w0"
            guest.sh(f"(printf '{head}'; {text}; printf '{tail}') >/var/tmp/body")
            curl = (
                "curl -fsS --cacert $NODE_EXTRA_CA_CERTS -H Expect: -d @/var/tmp/body -o /dev/null"
                f" -w '%{{time_pretransfer}} %{{time_total}}' https://{NAME}:{model.port}"
            )
            for number in range(scale.rounds + 1):
                for work, script in WORK.items():
                    for when, model.delay_seconds in DELAYS.items():
                        for side in ("turn", BASELINE):
                            settle()
                            began, ended = guest.sh(f"{script}; {curl}/{side}/messages").split()
                            if number > 0:
                                times[f"{side} {work} {when}"].append(
                                    1000 * (float(ended) - float(began))
                                )
            steps = service.api.ListSteps(session=guest.name, page_size=1000).steps
            turns = [step.cost.snapshots for step in steps if step.HasField("turn")]
            expect("the first turn's snapshots", turns[:1], [1])
    for work in WORK:
        for when in DELAYS:
            ours, theirs = (times[f"{side} {work} {when}"] for side in ("turn", BASELINE))
            yield Row(f"A turn after {work}, answered {when}", "ms", ours, BASELINE, theirs)
