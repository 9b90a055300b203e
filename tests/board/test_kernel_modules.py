"""The host must lay out a .ko file as a real kernel's loader does."""

import re
import sys

from emulator import Board, kernel_package, missing_tool
from harness import ROOT, skip

sys.path.append(str(ROOT / "tests/command"))
from binaries import capture_of, functions, names_in  # noqa: E402


def test_every_function_of_a_routers_module_is_named_from_its_file():
    if missing_tool("mipsel"):
        skip(f"needs {missing_tool('mipsel')}; run 'make deps'")
    with Board("mipsel", modules=["fuse"]) as board:
        listing = board.run("uname -r; cat /proc/modules; grep -F '[fuse]' /proc/kallsyms").stdout
    base = int(re.search(r"^fuse .* 0x(\w+)", listing, re.M)[1], 16)
    tree = kernel_package("mipsel")
    in_file, wanted = dict(functions(next(tree.rglob("fuse.ko")))), {}
    for address, name in re.findall(r"^(\w+) [tT] (\S+)", listing, re.M):
        if name in in_file:
            wanted.setdefault(int(address, 16) - base, set()).add(name)
    capture_of({2: 3, 3: "[fuse]", 10: base}, wanted, release=listing.split()[0])
    got = names_in("--symbol-dir", tree)
    assert len(wanted) > 200 and all(got[address] in wanted[address] for address in wanted), got
