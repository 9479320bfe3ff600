"""Prints the time from `snapctl run` to its command's start, in a large repository."""

import random
import time

from runs import User

FILES = 50_000


def test_the_time_to_start(daemon, tmp_path, capsys):
    user = User(daemon, tmp_path, timeout=1800)
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(2000)]
    size = 0
    for number in range(FILES):
        path = user.repository / f"d{number % 50}/e{number // 50 % 50}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        size += path.write_text(" ".join(chance.choices(words, k=chance.randrange(20, 900))))
    user.git("add", ".")
    user.git("-c", "gc.auto=0", "commit", "-qm", "Many files")
    user.git("gc", "-q")
    for attempt in ("first", "again", "again"):
        began = time.monotonic()
        script = "echo started; git ls-files | wc -l"
        client = daemon.popen("run", "--", "sh", "-c", script, cwd=user.repository, env=user.env)
        assert client.stdout.readline() == b"started\n"
        seconds = time.monotonic() - began
        assert int(client.communicate()[0]) == FILES + 3
        daemon.ctl("rm", *daemon.sessions())
        with capsys.disabled():
            print(f"\n{FILES} files, {size >> 20} MiB, {daemon.accel}, {attempt}: {seconds:.1f} s")
