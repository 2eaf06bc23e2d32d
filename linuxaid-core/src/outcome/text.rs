//! Bounds on the free text that a node sends.

use crate::{access::Inventory, outcome::Findings, reason::Problem};

pub(super) const MAX_PROBLEM_BYTES: usize = 500;

/// Cuts `text` to at most `max_bytes`, with an ellipsis in place of the rest.
pub fn clip(text: &mut String, max_bytes: usize) {
    const ELLIPSIS: char = '…';
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len_utf8())));
        text.push(ELLIPSIS);
    }
}

/// Replaces the characters that a terminal would act on, other than line feeds and tabs. Never makes `text` longer.
pub fn make_printable(text: &mut String) {
    let acts = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(acts) {
        *text = text.replace(acts, "?");
    }
}

impl Problem {
    /// The same problem, with a message that is fit for a report.
    pub(crate) fn bounded(mut self) -> Self {
        make_printable(&mut self.message);
        clip(&mut self.message, MAX_PROBLEM_BYTES);
        self
    }
}

impl Findings {
    /// Every piece of free text.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let changes = self.changes.iter_mut().flat_map(|change| {
            [&mut change.resource, &mut change.property, &mut change.from, &mut change.to]
                .into_iter()
                .chain(&mut change.diff)
        });
        let errors = self
            .errors
            .iter_mut()
            .flat_map(|error| [&mut error.message].into_iter().chain(&mut error.resource).chain(&mut error.file));
        changes.chain(errors).chain(&mut self.unused_keys).chain(&mut self.warnings)
    }
}

impl Inventory {
    /// Every piece of free text.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let accounts = self.accounts.iter_mut().flat_map(|account| {
            [&mut account.name].into_iter().chain(account.keys.iter_mut().map(|key| &mut key.comment))
        });
        accounts.chain(&mut self.unknowns)
    }
}
