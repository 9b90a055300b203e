"""QEMU's "virt" machine, with the PMUs that real boards have. Each gives arguments for QEMU."""
import re
from pathlib import Path

import emulator
import rig
from harness import need, run

GICV3 = "-M", "gic-version=3"
UNUSED_PPI, PMU_PPI, UNUSED_SPI = 5, 7, 100


def source_of(board, cpus, *machine):
    rig.need_boards(board)
    need("dtc")
    run(*emulator.settings(board)["qemu"].split(), *machine, "-smp", cpus, "-nic", "none",
        "-display", "none", "-M", "dumpdtb=board.dtb")
    return run("dtc", "-q", "-O", "dts", "board.dtb").stdout + "/ { /delete-node/ pmu; };\n"


def compiled(source, nodes):
    Path("board.dts").write_text(f"{source}/ {{ {nodes} }};\n")
    run("dtc", "-q", "-O", "dtb", "-o", "board.dtb", "board.dts")
    return "-dtb", "board.dtb"


def pmu(name, core, interrupt, more=""):
    return f'{name} {{ compatible = "arm,{core}-pmu"; interrupts = <{interrupt}>; {more} }};'


def cortex_a9():
    """For armv7. This PMU cannot tell the kernel from user space."""
    return compiled(source_of("armv7", 1), pmu("pmu", "cortex-a9", f"1 {PMU_PPI} 0x104"))


def silent(cpus):
    """For aarch64, as are the rest. Its interrupt never comes, on any CPU."""
    return compiled(source_of("aarch64", cpus), pmu("pmu", "cortex-a53", f"1 {UNUSED_PPI} 0x304"))


def partitioned(second_pmu):
    """Two CPUs, each of which can have a private interrupt to itself. CPU 0 has a PMU."""
    def widen(match):
        return re.sub(r"0x\w+ 0x\w+ 0x\w+", r"\g<0> 0", match[0])

    source = re.sub(r"interrupts = <.*>", widen, source_of("aarch64", 2, *GICV3))
    partitions = "".join(
        f"part{cpu}: interrupt-partition-{cpu} {{ affinity = <&{{/cpus/cpu@{cpu}}}>; }};"
        for cpu in (0, 1))
    return *GICV3, *compiled(source, f"""
        /delete-node/ pcie@10000000;
        intc@8000000 {{ #interrupt-cells = <4>; ppi-partitions {{ {partitions} }}; }};
        {pmu("pmu-little", "cortex-a53", f"1 {PMU_PPI} 4 &part0")} {second_pmu}""")


def two_clusters():
    return partitioned(pmu("pmu-big", "cortex-a72", f"1 {PMU_PPI} 4 &part1"))


def first_cpu_only():
    return partitioned("")


def second_cpu_miswired():
    return partitioned(pmu("pmu-big", "cortex-a72", f"0 {UNUSED_SPI} 4 0",
                           "interrupt-affinity = <&{/cpus/cpu@1}>;"))
