//! The manual's page on states and reasons.

use linuxaid_core::reason::{Class, Reason};

use super::{NOTICE, table};

pub fn page() -> String {
    let page = include_str!("reasons.md").replace("{notice}", NOTICE);
    [Class::Waiting, Class::Skipped, Class::Transient, Class::Persistent].into_iter().fold(page, |page, class| {
        let reasons = Reason::ALL.iter().filter(|reason| reason.class() == class);
        let rows = reasons.map(|reason| [format!("`{reason}`"), reason.advice().to_owned()]);
        page.replace(&format!("{{{class:?}}}\n"), &table(["Reason", "What it means, and what to do"], rows))
    })
}
