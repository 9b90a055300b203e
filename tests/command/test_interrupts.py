"""Interrupts' time in reports, from captures with the stacks of several architectures."""
import re

from captures import CLOCK, IDLE, KERNEL, STACKS, WHOLE_CPUS, Capture, Count
from harness import folded, psample, report


def kernel(names, count, caller="main;", **more):
    return Count(caller + ";".join(f"[kernel]:{name}" for name in names.split()), count,
                 **{"state": KERNEL, **more})


def test_interrupts_are_split_from_the_task_that_they_hit():
    Capture(flags=STACKS | CLOCK | WHOLE_CPUS, header={15: "0"}).slice([
        Count("main", 100),
        kernel("__irq_usr irq_exit __do_softirq net_rx_action nf_hook_slow", 300),
        kernel("do_idle el1h_64_irq handle_softirqs.constprop.0 net_rx_action", 100, "",
               comm="swapper", pid=0, tid=0, state=IDLE),
        kernel("handle_int irq_exit __do_softirq tasklet_action_common wifi_tasklet memcpy", 50),
        kernel("asm_common_interrupt __do_softirq net_rx_action asm_common_interrupt "
               "__handle_irq_event_percpu uart_irq readb", 200),
        kernel("asm_sysvec_apic_timer_interrupt irqentry_exit_to_user_mode schedule", 30),
        kernel("sys_read mutex_lock_interruptible show_softirqs native_send_IPI", 20)]).save()
    profile = report()
    assert [profile["cpus"][0][key] for key in ("kernel", "irq", "softirq")] == [700, 200, 450]
    assert [(each["kind"], each["handler"], each["samples"]) for each in profile["interrupts"]] == [
        ("softirq", "net_rx_action", 400), ("irq", "uart_irq", 200),
        ("softirq", "wifi_tasklet", 50)]
    assert {stack[0] for stack in folded()} == {"app", "swapper"}

    text = psample("report", "-s", "comm").stdout
    assert re.search(r"0 +10.00% +5.00% +20.00% +45.00%", text), text
    assert "50.00% of the samples are in the softirq handler net_rx_action" in text
    assert re.findall(r"(?m)% +(\d+) +\S+ +(\S+)$", text)[-3:] == [
        ("450", "[softirq]"), ("200", "[irq]"), ("150", "app")], text
    assert psample("report", "--format", "tree").stdout.count("main") == 1
