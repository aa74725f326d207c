import asyncio

from gateway.background import wait_at_most


async def test_a_cancellation_is_not_lost_when_the_work_ends_at_that_moment():
    work = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(wait_at_most(work, 60))
    await asyncio.sleep(0)

    work.set_result(None)
    waiting.cancel()
    await asyncio.wait([waiting])

    assert waiting.cancelled()
