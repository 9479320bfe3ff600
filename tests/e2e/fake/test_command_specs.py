"""Listing commands with what each was asked to run."""

from api import Api


def test_specs_come_in_pages_that_fit_and_without_the_sessions_variables(daemon, session):
    daemon.ctl("set", session, "--env", "OF_SESSION=1")
    large = [b"V%d=" % number + b"x" * 100_000 for number in range(19)]
    with Api(daemon) as api:
        for number in range(3):
            spec = {"argv": [b"sleep", b"60%d" % number], "environment": large}
            list(api.Exec(session=session, spec=spec, detach=True))
        plain = api.ListCommands(session=session)
        assert len(plain.commands) == 3 and not plain.specs
        daemon.ctl("pause", session)
        pages = [api.ListCommands(session=session, with_specs=True)]
        while token := pages[-1].next_page_token:
            pages.append(api.ListCommands(session=session, with_specs=True, page_token=token))
    listed = [pair for page in pages for pair in zip(page.commands, page.specs, strict=True)]
    assert len(pages) == 3
    assert [command.id for command, _ in listed] == [command.id for command in plain.commands]
    for command, spec in listed:
        assert b" ".join(spec.argv).decode() == command.summary
        assert spec.environment == large and not spec.session_environment
