"""What `snapctl serve` adds to a command, and whether many clients get their own answers."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import bounds
from gateway.guest_api import GuestApi
from gateway.rig import Gateway, new_key
from host import settle
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import ON_REQUEST, TIMEOUT_SECONDS, Service, Session
from workload import expect

# A command's time varies by more than the gateway adds to it.
PAIRS_IN_A_ROUND = 25
SANDBOXES = 8


def commands(rig: Rig, scale: Scale) -> Iterator[Row]:
    with rig.service() as service:
        service.api.CommitImage(ref=rig.origin, name="base", with_memory=True)
        with Gateway(service, new_key(service, "bench", "--role", "admin")) as gateway:
            yield from _one_client(service, gateway, scale.rounds * PAIRS_IN_A_ROUND)
            yield _many_clients(gateway, scale.clients)


def _create(gateway: Gateway) -> Any:
    reply = gateway.request("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 3600})
    expect("the status of a create", reply.status, 201)
    return reply.json()


def _one_client(service: Service, gateway: Gateway, pairs: int) -> Iterator[Row]:
    sandbox = _create(gateway)
    guest = GuestApi(gateway, sandbox)

    def through_gateway(word: str) -> bytes:
        return guest.run("echo", word)[1]

    def direct(word: str) -> bytes:
        spec = {"argv": [b"echo", word.encode()], "user": "user"}
        updates = service.api.Exec(session=sandbox["sandboxID"], spec=spec)
        return b"".join(update.output.data for update in updates)

    got = Samples()
    with Session(service.api, sandbox["sandboxID"]) as session:
        session.update(ON_REQUEST)
        settle()
        for number in range(-PAIRS_IN_A_ROUND, pairs):
            for side in (direct, through_gateway)[:: 1 if number % 2 else -1]:
                watch = Stopwatch()
                printed = side(f"n{number}")
                if number >= 0:
                    got[side.__name__].append(watch.ms)
                expect("a command's output", printed, f"n{number}\n".encode())
    ours, theirs = got["through_gateway"], got["direct"]
    yield Row("A command through the gateway", "ms", ours, "through gRPC", theirs)
    added = [whole - bare for whole, bare in zip(ours, theirs, strict=True)]
    yield Row("What the gateway adds", "ms", added, target=Target("limit", 2), floor=bounds.RELAYED)


def _many_clients(gateway: Gateway, count: int) -> Row:
    sandboxes = [_create(gateway) for _ in range(SANDBOXES)]
    together = threading.Barrier(count)

    def client(number: int) -> float:
        sandbox = sandboxes[number % SANDBOXES]
        guest = GuestApi(gateway, sandbox)
        guest.connection.timeout = TIMEOUT_SECONDS
        path, content = f"/tmp/{number}", f"{number} in {sandbox['sandboxID']}".encode()
        together.wait()
        watch = Stopwatch()
        guest.write(path, content)
        ran = guest.run("sh", "-c", f"cat {path}; exit {number}")
        expect(f"client {number}'s command", ran, (number, content))
        expect(f"client {number}'s file", guest.read(path), content)
        return watch.ms

    with ThreadPoolExecutor(count) as pool:
        times = list(pool.map(client, range(count)))
    return Row(f"Each of {count} clients at once: a write, a command and a read", "ms", times)
