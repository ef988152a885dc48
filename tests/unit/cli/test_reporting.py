import asyncio
import gc
import signal

import pytest

from dflash_operator.cli.reporting import as_a_job


def test_sigterm_in_the_middle_of_a_task_logs_no_traceback(caplog):
    async def request():
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(60)

    async def command():
        await asyncio.wait([asyncio.create_task(request())])

    with pytest.raises(SystemExit, match="143"), as_a_job():
        asyncio.run(command())
    # asyncio complains of a failed task only when it is collected.
    gc.collect()

    assert "Traceback" not in caplog.text
