"""The variables that a step or an employee's command begins with."""

import locale
import os
import sysconfig
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import tzdata

from shiftdesk.runner.steps import lambda_shell

# Everything else in the runner's environment, AWS_* above all, stays out.
_PASSED_ON = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LC_CTYPE"),
    *("LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
)
# DejaVu supplies the symbols that Nanum lacks. Type 42 keeps the text of a PDF searchable.
_MATPLOTLIBRC = """\
backend: Agg
font.family: NanumGothic, DejaVu Sans
axes.unicode_minus: False
pdf.fonttype: 42
"""


def variables(home: Path) -> dict[str, str]:
    """`home` is removed when the work ends, and its temporary files with it."""
    (temporary := home / "tmp").mkdir(parents=True, exist_ok=True)
    passed = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    found = {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(temporary)} | _locale() | _office() | passed
    return found | lambda_shell.variables(found["PATH"])


@cache
def _locale() -> dict[str, str]:
    """Lambda names a locale that its image lacks, and programs then take each byte for a character."""
    found = {"LANG": "C.UTF-8"}
    for name in filter(os.environ.get, ("LANG", "LC_ALL")):
        # Trying one is the only way to ask. Nothing in the runner collates by locale.
        with suppress(locale.Error):
            locale.setlocale(locale.LC_COLLATE, os.environ[name])
            found[name] = os.environ[name]
    locale.setlocale(locale.LC_COLLATE, "C")
    return found


@cache
def zone_variables(name: str) -> dict[str, str]:
    """Return the variables that make programs tell the time in that zone. They go on top of `variables`."""
    # Lambda's image may have no zone files, and the C library would then silently use UTC.
    zones = Path(tzdata.__file__).with_name("zoneinfo")
    return {"TZ": name, "TZDIR": str(zones)} if (zones / name).is_file() else {"TZ": name}


def _office() -> dict[str, str]:
    """Return the variables that give `python` the office libraries, and give those a Korean font."""
    fonts = _fonts()
    if fonts is None:
        return {}
    # Off Lambda it outlasts a leg, because matplotlib keeps its list of fonts here, which is slow to make.
    settings = Path(f"{tempfile.gettempdir()}/shiftdesk-office-{os.getuid()}-{zlib.crc32(bytes(fonts)):x}")
    if not (settings / "fonts").is_symlink():
        settings.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), (settings / "matplotlibrc").open("x") as file:
            file.write(_MATPLOTLIBRC)
        with suppress(FileExistsError):
            (settings / "fonts").symlink_to(fonts)
    found = {
        "KOREAN_FONT": f"{fonts}/NanumGothic.ttf",
        "KOREAN_BOLD_FONT": f"{fonts}/NanumGothicBold.ttf",
        "MPLCONFIGDIR": str(settings),
        "XDG_DATA_HOME": str(settings),
    }
    # Lambda puts layers on the path of its own interpreter only.
    if (layers := fonts.parents[1]) != (image := _image()):
        found["PYTHONPATH"] = _python_path(layers, image, settings / "python")
    return found


def _python_path(layers: Path, image: Path, links: Path) -> str:
    """The layers' botocore knows only Shiftdesk's services, so the image's boto3 gets its own."""
    if (layers / "boto3").exists():
        # An operator's layer has brought both.
        return str(layers)
    links.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (links / "botocore").symlink_to(image / "botocore")
    return f"{links}{os.pathsep}{layers}"


@cache
def _image() -> Path:
    """Return where the interpreter's own packages are."""
    return Path(sysconfig.get_path("purelib"))


@cache
def _fonts() -> Path | None:
    # Only the package's files are used: importing it needs distutils, which Python has dropped.
    package = PathFinder.find_spec("koreanize_matplotlib")
    return Path(package.origin).with_name("fonts") if package and package.origin else None
