import asyncio

from dflash_operator.controller.work_queue import WorkQueue


def test_a_key_is_never_worked_on_twice_at_once_and_holds_up_no_other():
    async def scenario():
        queue, log, release, done = WorkQueue(), [], asyncio.Event(), asyncio.Event()

        async def handle(key):
            log.append(key)
            if log == ["slow"]:
                for each in ("slow", "slow", "other"):
                    queue.add(each)
                await release.wait()
                log.append("slow ends")
            elif key == "other":
                release.set()
            elif log.count("slow") == 2:
                return 0
            else:
                done.set()
            return None

        workers = [asyncio.create_task(queue.work(handle)) for _ in range(3)]
        queue.add("slow")
        await asyncio.wait_for(done.wait(), 30)
        for worker in workers:
            worker.cancel()
        return log

    assert asyncio.run(scenario()) == ["slow", "other", "slow ends", "slow", "slow"]
