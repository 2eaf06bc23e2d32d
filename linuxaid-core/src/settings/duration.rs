//! Durations as Go writes them, such as `1h30m`.

use jiff::SignedDuration;

/// Text that is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration: write numbers with the units h, m or s, as in 4h, 90m or 1h30m (a day is 24h)")]
pub struct InvalidDuration(String);

/// Parses what Go's `time.ParseDuration` does.
///
/// ```
/// assert_eq!(linuxaid_core::settings::duration::parse("1.5h").unwrap().as_mins(), 90);
/// assert!(linuxaid_core::settings::duration::parse("1d").is_err());
/// ```
pub fn parse(text: &str) -> Result<SignedDuration, InvalidDuration> {
    nanoseconds(text).map(SignedDuration::from_nanos).ok_or_else(|| InvalidDuration(text.to_owned()))
}

fn nanoseconds(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (whole, tail) = split_digits(rest);
        let (fraction, tail) = tail.strip_prefix('.').map_or(("", tail), split_digits);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let unit = nanoseconds_in(unit)?;
        // Later digits are worth less than a nanosecond, even of an hour.
        let fraction = &fraction[..fraction.len().min(18)];
        total += number(whole)? * unit + number(fraction)? * unit / 10_i128.pow(fraction.len() as u32);
        let signed = i64::try_from(sign * total).ok()?;
        if tail.is_empty() {
            return Some(signed);
        }
        rest = tail;
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

fn number(digits: &str) -> Option<i128> {
    if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok().map(i128::from) }
}

fn nanoseconds_in(unit: &str) -> Option<i128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn reads_what_go_does() {
        for (text, nanoseconds) in [
            ("0", 0),
            ("+5s", 5_000_000_000),
            ("-1m30s", -90_000_000_000),
            (".5s", 500_000_000),
            ("5.s", 5_000_000_000),
            ("1µs1us1ns", 2001),
            ("0.3333333333333333333h", 1_199_999_999_999),
            ("9223372036854775807ns", i64::MAX),
        ] {
            assert_eq!(parse(text), Ok(SignedDuration::from_nanos(nanoseconds)), "{text}");
        }
        for text in ["", "4", "1d", "h", ".s", "-", "1h 30m", "1H", "1.2.3s", "9223372036854775808ns", "3000000h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn agrees_with_jiff_on_the_forms_that_both_read(text in "[0-9]{1,4}h[0-9]{1,4}m[0-9]{1,4}(\\.[0-9]{1,9})?s") {
            prop_assert_eq!(parse(&text).unwrap(), text.parse::<SignedDuration>().unwrap());
        }

        #[test]
        fn never_panics(text in "([0-9]{1,25}|[-+.hmsµné]){0,8}") {
            let _ = parse(&text);
        }
    }
}
