"""The parts of hack/examples-image that need Python.

files REQUIREMENTS   list the installed files of these packages and of all that they need
compile ROOTFS       give every module bytecode that does not depend on its file's time
"""

import importlib.metadata
import importlib.util
import py_compile
import struct
import sys
from pathlib import Path

TIMESTAMP, UNCHECKED_HASH = 0, 1  # The flags of a .pyc file's header, from PEP 552.
# openai-agents loads these only for MCP servers, which no example has. With what they need they are 27 MB.
UNUSED = {"mcp", "pyjwt", "python-multipart", "starlette"}


def list_files(requirements: Path) -> None:
    from packaging.requirements import Requirement  # Only the virtual environment has it.

    lines = (line.partition("#")[0].strip() for line in requirements.read_text().splitlines())
    wanted = [Requirement(line) for line in lines if line]
    seen: set[tuple[str, str]] = set()
    files: set[str] = set()
    while wanted:
        requirement = wanted.pop()
        if requirement.name in UNUSED:
            continue
        package = importlib.metadata.distribution(requirement.name)
        files.update(
            str(file)
            for file in package.files or ()
            if file.parts[0] != ".." and Path(file.locate()).exists()
        )
        for extra in {"", *requirement.extras}:
            if (package.name, extra) not in seen:
                seen.add((package.name, extra))
                needs = map(Requirement, package.requires or ())
                wanted += [
                    need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})
                ]
    print(*sorted(files), sep="\n")


def compile_modules(rootfs: Path) -> None:
    """An image's files all have the time 0, which would make each start compile everything again.

    Relabelling the bytecode that is still current takes a tenth of the time of compiling it.
    """
    for source in rootfs.rglob("*.py"):
        cache, stat = Path(importlib.util.cache_from_source(str(source))), source.stat()
        current = importlib.util.MAGIC_NUMBER + struct.pack(
            "<III", TIMESTAMP, int(stat.st_mtime), stat.st_size
        )
        if cache.exists() and (code := cache.read_bytes()).startswith(current):
            header = importlib.util.MAGIC_NUMBER + struct.pack("<IQ", UNCHECKED_HASH, 0)
            cache.write_bytes(header + code[len(header) :])
        else:
            py_compile.compile(
                str(source),
                dfile=f"/{source.relative_to(rootfs)}",
                doraise=True,
                invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
            )


if __name__ == "__main__":
    {"files": list_files, "compile": compile_modules}[sys.argv[1]](Path(sys.argv[2]))
