"""Set everything up in .venv, then open the demo or run the tests: python bootstrap.py demo|test [pytest options]"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = {"demo": "qt", "test": "dev"}
QT_LIBRARIES = """libgl1 libgl1-mesa-dri libegl1 libopengl0 libglib2.0-0 libfontconfig1 libdbus-1-3 fonts-dejavu-core
libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0""".split()


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install_system_packages(packages: list[str]) -> None:
    """On Debian and Ubuntu, which lack some of what Qt needs."""
    if not shutil.which("apt-get"):
        return
    listing = subprocess.check_output(["dpkg-query", "-W", "-f", "${db:Status-Abbrev}${Package}\n"], text=True)
    present = {line[3:].removesuffix("t64") for line in listing.splitlines() if line.startswith("ii")}
    if missing := [name for name in packages if name not in present]:
        print("Installing system packages:", *missing, flush=True)
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        run(*sudo, "apt-get", "update", "-qq")
        run(*sudo, "apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing)


def install_project(extra: str) -> None:
    stamp = ENVIRONMENT / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    run(PYTHON, "-m", "pip", "install", "--editable", f".[{extra}]")
    stamp.write_text(wanted)


def main(action: str = "", *options: str) -> None:
    if action not in EXTRAS:
        sys.exit(__doc__)
    headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if headless and action == "demo":
        sys.exit("The demo needs a display. Without one, use the command line or the Python functions.")
    install_system_packages(QT_LIBRARIES + ["xvfb", "xauth"] * headless)
    install_project(EXTRAS[action])
    if action == "demo":
        run(PYTHON, "-m", "napari_lowlight", "demo")
    else:
        run(*["xvfb-run", "-a"] * headless, PYTHON, "-m", "pytest", *options)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-lowlight needs Python 3.11 or later.")
    main(*sys.argv[1:])
