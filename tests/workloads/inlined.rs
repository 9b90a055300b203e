// Three quarters of the time go to checksum(), which is inlined, and the rest to scramble().

#[inline(always)]
fn checksum(value: u32, rounds: u64) -> u32 {
    (0..rounds).fold(value, |value, _| value.wrapping_mul(value) ^ 1)
}

#[inline(always)]
fn scramble(value: u32, rounds: u64) -> u32 {
    (0..rounds).fold(value, |value, _| value.wrapping_mul(value) ^ 3)
}

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut value = rounds as u32;

    // Each turn lasts many sampling periods, or the two could keep step.
    for _ in 0..20 {
        value = scramble(checksum(value, 3 * rounds), rounds);
    }
    println!("{}", value);
}
