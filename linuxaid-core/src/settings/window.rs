//! The times of the week at which enforcing runs may start.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Time, Weekday},
    tz::{TimeZone, TimeZoneDatabase},
};

/// A pool's windows. With none, any time is open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Windows(Vec<Window>);

/// A span of wall-clock time on some days. An hour that the clock skips is closed, and one that it repeats is open twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The days on which it starts; empty for all.
    days: Vec<Weekday>,
    start: Time,
    /// On the next day, unless it is after `start`.
    end: Time,
    zone: TimeZone,
}

/// What is wrong with one field of a window.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InvalidWindow {
    /// The field, as the values name it.
    pub field: &'static str,
    /// What to write instead.
    pub message: String,
}

impl Windows {
    /// Whether an enforcing run may start.
    pub(crate) fn is_open(&self, now: Timestamp) -> bool {
        self.0.is_empty() || self.0.iter().any(|window| window.contains(now))
    }

    /// The next time at which `is_open` gives the other answer; none if it never does.
    pub(crate) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let open = self.is_open(now);
        let mut edges: Vec<_> = self.0.iter().flat_map(|window| window.edges(now)).filter(|&at| at > now).collect();
        edges.sort_unstable();
        edges.into_iter().find(|&at| self.is_open(at) != open)
    }
}

impl FromIterator<Window> for Windows {
    fn from_iter<I: IntoIterator<Item = Window>>(windows: I) -> Self {
        Self(windows.into_iter().collect())
    }
}

impl Window {
    /// Reads days such as `Sat`, times such as `22:00`, and a zone such as `Europe/Copenhagen`.
    pub fn parse(days: &[impl AsRef<str>], start: &str, end: &str, zone: &str) -> Result<Self, Vec<InvalidWindow>> {
        let mut problems = Vec::new();
        let mut refuse = |field, text: &str, expected: &str| {
            problems.push(InvalidWindow { field, message: format!("{text:?} is not {expected}") });
        };
        let mut weekdays = Vec::new();
        for day in days.iter().map(AsRef::as_ref) {
            match weekday(day) {
                Some(day) => weekdays.push(day),
                None => refuse("days", day, "a day: list each one, as in [Sat, Sun]"),
            }
        }
        let from = time(start);
        let until = if end == "24:00" { Some(Time::midnight()) } else { time(end) };
        for (field, text, parsed) in [("start", start, from), ("end", end, until)] {
            if parsed.is_none() {
                refuse(field, text, "a time of day on the 24-hour clock, such as \"22:00\"");
            }
        }
        if from.is_some() && from == until && end != "24:00" {
            refuse("end", end, "different from the start: a whole day is \"00:00\" to \"24:00\"");
        }
        let found = TimeZoneDatabase::bundled().get(zone).ok().filter(|zone| !zone.is_unknown());
        if found.is_none() {
            refuse("timeZone", zone, "a time zone, such as Europe/Copenhagen or UTC");
        }
        match (from, until, found) {
            (Some(start), Some(end), Some(zone)) if problems.is_empty() => {
                Ok(Self { days: weekdays, start, end, zone })
            }
            _ => Err(problems),
        }
    }

    fn contains(&self, now: Timestamp) -> bool {
        let local = self.zone.to_datetime(now);
        let starts_on = |day| self.days.is_empty() || self.days.contains(&day);
        let started_today = starts_on(local.weekday()) && local.time() >= self.start;
        if self.start < self.end {
            started_today && local.time() < self.end
        } else {
            started_today || (starts_on(local.weekday().previous()) && local.time() < self.end)
        }
    }

    /// Every time at which it may open or close. It looks two weeks ahead, as a clock change can swallow one week's.
    fn edges(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        const DAYS: usize = 16;
        let dates = std::iter::successors(Some(self.zone.to_datetime(now).date()), |date| date.tomorrow().ok());
        let by_the_clock = dates
            .take(DAYS)
            .flat_map(|date| [date.to_datetime(self.start), date.to_datetime(self.end)])
            .map(|local| self.zone.to_ambiguous_timestamp(local))
            .flat_map(|ambiguous| [ambiguous.earlier(), ambiguous.later()])
            .flatten();
        let clock_changes = self.zone.following(now).map(|change| change.timestamp());
        let horizon = SignedDuration::from_hours(24 * DAYS as i64);
        by_the_clock.chain(clock_changes.take_while(move |at| at.duration_since(now) < horizon))
    }
}

fn weekday(text: &str) -> Option<Weekday> {
    let names = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let text = text.to_ascii_lowercase();
    let mut days = names.into_iter().zip(Weekday::Monday.cycle_forward());
    days.find(|(name, _)| text.len() >= 3 && name.starts_with(&text)).map(|(_, day)| day)
}

fn time(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, text).ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn one(days: &[&str], start: &str, end: &str, zone: &str) -> Windows {
        Windows::from_iter([Window::parse(days, start, end, zone).unwrap()])
    }

    #[test]
    fn opens_and_closes_by_the_wall_clock() {
        let night = one(&["Sat"], "22:00", "04:00", "Europe/Copenhagen");
        let small_hours = one(&["sunday"], "02:15", "02:45", "Europe/Copenhagen");
        for (windows, now, open, change) in [
            (&night, "2027-01-02T20:59Z", false, "2027-01-02T21:00Z"),
            (&night, "2027-01-02T21:00Z", true, "2027-01-03T03:00Z"),
            (&night, "2027-01-03T03:00Z", false, "2027-01-09T21:00Z"),
            // The clock skips this hour on 28 March, and repeats it on 31 October.
            (&small_hours, "2027-03-27T12:00Z", false, "2027-04-04T00:15Z"),
            (&small_hours, "2027-10-31T00:50Z", false, "2027-10-31T01:15Z"),
            (&one(&["Sat", "Sun"], "00:00", "24:00", "UTC"), "2027-01-02T12:00Z", true, "2027-01-04T00:00Z"),
        ] {
            let now = now.parse().unwrap();
            assert_eq!((windows.is_open(now), windows.next_change(now)), (open, change.parse().ok()), "{now}");
        }
        for always in [Windows::default(), one(&[], "00:00", "24:00", "UTC")] {
            assert_eq!(
                (always.is_open(Timestamp::UNIX_EPOCH), always.next_change(Timestamp::UNIX_EPOCH)),
                (true, None)
            );
        }
    }

    #[test]
    fn names_every_wrong_field() {
        let fields =
            |result: Result<_, Vec<InvalidWindow>>| Vec::from_iter(result.unwrap_err().iter().map(|it| it.field));
        assert_eq!(fields(Window::parse(&["S"], "10pm", "25:00", "CEST")), ["days", "start", "end", "timeZone"]);
        assert_eq!(fields(Window::parse(&["Mon"], "10:00", "10:00", "UTC")), ["end"]);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_next_change_is_the_one_that_a_search_finds(
            start in "0[0-3]:[03]0", end in "(0[0-3]|23):[14]5", quarter in 0..35_040_i64,
            zone in "Europe/Copenhagen|Australia/Lord_Howe|America/Santiago",
        ) {
            let windows = one(&["Sun"], &start, &end, &zone);
            let mut times = (quarter..).map(|quarter| Timestamp::from_second(1_798_761_600 + quarter * 900).unwrap());
            let now = times.next().unwrap();
            prop_assert_eq!(windows.next_change(now), times.find(|at| windows.is_open(*at) != windows.is_open(now)));
        }
    }
}
