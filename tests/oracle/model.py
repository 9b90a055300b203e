"""Which rules are as good as the compiler's.

A table gives one of several true rules: a return address may be both in its register and in its
slot, and the frame may be found from either of two registers. Tables also lag in prologues, and
some compilers leave epilogues out. This second opinion follows a function from its true start,
through objdump's text, and shares nothing with the decoders.
"""

import re
from collections import deque, namedtuple

# .depth: how far below the CFA each register points; .constant: known values;
# .intact: the registers that hold their first values; .stored: those that were saved.
State = namedtuple("State", "depth constant intact stored")
CONDITION = "(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"


class Effect:
    def __init__(self):
        self.sum = None  # (to, from, constant or register, sign)
        self.loads, self.stores, self.writes = [], [], []
        self.call = self.ends = self.conditional = self.delayed = self.annuls = False
        self.target = None


def split(operands):
    return re.findall(r"-?\w+", re.sub(r"<.*>", "", operands))


def value(word):
    return int(word, 0) if re.match(r"-?\d", word) else word


def target(instruction):
    found = re.search(r"([0-9a-f]+) <", instruction.operands)
    return found and int(found[1], 16) & ~1


class Arm:
    names = {13: "sp", 14: "lr", 11: "fp", 7: "r7", 12: "ip", 4: "r4"}
    sp, roles = 13, (14, 11, 7)

    @staticmethod
    def effect(instruction):
        effect, text, words = Effect(), instruction.operands, split(instruction.operands)
        name = instruction.name.split(".")[0]
        known = re.fullmatch(
            r"(b|bl|blx|bx|v?push|v?pop|v?ldm|v?ldmia|v?stmdb|stmfd|ldmfd|add|sub|mov|ldrd?|strd?)"
            rf"[sw]??{CONDITION}?", name)
        if known:
            name, effect.conditional = known[1], bool(known[2])
        if re.match("v?(push|pop)", name) or (re.match("v?(ldm|stm)", name) and "sp!" in text):
            regs = split(text[text.index("{"):].replace("-", " "))
            size = 4 * len(regs)
            if name[0] == "v":
                size = (int(regs[-1][1:]) - int(regs[0][1:]) + 1) * (8 if "d" in regs[0] else 4)
            pushes = "push" in name or "stm" in name
            effect.sum = ("sp", "sp", size, -1 if pushes else 1)
            (effect.stores if pushes else effect.loads).extend(regs)
        elif name in ("bl", "blx"):
            effect.call = True
        elif name in ("b", "cbz", "cbnz", "bx", "tbb", "tbh", "udf"):
            effect.ends, effect.target = True, target(instruction)
            effect.conditional |= name[0] == "c"
        elif name in ("ldr", "ldrd", "str", "strd") and "[sp" in text:
            (effect.loads if name[0] == "l" else effect.stores).extend(words[:words.index("sp")])
            if "!" in text or "]," in text:
                effect.sum = ("sp", "sp", value(words[-1]), 1)
        elif name in ("add", "sub") and len(words) <= 3:
            effect.sum = (words[0], words[-2], value(words[-1]), 1 if name == "add" else -1)
        elif name == "mov" and len(words) == 2:
            effect.sum = (words[0], value(words[1]), 0, 1)
        elif name == "ldm" and "sp" in words[1:]:  # APCS's epilogue
            effect.loads, effect.sum = words[1:], ("sp", "fp", 4, 1)
        elif name.startswith("ldm"):
            effect.writes = words[0 if "!" in text else 1:]
        elif not re.match("st|cm|tst|teq|it|pld|vst|vld", name):
            effect.writes = words[:2 if re.match("ldrd|[su]m(ull|lal)", name) else 1]
        effect.ends |= "pc" in effect.loads + effect.writes + list(effect.sum or ())[:1]
        return effect


class Mips:
    names = {29: "sp", 31: "ra", 30: "s8", 17: "s1"}
    sp, roles = 29, (31, 30, 17)

    @staticmethod
    def effect(instruction):
        effect, name, words = Effect(), instruction.name, split(instruction.operands)
        if name[0] in "bj" and name != "break":
            effect.call = "al" in name
            effect.ends = not effect.call
            effect.conditional = name[0] == "b" and name not in ("b", "bal")
            effect.annuls = effect.conditional and name[-1] == "l" and effect.ends
            effect.delayed = name[-1] != "c" and not (instruction.short and name[0] == "b")
            effect.target = target(instruction) if effect.ends else None
        elif name in ("save", "restore"):
            regs = split(instruction.operands.replace("s0-", "s0,s1,").replace("-", ","))
            size = next(int(word) for word in regs if word.isdigit())
            effect.sum = ("sp", "sp", size, -1 if name == "save" else 1)
            (effect.stores if name == "save" else effect.loads).extend(regs)
        elif name in ("lw", "sw") and words[-1] in ("sp", "s8"):
            (effect.loads if name == "lw" else effect.stores).append(words[0])
        elif name in ("addiu", "addu", "subu"):
            effect.sum = (words[0], words[-2], value(words[-1]), -1 if name == "subu" else 1)
        elif name in ("move", "li"):
            effect.sum = (words[0], value(words[1]), 0, 1)
        elif name == "lui":
            effect.sum = (words[0], (value(words[1]) ^ 0x8000) - 0x8000 << 16, 0, 1)
        elif name == "ori":
            effect.sum = (words[0], words[1], value(words[2]), 1)
        elif not re.match("s[bhwd]|t[en]|mt|mult|madd|msub|div|cmp|pref", name):
            effect.writes = words[:1]
        return effect


class Aarch64:
    names = {31: "sp", 30: "x30", 29: "x29"}
    sp, roles = 31, (30, 29, 29)

    @staticmethod
    def effect(instruction):
        effect, name, text = Effect(), instruction.name, instruction.operands
        words = [re.sub(r"^w(?=\d)", "x", word) for word in split(text)]
        if name in ("bl", "blr"):
            effect.call = True
        elif re.fullmatch(r"b|b\...|[ct]bn?z|br|ret|brk", name):
            effect.ends, effect.target = True, target(instruction)
            effect.conditional = bool(effect.target) and name != "b"
        elif name in ("ldp", "ldr", "stp", "str") and "[sp" in text:
            (effect.loads if name[0] == "l" else effect.stores).extend(words[:words.index("sp")])
            if "!" in text or "]," in text:
                effect.sum = ("sp", "sp", value(words[-1]), 1)
        elif name in ("add", "sub") and (len(words) == 3 or text.endswith("lsl #12")):
            amount = value(words[2]) if len(words) == 3 else value(words[2]) * 4096
            effect.sum = (words[0], words[1], amount, 1 if name == "add" else -1)
        elif name == "mov" and len(words) == 2:
            effect.sum = (words[0], value(words[1]), 0, 1)
        elif not re.match("st|c?cm[pn]|tst", name):
            effect.writes = words[:2 if name == "ldp" else 1]
        return effect


def apply(machine, effect, state):
    depth, constant = dict(state.depth), dict(state.constant)
    changed = effect.writes + effect.loads + ([effect.sum[0]] if effect.sum else [])
    if effect.call:
        changed.append(machine.names[machine.roles[0]])
    for register in changed:
        depth.pop(register, None)
        constant.pop(register, None)
    if effect.sum:
        to, *terms, sign = effect.sum
        source, amount = (state.constant.get(term, term) for term in terms)
        if isinstance(source, int) and sign > 0:
            source, amount = amount, source
        if isinstance(amount, int) and isinstance(source, int):
            constant[to] = source + sign * amount
        elif isinstance(amount, int) and source in state.depth:
            depth[to] = state.depth[source] - sign * amount
    return State(depth, constant, state.intact - set(changed) | state.stored & set(effect.loads),
                 state.stored | state.intact & set(effect.stores))


def meet(one, other):
    return State(dict(one.depth.items() & other.depth.items()),
                 dict(one.constant.items() & other.constant.items()),
                 one.intact & other.intact, one.stored & other.stored)


def follow(machine, function):
    """{address: State} before each instruction."""
    code = {each.address: each for each in function.instructions}
    effects = {address: machine.effect(each) for address, each in code.items()}
    first = State({"sp": 0}, {}, frozenset(machine.names[r] for r in machine.roles), frozenset())
    states, work, unseen, body = {}, deque([(function.start, first)]), list(code)[::-1], first
    returns = set()
    slots = {a + code[a].size for a, effect in effects.items() if effect.delayed}
    while work or unseen:
        if not work:
            # A case of a switch, or a landing pad: the frame is as in the body.
            address = unseen.pop()
            if address not in states and address not in slots and code[address].name != "nop":
                work.append((address, body))
            continue
        address, state = work.pop()
        if address not in code:
            continue
        if old := states.get(address):
            # Past a call that does not return, the frame can be another.
            if len({each.depth["sp"] for each in (old, state) if "sp" in each.depth}) > 1:
                continue
            if address in returns:
                state = state._replace(intact=state.intact | old.intact)
            if (state := meet(old, state)) == old:
                continue
        states[address], effect = state, effects[address]
        following = address + code[address].size
        after = apply(machine, effect, state)
        if effect.delayed and following in code:
            after = apply(machine, effects[following], after)
            state = state if effect.annuls else after
            following += code[following].size
        if after.depth.get("sp", 0) >= body.depth.get("sp", 0) and (effect.call or effect.ends):
            body = after._replace(constant={}, intact=after.intact - after.stored)
        if effect.call:
            work.appendleft((following, after))
            returns.add(following)
        elif effect.ends:
            if effect.conditional:
                work.append((following, state))
            work.append((effect.target, after))
        else:
            work.append((following, after))
    return states
