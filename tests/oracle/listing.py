"""A program's functions, as binutils sees them: instructions and the compiler's rules."""

import bisect
import re
import subprocess
from collections import namedtuple

# .short is whether it is Thumb or MIPS16e.
Instruction = namedtuple("Instruction", "address size short name operands")
# .saved maps a DWARF register number, or "ra", to readelf's words: "c-8", "r3" or "u".
Row = namedtuple("Row", "address base offset saved")
Function = namedtuple("Function", "name start instructions rows")

LINE = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+?) *\t([a-z]\S*)\s*([^@/]*)")
LITERAL = re.compile(r" *([0-9a-f]+):.*\t\.word\t(\w+)")
LABEL = re.compile(r"([0-9a-f]+) <(.*)>:")


def output(*command):
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def number(register):
    return register if register == "ra" else 31 if register == "sp" else int(register[1:])


def tables(path):
    """{(start, end): rows} from .debug_frame and .eh_frame."""
    found, commons, rows, columns = {}, {}, [], []
    for line in output("readelf", "--debug-dump=frames-interp,no-follow-links", path).splitlines():
        words = re.sub(r" \(\w+\)", "", line).split()
        if words[3:4] == ["CIE"]:
            rows = commons[int(words[0], 16)] = []
        elif words[3:4] == ["FDE"]:
            start, end = (int(word, 16) & ~1 for word in words[5][3:].split(".."))
            rows = [row._replace(address=start) for row in commons[int(words[4][4:], 16)]]
            found[start, end] = rows
        elif words[:1] == ["LOC"]:
            columns = [number(word) for word in words[2:]]
        elif len(words) > 1 and (cfa := re.fullmatch(r"([rx]\d+|sp)([-+]\d+)|exp", words[1])):
            base, offset = (number(cfa[1]), int(cfa[2])) if cfa[1] else (None, None)
            rows.append(Row(int(words[0], 16) & ~1, base, offset, dict(zip(columns, words[2:]))))
    return found


def with_literal(instruction, literals):
    """Spells Thumb's load of a literal as the move of a constant."""
    load = instruction.short and re.fullmatch(r"(r\d), \[pc, #(\d+)\]", instruction.operands)
    word = literals.get((instruction.address + 4 & ~3) + int(load[2])) if load else None
    if word is None:
        return instruction
    return instruction._replace(name="mov", operands=f"{load[1]}, #{(word ^ 1 << 31) - (1 << 31)}")


def functions(path, triple, every=1):
    """Each function that has rules, or one in @every."""
    lines, addresses, names = [], [], {}
    for line in output(f"{triple}-objdump", "-dz", path).splitlines():
        if line.startswith(" ") and ":\t" in line:
            addresses.append(int(line[:line.index(":")], 16))
            lines.append(line)
        elif label := LABEL.match(line):
            names[int(label[1], 16) & ~1] = label[2]
    for (start, end), rows in sorted(tables(path).items())[::every]:
        own = lines[bisect.bisect_left(addresses, start):bisect.bisect_left(addresses, end)]
        instructions = [
            Instruction(int(m[1], 16), len(m[2].replace(" ", "")) // 2, len(m[2].split()[0]) == 4,
                        m[3], m[4].strip())
            for m in map(LINE.match, own) if m]
        literals = {int(m[1], 16): int(m[2], 16) for m in map(LITERAL.match, own) if m}
        instructions = [with_literal(each, literals) for each in instructions]
        if start and rows and instructions:
            yield Function(names.get(start, hex(start)), start, instructions, rows)
