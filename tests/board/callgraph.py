"""Generates C programs whose call graph is known, from the shapes that give unwinders trouble.

As a script, prints the program for a seed. A program's argument is its number of rounds.
"""
import random
import re
import sys

HEAD = """#include <alloca.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noinline, used)) unsigned
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
volatile unsigned sink, never;
"""
# Each body has the argument x, and calls A and B, which are drawn from the next layer.
LEAVES = [
    "return x * 2654435761u + 1;",
    "for (unsigned i = 0; i < (x & 7); i++) sink += i; return x + 3;",
    "volatile unsigned v[40]; v[x % 32] = x; v[39] = 1; return v[x % 32] + v[39];",
    "unsigned a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink,"
    " i = sink, j = sink, k = sink, l = sink; sink = x;"
    " return (a * b + c) * (d * e + f) ^ (g * h + i) * (j * k + l) ^ a * l ^ b * k ^ c * j;",
    "return x / (sink % 5 + 1) + (unsigned)(x * 0x123456789ull / (sink | 1));",
    "char text[48]; memset(text, 'a', x % 40); text[x % 40] = 0; KEEP(text); return strlen(text);",
]
CALLERS = [
    "return A(x) + B(x + 1);",
    "return A(x + 5);",  # a tail call
    "if (x % 3 == 0) return x; return A(x) * 3 + B(x);",  # shrink-wrapped
    "if (x & 1) return A(x) + 1; if (x & 2) return B(x); sink = A(x + 2); return 7;",
    "char *p = alloca(x % 200 + 1); KEEP(p); *p = A(x); KEEP(p); return *p + B(x);",
    "unsigned v[x % 9 + 1]; KEEP(v); v[0] = A(x); KEEP(v); return v[0];",
    "char big[SIZE]; memset(big, 0, 8); big[SIZE / 2] = 1; KEEP(big); return A(x) + big[x % 8];",
    "double a = x, b = a * 1.5; KEEP(&x); a += A(x); b *= B(x); return (long long)(a + b) & 255;",
    "switch (x % 7) { case 0: return A(x) + 1; case 1: sink++; break; case 2: return B(x) ^ 5;"
    " case 3: sink = A(x + 1); break; case 4: return 0x12345678; case 5: sink ^= x; break;"
    " default: sink--; } return B(x + 1) + 2;",
    "if (never) abort(); x = A(x); if (never) exit(x); return x + 1;",
    "static unsigned (*volatile to[])(unsigned) = { A, B }; return to[x & 1](x) + 1;",
    "static unsigned (*volatile to[])(unsigned) = { A, B }; return to[x & 1](x + 1);",
    "unsigned v[4] __attribute__((aligned(64))); KEEP(v); v[0] = A(x); KEEP(v); return v[0];",
    "for (unsigned i = 0; i < 2; i++) x += A(x + i); return x;",
]
# Calls by way of code that has no file and no frame pointer, and whose frame is never written.
JIT = """#include <sys/mman.h>

typedef unsigned function(unsigned);
extern char __start_jit[], __stop_jit[];
static unsigned (*compiled)(function *, unsigned);

__attribute__((section("jit"), optimize("omit-frame-pointer", "no-stack-protector")))
FUNCTION template(function *to, unsigned x) { unsigned room[40]; KEEP(room); return to(x) + 1; }

__attribute__((constructor)) static void compile(void) {
    char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_jit, __stop_jit - __start_jit);
    __builtin___clear_cache(code, code + 4096);
    compiled = (void *)(code + ((char *)template - __start_jit));
}
"""
JIT_CALLERS = ["return compiled( A, x) + 1;", "return A(x) + compiled( B, x);",
               "return compiled( A, x) ^ B(x);"]


def generate(seed, layers=6, width=12, jit=False):
    """Returns the source, and for each function the set of those that it calls."""
    rng = random.Random(seed)
    source, graph, below = [HEAD + JIT * jit], {}, []
    for layer in range(layers, 0, -1):
        names = [f"f{layer}_{i}" for i in range(width)]
        for name in names:
            body = rng.choice(CALLERS + JIT_CALLERS * jit if below else LEAVES)
            body = body.replace("SIZE", str(rng.choice([300, 1100, 2100, 4200])))
            graph[name] = set()
            for letter in "AB":
                for use in (letter + "(", f" {letter},", f" {letter} "):
                    if use in body:
                        callee = rng.choice(below)
                        graph[name].add(callee)
                        body = body.replace(use, use.replace(letter, callee))
            # The constant keeps a compiler from merging functions of one shape.
            source.append(f"FUNCTION {name}(unsigned x) {{ x += {len(graph)}; {body} }}")
        below = names
    graph["main"] = set(below)
    calls = " ".join(f"x += {name}(x + round);" for name in below)
    source.append("int main(int argc, char **argv) { unsigned x = argc;"
                  f" for (int round = atoi(argv[1]); round--;) {{ {calls} }} return 0; }}\n")
    return "\n".join(source), graph


def may_jump(source, name):
    """Whether the function can end with a tail call."""
    line = re.search(rf"^FUNCTION {name}\(.*", source, re.M)[0]
    return bool(re.search(r"return (f\w+|to\[x & 1\])\([^()]*\);", line))


if __name__ == "__main__":
    print(generate(int(sys.argv[1]))[0])
