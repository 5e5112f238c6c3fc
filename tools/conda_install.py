"""Installs conda-forge packages where micromamba is missing: PREFIX [--no-deps] SPEC..."""

import asyncio
import sys

from rattler import MatchSpec, VirtualPackage, install, solve


async def main(prefix: str, arguments: list[str]) -> None:
    specs = [MatchSpec(word) for word in arguments if word != "--no-deps"]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    if "--no-deps" in arguments:
        records = [record for record in records if any(spec.matches(record) for spec in specs)]
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
