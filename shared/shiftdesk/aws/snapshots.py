"""SnapStart: Lambda starts many instances of a function from one snapshot of its first start.

So nothing that must be an instance's own may be made at import. Ids and secrets come from the kernel, which
Lambda reseeds, and connections and caches are made by requests.
"""

import random
from collections.abc import Iterable
from importlib import import_module

ALIAS = "live"
"""It names the version that has the snapshot. A function's bare name reaches none."""
RESTORED_PATH = "/restored"
"""Lambda Web Adapter posts here after a restore of the streaming front, and keeps clients from doing so."""


def preload(packages: Iterable[str]) -> None:
    """Import what requests otherwise import as they need it, so that the snapshot has it."""
    from pkgutil import iter_modules

    import_module("shiftdesk.aws.sdk")
    for package in packages:
        for module in iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)


def reseed() -> None:
    """Without this, all instances would pause for the same times before their retries, and collide again."""
    random.seed()
