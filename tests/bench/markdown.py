"""How the benchmark prints. With WRITE=1, a table also replaces its namesake in the manual."""
import os
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/benchmark.md"


def table(title, head, rows):
    """Prints each row as soon as it is measured."""
    text = ""
    print(f"\n{title}\n")
    for part in [head, ["---"] * len(head)], rows:
        for row in part:
            line = "| " + " | ".join(map(str, row)) + " |\n"
            print(line, end="", flush=True)
            text += line
    if os.environ.get("WRITE") == "1":
        place = re.compile(rf"(?<=^{re.escape(title)}:\n\n)(\|.*\n)+", re.M)
        PAGE.write_text(place.sub(lambda _: text, PAGE.read_text()))
