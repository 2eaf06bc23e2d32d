//! When a node's next run is due by the clock.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::model::{hash::ShortHash, status::RunRecord};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(10);
const LAST_RETRY: SignedDuration = SignedDuration::from_mins(10);
/// A node has a full run at least this often, unless its interval is longer.
pub(crate) const FULL_RUN_EVERY: SignedDuration = SignedDuration::from_hours(24);

/// The first slot of a node after a run. `place` is a hash of its name, which spreads the slots over the interval.
///
/// A slot in the first quarter of an interval after the run's start is left out, as that run has just served it.
pub fn next_slot(place: ShortHash, interval: SignedDuration, run: &RunRecord) -> Timestamp {
    let after = run.finished_at.max(later(run.assignment.started_at, interval / 4));
    slot_after(place, interval, after)
}

/// When to try again after a failure for a transient reason; none after any other run.
pub fn next_retry(interval: SignedDuration, run: &RunRecord) -> Option<Timestamp> {
    let earlier_failures = run.transient_failures.checked_sub(1)?;
    Some(later(run.finished_at, back_off(earlier_failures).min(interval)))
}

/// How long after a full run a slot may still confirm it, so that the next slot is in time for the daily full run.
pub(crate) fn confirm_within(interval: SignedDuration) -> Duration {
    (FULL_RUN_EVERY - interval).try_into().unwrap_or_default()
}

/// How long to wait after one failure and this many before it.
pub(crate) fn back_off(earlier_failures: u32) -> SignedDuration {
    (FIRST_RETRY * (1 << earlier_failures.min(16))).min(LAST_RETRY)
}

/// A time some while after another.
pub(crate) fn later(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

fn slot_after(place: ShortHash, interval: SignedDuration, time: Timestamp) -> Timestamp {
    let period = interval.as_secs().max(1);
    let wait = (place.number().cast_signed() - time.as_second() - 1).rem_euclid(period) + 1;
    Timestamp::from_second(time.as_second() + wait).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_repeat_every_interval_and_spread_evenly() {
        let (interval, start) = (SignedDuration::from_hours(4), Timestamp::from_second(1_800_000_000).unwrap());
        let mut per_hour = [0; 4];
        for node in 0..4000 {
            let place = ShortHash::of_bytes(format!("node-{node}"));
            let first = slot_after(place, interval, start);
            assert_eq!(slot_after(place, interval, first), first + interval);
            per_hour[(first.duration_since(start).as_secs() as usize - 1) / 3600] += 1;
        }
        assert!(per_hour.iter().all(|nodes| (900..1100).contains(nodes)), "{per_hour:?}");
    }

    #[test]
    fn back_off_doubles_up_to_ten_minutes() {
        assert_eq!([0, 1, 2, 5, 6, u32::MAX].map(|failures| back_off(failures).as_secs()), [10, 20, 40, 320, 600, 600]);
    }
}
