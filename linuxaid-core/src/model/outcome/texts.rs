//! The free text in a result, which is bounded and masked.

use super::Findings;
use crate::model::text::{clip, make_printable};
use crate::model::{inventory::Inventory, reason::Problem};

pub(super) const MAX_PROBLEM_BYTES: usize = 500;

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
        let accounts = self.access_changes.iter_mut().map(|change| &mut change.account);
        changes.chain(accounts).chain(errors).chain(&mut self.unused_keys).chain(&mut self.warnings)
    }
}

impl Inventory {
    /// Every piece of free text.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let accounts = self.accounts.iter_mut().flat_map(|account| {
            let keys = account.keys.iter_mut();
            let keys = keys.flat_map(|key| [&mut key.comment, &mut key.limits].into_iter().chain(&mut key.barred));
            [&mut account.name].into_iter().chain(&mut account.password_barred).chain(keys)
        });
        accounts.chain(&mut self.unknowns).chain(&mut self.purged)
    }
}
