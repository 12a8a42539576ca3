import asyncio

from flowstone.streams.turns import Rounds, Turns


def test_an_urgent_job_goes_before_those_that_wait():
    async def run():
        turns, order = Turns(1), []

        async def job(name, priority):
            async with turns.turn(priority):
                await asyncio.sleep(0)
                order.append(name)

        await asyncio.gather(job("first", 0), job("second", 0), job("third", 0), job("urgent", 5))
        return order

    assert asyncio.run(run()) == ["first", "urgent", "second", "third"]


def test_callers_share_a_round_but_never_one_that_began_before_them():
    async def run():
        seen, state = [], [0]

        async def work():
            value = state[0]
            await asyncio.sleep(0)
            seen.append(value)

        async def caller(value):
            state[0] = value
            await rounds.next()
            assert seen[-1] >= value

        rounds = Rounds(work)
        await asyncio.gather(*map(caller, range(1, 50)))
        return seen

    assert asyncio.run(run()) == [1, 49]
