"""The Python SDK under asyncio: cancelling calls, and closing a client."""

import asyncio
import os

import pytest

import snapvm
from harness import MEMORY, wait_until
from snapvm import AsyncClient, AsyncSession
from snapvm._async import commands

pytest_plugins = ["python_fixtures"]


@pytest.fixture
def twin(vm, daemon):
    """The same session. It was found in one event loop, and is used in another."""
    return asyncio.run(AsyncSession.connect(vm.name, client=AsyncClient(home=daemon.home)))


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_cancelled_run_kills_its_command_or_withdraws_its_request(vm, twin, monkeypatch):
    async def main():
        started = asyncio.Event()
        run = twin.commands.run("echo; sleep 600", on_stdout=lambda _: started.set())
        task = asyncio.create_task(run)
        await started.wait()
        await cancel(task)

        # This one is cancelled once it is sent, before the client knows its id.
        monkeypatch.setattr(commands, "_START_GRACE_SECONDS", 60)
        task = asyncio.create_task(twin.commands.run("sleep 600"))
        await asyncio.sleep(0)
        await cancel(task)

        monkeypatch.setattr(commands, "_START_GRACE_SECONDS", 0.05)
        await twin.policy.ask(commands=["reboot"])
        task = asyncio.create_task(twin.commands.run(["reboot"]))
        await anext(twin.client.approvals.watch())
        await cancel(task)

    asyncio.run(asyncio.wait_for(main(), 120))
    wait_until(lambda: not vm.client.approvals.list(), "the request to be withdrawn")
    wait_until(
        lambda: [step.exit_status for step in vm.steps() if step.kind == "EXEC"] == [137, 137],
        "both commands to be killed",
    )


def test_a_cancelled_create_or_fork_leaves_no_session(twin, daemon):
    async def removed():
        return len([each async for each in AsyncSession.list(removed=True, client=twin.client)])

    async def main():
        before = await removed()
        for call in (
            AsyncSession.create("busybox", memory=MEMORY, client=twin.client),
            twin.fork(),
        ):
            task = asyncio.create_task(call)
            await asyncio.sleep(0)
            await cancel(task)
        assert await removed() == before + 2

    asyncio.run(asyncio.wait_for(main(), 120))
    assert daemon.sessions() == [twin.name]


def test_a_write_from_a_stalled_pipe_can_be_cancelled(vm, twin):
    async def main():
        read_end, write_end = os.pipe()
        with open(read_end, "rb", buffering=0) as pipe, open(write_end, "wb"):
            task = asyncio.create_task(twin.files.write("/never", pipe))
            while (await twin.refresh()).last_step == 0:
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task], timeout=10)
            assert task.cancelled()

    asyncio.run(asyncio.wait_for(main(), 120))
    wait_until(lambda: vm.step(1).state != "RUNNING", "the step to end")
    assert not vm.files.exists("/never")


def test_closing_a_client_ends_its_calls_and_not_their_commands(vm, twin):
    async def main():
        started = asyncio.Event()
        async with twin.client:
            run = twin.commands.run("echo; sleep 600", on_stdout=lambda _: started.set())
            task = asyncio.create_task(run)
            await started.wait()
        for call in (task, twin.refresh()):
            with pytest.raises(snapvm.SnapvmError, match="has been closed"):
                await call

    asyncio.run(asyncio.wait_for(main(), 120))
    assert [command.state for command in vm.commands.list()] == ["RUNNING"]
