//! Counting what passed and what failed, for the last line of a run.

use anyhow::{Result, ensure};

/// The results so far.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    passed: usize,
    failed: Vec<String>,
}

impl Tally {
    /// Counts one result.
    pub fn record(&mut self, name: &str, passed: bool) {
        if passed { self.passed += 1 } else { self.failed.push(name.to_owned()) }
    }

    /// Counts the test that a line of `cargo test` is about, if any.
    pub fn record_test_line(&mut self, line: &str) {
        match line.strip_prefix("test ").and_then(|rest| rest.rsplit_once(" ... ")) {
            Some((name, "ok")) => self.record(name, true),
            Some((name, "FAILED")) => self.record(name, false),
            _ => {}
        }
    }

    /// Prints the counts, and fails if anything did.
    pub fn conclude(self) -> Result<()> {
        println!("{} passed, {} failed", self.passed, self.failed.len());
        ensure!(self.failed.is_empty(), "these failed:\n  {}", self.failed.join("\n  "));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    #[test]
    fn only_lines_with_a_verdict_count() {
        let mut tally = Tally::default();
        let output = "test a::b ... ok\ntest src/lib.rs - c (line 3) ... FAILED\ntest d ... ignored\n\
            test result: FAILED. 1 passed; 1 failed; 1 ignored";
        output.lines().for_each(|line| tally.record_test_line(line));
        assert_eq!(tally, Tally { passed: 1, failed: vec!["src/lib.rs - c (line 3)".to_owned()] });
    }
}
