"""What tests/e2e/test_footprint.py checks of an emulated VM holds under KVM too."""

import test_footprint


def test_a_vm_is_small_and_its_forks_get_their_names(start_daemon):
    daemon = start_daemon("--spares", 0)
    session = daemon.create()
    test_footprint.test_a_vm_holds_few_zeros_and_no_library_that_has_a_stub(daemon, session)
    fork = daemon.ctl("fork", session).text
    names = daemon.sh(fork, test_footprint.NAMES).text.splitlines()
    assert names[:2] == [fork, daemon.ctl_json("show", fork)["id"]]
