"""The Python SDK under asyncio. fake/test_python_asyncio.py cancels its calls."""

import asyncio
import io

import pytest

from snapvm import AsyncClient, AsyncSession

pytest_plugins = ["python_fixtures"]


@pytest.fixture
def twin(vm, daemon):
    """The same session. It was found in one event loop, and is used in another."""
    return asyncio.run(AsyncSession.connect(vm.name, client=AsyncClient(home=daemon.home)))


def test_calls_overlap_and_take_coroutines_and_async_iterables(twin, tmp_path):
    async def pieces():
        yield b"g"
        await asyncio.sleep(0)
        yield b"o"

    async def main():
        heard = asyncio.Queue()
        script = "echo waiting; until [ -e /go ]; do sleep 0.05; done; cat /go -"
        run = asyncio.create_task(twin.commands.run(script, stdin="!", on_stdout=heard.put))
        assert await heard.get() == "waiting\n"
        await twin.files.write("/go", pieces())
        assert (await run).stdout == "waiting\ngo!"

        heard = asyncio.Queue()
        cat = await twin.commands.run(["cat"], background=True, stdin=True, on_stdout=heard.put)
        await cat.send_stdin("hello")
        assert await heard.get() == "hello"
        with pytest.raises(TimeoutError):
            await cat.wait(0.01)
        await cat.close_stdin()
        assert (await cat.wait()).stdout == "hello"

        await twin.files.write("/d/file", io.StringIO("text"))
        await twin.files.download("/d", tmp_path / "d")
        await twin.files.upload(tmp_path / "d", "/e")
        async with twin.inspect() as copy:
            assert [piece async for piece in copy.files.stream("/e/file")] == [b"text"]
        with pytest.raises(FileNotFoundError):
            await twin.files.read("/missing")

    asyncio.run(asyncio.wait_for(main(), 120))
