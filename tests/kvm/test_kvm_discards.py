"""Under KVM the agent's wait for discards races with the kernel's thread on another processor."""


def test_the_step_that_deletes_files_drops_all_their_blocks(start_daemon):
    daemon = start_daemon()
    session = daemon.create("--cpus", "2")
    assert daemon.ctl_json("show", session)["platform"]["deviceLayout"] == 4
    daemon.sh(session, "for i in $(seq 200); do echo $i > /$i.gone; echo $i > /$i.kept; done")
    daemon.sh(session, "rm /*.gone")
    assert int(daemon.ctl_json("show", f"{session}@2")["cost"]["total"]["changedDiskPages"]) >= 200
    daemon.sh(session, "true")
    assert int(daemon.ctl_json("show", f"{session}@3")["cost"]["total"]["changedDiskPages"]) == 0
