"""Install environment.yml into a folder, with no conda on the machine. `make` runs this."""

import asyncio
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def make_environment(specification: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(specification.read_text(encoding="utf-8"))
    records = await solve(wanted["channels"], wanted["dependencies"], virtual_packages=VirtualPackage.detect())
    print(f"Installing {len(records)} packages into {prefix} (about 3 GB)", flush=True)
    await install(records, prefix.resolve(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(make_environment(Path(sys.argv[1]), Path(sys.argv[2])))
