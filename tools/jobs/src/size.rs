//! Sizes as users write and read them.
//!
//! No crate keeps these forms: bytesize takes `1G` for 10^9 bytes and prints `200.0 MiB`, and
//! parse-size refuses `.5G` and takes `1 6G` for `16G`.

/// Reads a size such as `512M`, `1.5GiB` or `8 GB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let unit_start = lower.find(char::is_alphabetic).unwrap_or(lower.len());
    let (number, unit) = lower.split_at(unit_start);
    match (number.trim().parse::<f64>(), power_of_1024(unit)) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power)) as u64),
        _ => Err(format!(
            "`{text}` is not a size: write it as 512M, 16G or 1.5T"
        )),
    }
}

fn power_of_1024(unit: &str) -> Option<i32> {
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b'));
    match prefix.unwrap_or(unit) {
        "" => Some(0),
        "k" => Some(1),
        "m" => Some(2),
        "g" => Some(3),
        "t" => Some(4),
        _ => None,
    }
}

/// Writes a size for people, such as `1.5 GiB`.
pub fn format_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4) as usize;
    let value = bytes as f64 / (1u64 << (10 * power)) as f64;
    let decimals = usize::from(power > 0 && value < 100.0);
    format!(
        "{value:.decimals$} {}",
        ["B", "KiB", "MiB", "GiB", "TiB"][power]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_powers_of_1024() {
        for (text, bytes) in [
            ("512M", 512 << 20),
            ("1.5GiB", 3 << 29),
            ("8 gb", 8 << 30),
            (".5G", 1 << 29),
            ("7", 7),
        ] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "G", "-1G", "lots", "1X", "nan", "1,5G", "1 6G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_written_shortly() {
        assert_eq!(
            [0, 3 << 29, 200 << 20].map(format_size),
            ["0 B", "1.5 GiB", "200 MiB"]
        );
    }
}
