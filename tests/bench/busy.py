"""The profiled program: calls, JSON, regular expressions and sorting, for ever or N rounds."""

import itertools
import json
import re
import sys
import time


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


data = {str(i): list(range(20)) for i in range(200)}
began = time.process_time()
for _ in range(int(sys.argv[1])) if sys.argv[1:] else itertools.count():
    fib(20)
    text = json.dumps(data)
    json.loads(text)
    sorted(re.findall(r"\d+", text))
print(time.process_time() - began)
