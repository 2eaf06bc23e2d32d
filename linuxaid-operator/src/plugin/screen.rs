//! Text for a terminal. Everything is printed through here, so nothing that a node wrote can act on the terminal.

use std::{
    fmt::{Display, Write as _},
    io::Write as _,
};

use anstyle::{AnsiColor, Style};
use console::measure_text_width;
use linuxaid_core::{status::State, text::make_printable, view::overview::Doubt};
use serde::Serialize;

use super::wording::{self, Alarm, Tone};
use super::{arguments::Format, error::Error};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Lines that are ready to print. Colour is left out in pipes and with `NO_COLOR`.
#[derive(Default, PartialEq)]
pub struct Screen(String);

/// Harmless text within one line.
pub struct Span {
    style: Style,
    text: String,
}

pub fn styled(style: Style, text: impl Display) -> Span {
    let mut text = text.to_string().replace('\n', " ");
    make_printable(&mut text);
    Span { style, text }
}

pub fn plain(text: impl Display) -> Span {
    styled(PLAIN, text)
}

/// A table's cell, with a dash for no value.
pub fn optional(value: Option<impl Display>) -> Span {
    value.map_or_else(|| styled(DIM, "-"), plain)
}

pub fn toned(tone: Tone, text: impl Display) -> Span {
    let style = match tone {
        Tone::Good => GOOD,
        Tone::Busy => BUSY,
        Tone::Warning => WARNING,
        Tone::Bad => BAD,
        Tone::Quiet => DIM,
    };
    styled(style, text)
}

pub fn state(state: State) -> Span {
    toned(Tone::of(state), state)
}

impl Screen {
    /// The data itself for `-o json` and `-o yaml`, and else what `draw` makes.
    pub fn of(format: Format, data: &impl Serialize, draw: impl FnOnce(&mut Self)) -> Self {
        let mut screen = Self::default();
        match format {
            Format::Json => screen.data(serde_json::to_string_pretty(data).expect("output has string keys") + "\n"),
            Format::Yaml => screen.data(serde_yaml::to_string(data).expect("output has string keys")),
            Format::Text | Format::Wide => draw(&mut screen),
        }
        if screen.0.ends_with("\n\n") {
            screen.0.pop();
        }
        screen
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) -> &mut Self {
        for Span { style, text } in spans {
            let _ = write!(self.0, "{style}{text}{style:#}");
        }
        self.0.push('\n');
        self
    }

    /// Starts a new part, with one empty line between it and any earlier one.
    pub fn gap(&mut self) -> &mut Self {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
        self
    }

    /// Text after a mark. Its later lines are indented, so that they cannot pass for lines of ours.
    pub fn item(&mut self, mark: Span, text: impl Display) -> &mut Self {
        let (indent, text) = (" ".repeat(measure_text_width(&mark.text)), text.to_string());
        let mut lines = text.lines();
        self.line([mark, plain(lines.next().unwrap_or_default())]);
        for line in lines {
            self.line([plain(&indent), plain(line)]);
        }
        self
    }

    pub fn doubts(&mut self, doubts: &[Doubt]) -> &mut Self {
        for doubt in doubts {
            self.item(styled(BAD, "Not current: "), doubt);
        }
        self.gap()
    }

    pub fn alarms<'a>(&mut self, alarms: impl IntoIterator<Item = Alarm<'a>>) -> &mut Self {
        self.gap();
        for alarm in alarms {
            self.item(toned(alarm.tone, "! "), format!("Pool {}: {}", alarm.pool, alarm.text));
            for regression in alarm.evidence {
                self.line([plain("  "), plain(wording::evidence_heading(&regression.node))]);
                for line in &regression.evidence {
                    self.line([styled(DIM, "  │ "), plain(line)]);
                }
            }
            if let Some(command) = alarm.command {
                self.line([plain("  "), styled(BOLD, command)]);
            }
        }
        self.gap()
    }

    /// Aligned columns without borders, as kubectl prints them. Cells beyond the headings are left out.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<Span>>) -> &mut Self {
        let headings: Vec<_> = headings.iter().map(|heading| styled(BOLD, heading)).collect();
        let mut widths = vec![0; headings.len()];
        let mut rows: Vec<_> = std::iter::once(headings).chain(rows).collect();
        for row in &mut rows {
            row.truncate(widths.len());
            while row.pop_if(|cell| cell.text.is_empty()).is_some() {}
            widths.iter_mut().zip(row).for_each(|(width, cell)| *width = measure_text_width(&cell.text).max(*width));
        }
        for mut row in rows {
            for (cell, width) in row.iter_mut().zip(&widths).rev().skip(1) {
                cell.text.push_str(&" ".repeat(width + 2 - measure_text_width(&cell.text)));
            }
            self.line(row);
        }
        self
    }

    pub fn print(&self) -> Result<(), Error> {
        anstream::stdout().lock().write_all(self.0.as_bytes()).map_err(Error::Output)
    }

    pub fn print_to_stderr(&self) {
        let _ = anstream::stderr().lock().write_all(self.0.as_bytes());
    }

    /// Replaces what the terminal shows, cut to its size.
    pub fn redraw(&self, terminal: &console::Term) -> Result<(), Error> {
        let (height, width) = terminal.size();
        let lines = self.0.lines().take(usize::from(height).saturating_sub(1));
        let fitted =
            lines.map(|line| format!("{}{}\n", console::truncate_str(line, width.into(), "…"), anstyle::Reset));
        let fitted = Self(fitted.collect());
        terminal.clear_screen().map_err(Error::Output)?;
        fitted.print()
    }

    fn data(&mut self, mut text: String) {
        make_printable(&mut text);
        self.0.push_str(&text);
    }
}
