//! What the benchmarks of launches share.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Takes the measurements in turns, so that a drift of the machine hits all alike.
pub fn medians<const N: usize>(
    rounds: usize,
    mut measurements: [&mut dyn FnMut() -> Result<f64>; N],
) -> Result<[f64; N]> {
    let mut all = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (measure, taken) in measurements.iter_mut().zip(&mut all) {
            taken.push(measure()?);
        }
    }
    Ok(all.map(|mut taken| *taken.select_nth_unstable_by(rounds / 2, f64::total_cmp).1))
}
