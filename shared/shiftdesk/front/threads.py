"""Blocking AWS calls, made off the event loop."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# asyncio's own pool is sized by cores, and these threads only wait.
_pool = ThreadPoolExecutor(max_workers=32, thread_name_prefix="front")


async def run(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    context = contextvars.copy_context()
    return await asyncio.get_running_loop().run_in_executor(
        _pool, lambda: context.run(function, *args, **kwargs)
    )
