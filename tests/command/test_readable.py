"""What the views for people make of names, waits and code that has no names."""

import json

from captures import BLOCKED, CLOCK, OFF_CPU, STACKS, Capture, Count, fields, numbers, string
from harness import folded, psample, report
from test_export import pprof
from test_report import on_terminal, table, text, tree

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
PARSE = f"nlohmann::json_abi_v3_11_2::detail::parser<{STRING}, int>::parse(bool, {STRING}&)"
SHORT = {
    PARSE: "nlohmann::detail::parser::parse",
    f"{STRING}::size() const": "std::basic_string::size",
    "void std::sort<int*, less<int> >(int*, int*)": "std::sort",
    "(anonymous namespace)::fill[abi:cxx11](int) [clone .cold]": "fill [clone .cold]",
    "std::ostream& std::operator<< <char>(std::ostream&, char)": "std::operator<<",
    "Key::operator<(Key const&) const &": "Key::operator<",
    "Handle<int>::operator->() const": "Handle::operator->",
    "Handle<int>::operator unsigned int() const": "Handle::operator unsigned int",
    "operator new[](unsigned long)": "operator new[]",
    "run(int)::{lambda(int, char)#1}::operator()(int, char) const": "run::{lambda#1}::operator()",
    "std::enable_if<((3)>(2)), int>::type pick<3>(void (*)(int))": "pick",
    "v8::internal::Heap::Scavenge()": "v8::internal::Heap::Scavenge",
    "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop": "alloc::vec::Vec::drop",
    "core::ptr::drop_in_place<fn() -> app::Job>": "core::ptr::drop_in_place",
    "core::slice::<impl [T]>::sort::{{closure}}": "core::slice::sort::{{closure}}",
    "<[u8] as app::Sum>::sum": "[u8]::sum",
    "app::checksum::<u8>": "app::checksum",
    "net/http.(*Server).Serve": "net/http.(*Server).Serve",
    "broken<name": "broken<name",
}


def save(names):
    counts = [Count(["main", f"app:{name}"], 100 - i) for i, name in enumerate(names)]
    Capture().slice(counts).save()


def test_names_are_short_for_people_and_whole_for_programs():
    save(SHORT)
    assert [" ".join(row[5:]) for row in table()[:-1]] == list(SHORT.values())
    assert [" ".join(row[5:]) for row in table("--full-names")[:-1]] == list(SHORT)
    assert [function["name"] for function in report()["functions"][:-1]] == list(SHORT)
    assert {stack[-1] for stack in folded()} == set(SHORT)
    diff = "diff", "psample.data", "psample.data"
    assert PARSE not in psample(*diff).stdout and PARSE in psample(*diff, "--full-names").stdout
    assert " ..parser::parse\n" in on_terminal("report", columns=54, NO_COLOR="1")


def test_a_function_is_found_by_a_part_of_its_name():
    save([PARSE, "parse_args", "Lexer::scan(int)", "Lexer::scan(char)", "Table::scan()", "scanner",
          "Lexer"])
    for word, samples in (("nlohmann::detail::parser::parse", 100), ("parser::parse", 100),
                          ("parse", 100), ("_args", 99), ("Lexer::scan", 98 + 97), ("Lexer", 94),
                          ("Lexer::scan(char)", 97), (PARSE, 100), (f"_args,{PARSE},anner", 294)):
        assert report("-S", word)["samples"] == samples, word
    assert [name for _, name in tree("--callers", "parse")] == [SHORT[PARSE], " main"]
    for flag in ("-S", "--callers", "--callees"):
        said = psample("report", flag, "scan", status=1).stderr.splitlines()
        assert [line.split()[-1] for line in said[1:]] == ["Lexer::scan", "Table::scan"]


def test_clones_answer_to_the_name_of_their_original():
    save(["A::run(int) [clone .isra.0]", "A::run(int) [clone .cold]",
          "A::run_more() [clone .cold]"])
    for word, samples in ("A::run", 100 + 99), ("A::run [clone .cold]", 99), ("run_more", 98):
        assert report("-S", word)["samples"] == samples, word


def test_waiting_is_under_the_call_that_waited():
    Capture(flags=STACKS | CLOCK | OFF_CPU).slice([
        Count(f"{stack};[kernel]:schedule", count, state=BLOCKED) for stack, count in (
            ("main;libc.so.6:read;libc.so.6:__libc_do_syscall", 50),
            ("main;libc.so.6:pthread_mutex_lock;libc.so.6:0x100;libc.so.6:0x200", 30),
            ("[incomplete];libc.so.6:0x200", 20))]).save()
    assert [(row[0], row[3], row[-1]) for row in table()[:3]] == [
        ("50.00%", "50.0", "read"), ("30.00%", "30.0", "pthread_mutex_lock"),
        ("20.00%", "50.0", "libc.so.6+0x200")]
    assert text("--bottom-up").split("callers\n")[1].split()[4] == "read"
    assert table("-S", "read")[0][-1] == "read"


def test_unnamed_jit_code_is_gathered():
    capture = Capture()
    capture.modules["jit"] = 1
    capture.chunk("M", fields({1: 1, 2: 4, 3: "[anon]", 11: 10}))
    capture.slice({"jit:0x1000": 2, "jit:0x2000": 3, "jit:named": 1}).save()
    assert [row[2::3] for row in table()] == [["5", "[anon]+?"], ["1", "named"]]
    assert len(folded()) == len(report()["functions"]) == 3


def test_advice_names_no_flag_that_was_given():
    Capture().slice({"0x100": 50}).save()
    assert "give --symbol-dir" in report()["warnings"][0]
    warning, = report("--symbol-dir", ".")["warnings"]
    assert "have no name" in warning and "--symbol-dir" not in warning


def test_threads_can_be_merged_and_a_process_has_its_name():
    Capture().slice([Count("run;f", 1, "sh", 5, 5), Count("run;f", 2, "worker", 5, 6),
                     Count("run;f", 4, "server", 5, 5)]).save()
    assert folded("--merge-threads") == {("run", "f"): 7}
    assert table("-s", "pid") == [["100.00%", "100.00%", "7", "7.0", "server", "5"]]


def test_spans_label_samples():
    Capture().chunk("L", numbers(1) + string("erase")).slice(
        [Count("f", 3, span=1), Count("f", 1)]).save()
    assert [row[2::2] for row in table("-s", "span")] == [["3", "erase"], ["1", "[none]"]]
    assert [group["span"] for group in report("-s", "span")["groups"]] == ["erase", None]
    assert folded() == {("app", "f"): 4}
    assert "app [span erase] (3 samples" in psample("report", "--format", "svg").stdout
    assert "span:[erase]" in pprof("-raw")


def test_diff_of_totals():
    Capture().slice({"main;load;copy": 100, "main;draw;draw;copy": 400}).save("old")
    Capture().slice({"main;load;copy": 400, "main;draw;draw;copy": 100}).save("new")
    psample("diff", "--fail-above=50", "old", "new")
    said = psample("diff", "--children", "--fail-above=50", "-o", "a.json", "old", "new", status=3)
    assert said.stderr == "psample: load grew by more than 50%: +300.0%\n"
    with open("a.json") as file:
        assert {f["name"]: (f["old"], f["new"]) for f in json.load(file)["functions"]} == {
            "load": (100, 400), "draw": (400, 100), "main": (500, 500), "copy": (500, 500)}
    assert "replaced" in psample("diff", "-o", "old", "old", "new", status=2).stderr
