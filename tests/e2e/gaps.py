"""Ways to leave a gap in the evidence."""

from harness import Daemon, Result, wait_until

# The error stops the file system, and /new stays in the guest's cache.
STOP_FILE_SYSTEM = """mount -o remount,errors=remount-ro /; echo x > /new
echo 1 > /sys/fs/ext4/vda/trigger_fs_error"""


def crash(daemon: Daemon, session: str, script: str) -> Result:
    """Runs a script, as a step that the end of its guest then interrupts."""
    return daemon.sh(session, f"{script}; sync; echo c > /proc/sysrq-trigger; sleep 99", status=125)


def catch_up(daemon: Daemon, session: str) -> None:
    """Turns snapshots of every step back on, and waits for the one of the steps that had none."""

    def head() -> str:
        return str(daemon.ctl_json("show", session)["headSnapshot"])

    before = head()
    daemon.ctl("set", session, "--snapshots", "every-step")
    wait_until(lambda: head() != before, "a snapshot")
