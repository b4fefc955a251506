"""Finding uv, rattler and aqua.

A host that has Shiftdesk from its wheel has the first two as libraries. A deployed runner's layers have no
room for them, so it downloads a layer that is attached to no function, and unpacks what it needs of that.
"""

import zipfile
from importlib.util import find_spec
from pathlib import Path

from shiftdesk.base.cache import cached_property
from shiftdesk.protocol import calls
from shiftdesk.runner.files import transfer
from shiftdesk.runner.link import Link


class Installers:
    def __init__(self, link: Link, directory: Path) -> None:
        self._link = link
        self._directory = directory
        self.are_shipped = find_spec("rattler") is None or find_spec("uv") is None

    @cached_property
    def uv(self) -> Path:
        if self.are_shipped:
            return self.unpack("bin/uv")
        from uv import find_uv_bin

        return Path(find_uv_bin())

    @cached_property
    def rattler(self) -> Path:
        """The directory that it can be imported from."""
        if self.are_shipped:
            return self.unpack("python")
        spec = find_spec("rattler")
        assert spec and spec.origin
        return Path(spec.origin).parents[1]

    def unpack(self, path: str) -> Path:
        """Return this file or directory of the layer."""
        with zipfile.ZipFile(self._layer) as layer:
            for name in layer.namelist():
                if f"{name}/".startswith(f"{path}/"):
                    Path(layer.extract(name, self._directory)).chmod(0o700)
        return self._directory / path

    @cached_property
    def _layer(self) -> Path:
        self._directory.mkdir(exist_ok=True)
        with (path := self._directory / "layer.zip").open("wb") as file:
            transfer.download(self._link.call(calls.GetInstallers()), file)
        return path
