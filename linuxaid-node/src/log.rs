//! The Job's log. Every message passes the mask, whoever wrote it.

use std::{
    fmt::{Debug, Write as _},
    io::{Write, stdout},
    sync::OnceLock,
};

use linuxaid_core::text::{clip, make_printable};
use linuxaid_core::{mask::Mask, outcome::wire::MAX_LOG_LINE_BYTES};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*};

static MASK: OnceLock<Mask> = OnceLock::new();

/// Sends `tracing` messages to the standard output.
pub fn start(mask: Mask) {
    let mask = MASK.get_or_init(|| mask).clone();
    tracing_subscriber::registry().with(Masked(mask).with_filter(LevelFilter::from_level(Level::INFO))).init();
}

/// Keeps a further secret out of the log.
pub(crate) fn hide(secret: &str) {
    MASK.get().into_iter().for_each(|mask| mask.learn([secret.to_owned()]));
}

struct Masked(Mask);

impl<S: Subscriber> Layer<S> for Masked {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| write!(text, "{value:?}").unwrap_or_default());
        self.0.apply(&mut text);
        let mut out = stdout().lock();
        for mut line in text.lines().map(str::to_owned) {
            make_printable(&mut line);
            clip(&mut line, MAX_LOG_LINE_BYTES);
            // A log that cannot be written must not stop the run.
            writeln!(out, "{line}").unwrap_or_default();
        }
    }
}
