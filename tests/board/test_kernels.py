"""Every board's binary, on its architecture's real kernel."""
import checks
import emulator
import rig


def no_fpu_instruction_ran(board):
    """With "nofpu" the kernel emulates them all, and counts. Debian's shell runs some."""
    count = "cat /sys/kernel/debug/mips/fpuemustats/emulated"
    counts = board.run(f"""mount -t debugfs debug /sys/kernel/debug; {count}
        chores spin 1 >/dev/null; {count}
        psample record -g chores spin 50 >/dev/null; {count}
        psample report >/dev/null; {count}; psample stat chores spin 1 >/dev/null; {count}
        awk 'BEGIN {{ x = 1.5 * 3 }}'; {count}""").stdout
    counts = list(map(int, counts.split()))
    idle, *ours, control = (after - before for before, after in zip(counts, counts[1:]))
    assert ours == [idle] * 3 and control > idle, counts


def add(prefix, name, more=(), mini=False, **options):
    def start():
        rig.need_boards(name)
        return rig.boot(name, files=[emulator.psample(name, mini=True)] if mini else [],
                        packages=checks.PACKAGES, **options)

    more = [*more, checks.mini_writes_the_same_captures] if mini else list(more)
    rig.add_tests(globals(), prefix, start, checks.EVERYWHERE + more)


add("armv7", "armv7", [checks.cycles_without_a_pmu_become_the_clock], mini=True, memory=96)
add("armv7_linux_5_10", "armv7", suite="bullseye")
add("armv5_on_armv7", "armv5")
add("aarch64", "aarch64", [checks.cycles_come_from_the_pmu], mini=True)
add("armv7_on_aarch64", "aarch64", [checks.ptrace_samples_user_space], binary="armv7")
add("mipsel", "mipsel", [no_fpu_instruction_ran], mini=True, append="nofpu")
add("aarch64_16k_pages", "aarch64", [checks.pages_are(16)], suite="trixie", flavour="arm64-16k",
    qemu=["-cpu", "cortex-a76"])
