"""The programs on which the rules are compared, and the tool that gives psample's."""

import re
import subprocess
from pathlib import Path

from listing import output

ROOT = Path(__file__).resolve().parents[2]
TRIPLES = {"armhf": "arm-linux-gnueabihf", "armel": "arm-linux-gnueabi",
           "mipsel": "mipsel-linux-gnu", "arm64": "aarch64-linux-gnu"}
SETS = {
    "Thumb-2": ("arm-linux-gnueabihf", "-mthumb"),
    "ARM": ("arm-linux-gnueabihf", "-marm"),
    "Thumb-1": ("arm-linux-gnueabi", "-mthumb"),
    "ARM, APCS": ("arm-linux-gnueabi", "-march=armv4t", "-mapcs-frame", "-fno-omit-frame-pointer"),
    "MIPS32": ("mipsel-linux-gnu",),
    "MIPS32, big-endian": ("mips-linux-gnu",),
    "MIPS16e": ("mipsel-linux-gnu", "-mips16"),
    "MIPS16e, big-endian": ("mips-linux-gnu", "-mips16"),
    "AArch64": ("aarch64-linux-gnu",),
}


def debian(architecture, package):
    return Path(output(ROOT / "boards/debian", f"bookworm/{architecture}", package).strip())


def build_rules(folder):
    sources = [source for part in ("base/*.c", "code/elf.c", "code/tables.c", "code/text.c",
                                   "unwind/*.c", "arch/**/*.c")
               for source in (ROOT / "src/lib").glob(part)]
    subprocess.run(["cc", "-O1", "-D_GNU_SOURCE", "-DPSAMPLE_ALL_ARCHITECTURES", f"-I{ROOT}/src",
                    "-o", f"{folder}/rules", ROOT / "tests/oracle/rules.c", *sources], check=True)
    return f"{folder}/rules"


def stock(architecture, package, pattern, debug_package, folder):
    """One of Debian's files, joined with its debug file. Returns its path and its triple."""
    path = next(debian(architecture, package).glob(pattern))
    build_id = re.search(r"Build ID: (..)(\w+)", output("readelf", "-n", path))
    debug = "usr/lib/debug/.build-id/{}/{}.debug".format(*build_id.groups())
    joined = f"{folder}/{path.name}-{architecture}"
    output("eu-unstrip", "-o", joined, path, debian(architecture, debug_package) / debug)
    return joined, TRIPLES[architecture]


def libc(architecture, folder):
    return stock(architecture, "libc6", "lib/*/libc.so.6", "libc6-dbg", folder)


def compiled(instructions, compiler, level, folder, pattern="l[dsv]*.c"):
    """A library of some of Lua and workloads/frames.c. Returns its path and its triple."""
    triple, *flags = SETS[instructions]
    command = ["clang", f"--target={triple}"] if compiler == "clang" else [f"{triple}-gcc"]
    sources = sorted((debian("source", "lua5.4") / "src").glob(pattern))
    # Without hidden symbols, any of Lua's files links alone.
    output(*command, *flags, level, "-g", "-w", "-fPIC", "-shared", "-Dvisibility(x)=",
           "-o", f"{folder}/compiled.so", ROOT / "tests/workloads/frames.c", *sources)
    return f"{folder}/compiled.so", triple
