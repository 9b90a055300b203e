"""The library cannot hang or harm its host, with either C library."""

from pathlib import Path

from harness import ROOT, SANITIZED, need, need_perf_events, plain_only, report, run


def check(compiler, *flags):
    need(compiler)
    need_perf_events()
    run(compiler, *flags, "-g", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}",
        ROOT / "tests/command/host.c")
    result = run("./a.out", status=None)
    assert result.returncode == 0 and "ok " in result.stdout, result.stdout
    captures = list(Path().glob("*.data"))
    assert len(captures) > 10
    for capture in captures:
        data = report(capture)
        assert not data["damaged"], (capture, data["warnings"])
        assert data["samples"] == int(capture.stem.split("-")[2]) or data["diagnostics"], capture


def test_with_glibc():
    check("cc", *["-fsanitize=leak,undefined", "-fno-sanitize-recover=all"] * SANITIZED)


@plain_only
def test_with_musl():
    check("musl-gcc", "-static")
