"""Compares the rules that psample reads from instructions with the compiler's tables."""

import bisect
import functools
import re
import subprocess
from collections import Counter

import listing
import model

MACHINES = {"arm": model.Arm, "mip": model.Mips, "aar": model.Aarch64}
CALL = re.compile(rf"blx?{model.CONDITION}?|blr|bal|jal[rx]?c?")


def questions(machine, function):
    """(kind, the address to ask about, the instruction whose row is the answer)"""
    delay_slot = False
    for each, following in zip(function.instructions, function.instructions[1:] + [None]):
        if not delay_slot and not each.name.startswith("nop"):
            yield "i", each.address | (each.short and machine is model.Mips), each
        delay_slot = machine is model.Mips and each.name[0] in "bj" and machine.effect(each).delayed
        if CALL.fullmatch(each.name) and (following or not delay_slot):
            last = following if delay_slot else each
            # MIPS also uses "bal" to read the pc.
            if not delay_slot or model.target(each) != last.address + last.size:
                yield "r", last.address + last.size | each.short, last


class Judge:
    def __init__(self, machine, function):
        self.machine, self.function = machine, function
        self.addresses = [row.address for row in function.rows]

    @functools.cached_property
    def states(self):
        return model.follow(self.machine, self.function)

    def row(self, address):
        return self.function.rows[bisect.bisect_right(self.addresses, address) - 1]

    def state(self, kind, instruction):
        address = instruction.address + (instruction.size if kind == "r" else 0)
        return self.states.get(address) or self.states.get(instruction.address)

    def hopeless(self, kind, instruction):
        """Whether the return address is gone, as in start-up code and some that never returns."""
        if any(row.saved.get("ra", "u") not in "us" for row in self.function.rows):
            return False
        state = self.state(kind, instruction)
        link = self.machine.names[self.machine.roles[0]]
        return kind == "r" or bool(state and link not in state.intact | state.stored)

    def verdict(self, kind, instruction, answer):
        if not answer[0].isdigit():
            hopeless = answer == "declined" and self.hopeless(kind, instruction)
            return "right" if hopeless else "declined"
        base, offset, *places = answer.split()
        base, offset, row = int(base), int(offset), self.row(instruction.address)
        if (base, offset) != (row.base, row.offset):
            state = self.state(kind, instruction)
            if not state or state.depth.get(self.machine.names.get(base)) != offset:
                return "wrong"
        for register, place in zip(self.machine.roles, places):
            column = "ra" if register == self.machine.roles[0] else register
            if place in ("?", re.sub("^[us]$", f"r{register}", row.saved.get(column, "u"))):
                continue
            state = self.state(kind, instruction)
            name = self.machine.names[register]
            if place == f"r{register}":
                true = state and name in state.intact
            else:
                true = state and name in state.stored and any(
                    each.saved.get(column) == place for each in self.function.rows)
            if not true:
                return "wrong"
        return "declined" if "?" in places else "right"


def compare(rules, path, triple, every=1, log=None):
    """Counts (kind, verdict) over a program, which the program @rules sees stripped."""
    machine, asked = MACHINES[triple[:3]], []
    for function in listing.functions(path, triple, every):
        judge = Judge(machine, function)
        asked += [(judge, *question) for question in questions(machine, function)]
        asked += [(judge, "s", each.address, each) for each in function.instructions[3::16]
                  if not each.name.startswith("nop")]
    subprocess.run([f"{triple}-strip", "-o", f"{path}.stripped", path], check=True)
    answers = subprocess.run(
        [rules, f"{path}.stripped"], check=True, text=True, capture_output=True,
        input="".join(f"{kind} {address:x}\n" for _, kind, address, _ in asked)).stdout.splitlines()
    assert len(answers) == len(asked)
    counts = Counter()
    for (judge, kind, address, instruction), answer in zip(asked, answers):
        if kind == "s":
            verdict = {0: "declined", judge.function.start: "right"}.get(int(answer), "wrong")
            answer = f"{int(answer):x}"
        else:
            verdict = judge.verdict(kind, instruction, answer)
        counts[kind, verdict] += 1
        if log and verdict in ("wrong", "declined"):
            row = judge.row(instruction.address)
            print(verdict, kind, judge.function.name, f"{address:x}", instruction.name,
                  instruction.operands, f"| {answer} | table: {row.base} {row.offset}",
                  row.saved.get("ra", "u"), file=log)
    return counts


def total(counts, kind):
    return sum(count for (each, _), count in counts.items() if each == kind)


def shares(counts, kind):
    """The percentages that are right, declined and wrong."""
    return [100 * counts[kind, verdict] / total(counts, kind)
            for verdict in ("right", "declined", "wrong")]
