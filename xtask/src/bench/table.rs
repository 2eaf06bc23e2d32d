//! Figures as a Markdown table, with a column for each case.

use std::{fmt, time::Duration};

use super::median;

#[derive(Default)]
pub struct Table(Vec<(String, Column)>);

/// Each row's name and figure.
#[derive(Default)]
pub struct Column(Vec<(String, String)>);

impl Table {
    pub fn add(&mut self, heading: String, column: Column) {
        self.0.push((heading, column));
    }
}

impl Column {
    /// Also shows the figure at once, as a whole table takes long.
    pub fn note(&mut self, row: impl Into<String>, figure: String) {
        let row = row.into();
        eprintln!("    {row}: {figure}");
        self.0.push((row, figure));
    }

    pub fn time(&mut self, row: &str, time: Duration) {
        self.note(row, format!("{} ms", time.as_millis()));
    }

    /// The median, and the longest in brackets.
    pub fn times(&mut self, row: &str, times: Vec<Duration>) {
        let longest = times.iter().max().map_or(0, Duration::as_millis);
        self.note(row, format!("{} ms ({longest})", median(times).as_millis()));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, page: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((_, first)) = self.0.first() else { return Ok(()) };
        let headings: Vec<_> = self.0.iter().map(|(heading, _)| heading.as_str()).collect();
        writeln!(page, "| | {} |\n| --- |{}", headings.join(" | "), " ---: |".repeat(headings.len()))?;
        for (index, (row, _)) in first.0.iter().enumerate() {
            let figures = self.0.iter().map(|(_, column)| column.0.get(index).map_or("", |(_, figure)| figure));
            writeln!(page, "| {row} | {} |", figures.collect::<Vec<_>>().join(" | "))?;
        }
        Ok(())
    }
}
