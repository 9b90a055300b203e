"""How the benchmark prints."""


def table(title, head, rows):
    """Prints each row as soon as it is measured."""
    print(f"\n{title}\n")
    for part in [head, ["---"] * len(head)], rows:
        for row in part:
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
