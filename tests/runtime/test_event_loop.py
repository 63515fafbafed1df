import asyncio

from berth_scheduler.kube.client import Client
from berth_scheduler.runtime import event_loop


def test_only_a_closed_socket_is_kept_out_of_the_log(caplog):
    def fail(text):
        raise RuntimeError(text)

    async def main():
        for text in ("unable to perform operation; the handler is closed", "a real fault"):
            asyncio.get_running_loop().call_soon(fail, text)
        await asyncio.sleep(0)
        return "result"

    assert event_loop.run(main()) == "result"
    assert [str(record.exc_info[1]) for record in caplog.records] == ["a real fault"]


def test_a_client_leaves_the_exception_handler_alone():
    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(print)
        async with Client(credentials=None):
            return loop.get_exception_handler()

    assert asyncio.run(main()) is print
