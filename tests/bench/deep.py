"""Recurses through Python's C code by random paths, for that many seconds of CPU time."""
import random
import sys
import time


def by_map(depth):
    return depth > 0 and sum(map(random.choice((by_map, by_sort)), [depth - 1]))


def by_sort(depth):
    return sorted([depth - 1], key=by_map)[0]


while time.process_time() < float(sys.argv[1]):
    by_map(random.randrange(25))
