//! Waiting for nodes: polls until a deadline, with a progress bar where there is a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use linuxaid_core::{text::make_printable, view::overview::Doubt};

use super::error::Error;
use super::screen::{Screen, WARNING, plain, styled};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A wait that is under way. Its bar goes when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    timeout: Duration,
}

impl Progress {
    pub fn new(timeout: Duration) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} nodes  {elapsed}  {wide_msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), started: Instant::now(), timeout }
    }

    pub fn set(&self, done: usize, total: usize, doubt: Option<&Doubt>) {
        let mut message = doubt.map(Doubt::to_string).unwrap_or_default();
        make_printable(&mut message);
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(message);
    }

    /// Pauses, then reads again, through any transient failure. Gives nothing once the time is up.
    pub async fn poll<T, F: Future<Output = Result<T, Error>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<Option<T>, Error> {
        while self.started.elapsed() < self.timeout {
            tokio::time::sleep(POLL_INTERVAL).await;
            match read().await {
                Err(error) if error.is_transient() && self.started.elapsed() < self.timeout => {}
                result => return result.map(Some),
            }
        }
        self.bar.finish_and_clear();
        let advice = "the runs go on; --timeout waits longer";
        Screen::default().line([styled(WARNING, "Timed out: "), plain(advice)]).print_to_stderr();
        Ok(None)
    }
}
