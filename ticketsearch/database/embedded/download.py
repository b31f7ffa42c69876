"""Installs conda-forge packages: `python download.py PREFIX CURRENT_PREFIX SPEC…`.

Nothing is installed if CURRENT_PREFIX already has the newest packages.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler


async def install_packages(prefix: Path, current_prefix: Path, specs: list[str]) -> None:
    with TemporaryDirectory(dir=prefix.parent) as cache_directory:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(cache_directory, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        installed = {path.stem for path in current_prefix.glob("conda-meta/*.json")}
        if installed != {f"{record.name.normalized}-{record.version}-{record.build}" for record in records}:
            await rattler.install(
                records, prefix, cache_dir=Path(cache_directory, "packages"), show_progress=False
            )


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
