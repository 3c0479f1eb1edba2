"""Checks that a wheel holds what users need, and nothing that only the build needs."""

import sys
from pathlib import Path
from zipfile import ZipFile

SOURCE = Path(__file__).parents[1] / "src"


def sources(pattern):
    return {path.relative_to(SOURCE).as_posix() for path in SOURCE.glob(f"bcofast/**/{pattern}")}


def main(wheel):
    with ZipFile(wheel) as archive:
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    found = {
        name.partition(".")[0] + ".pyx" if name.endswith(".so") else name
        for name in names
        if ".dist-info/" not in name
    }
    wanted = sources("*.py") | sources("*.pyi") | sources("*.pyx")
    wanted |= {"bcofast/py.typed", "bcofast/capi.pxd", "bcofast/include/bcofast.h"}
    extra = (found - wanted) | {name for name in names if name.endswith(".pyx")}
    if extra or wanted - found:
        sys.exit(f"{wheel} lacks {sorted(wanted - found)}, and should not hold {sorted(extra)}")
    if "manylinux_2_17" not in wheel:
        sys.exit(f"{wheel} needs a newer glibc than the 2.17 in docs/installing.md")


if __name__ == "__main__":
    main(sys.argv[1])
