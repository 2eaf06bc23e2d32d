//! Cutting a run's lists down to a size, keeping what matters most and counting the rest.

use std::mem;

use serde::Serialize;

use crate::model::inventory::{Account, Inventory, Management, Origin};
use crate::model::{outcome::Findings, text::clip};

const NAME_BYTES: usize = 300;
const VALUE_BYTES: usize = 200;
const SENTENCE_BYTES: usize = 1_000;
const DIFF_BYTES: usize = 2_000;
/// Enough for the names of the lists and the count of what was left out.
const FRAME_BYTES: usize = 100;
const NO_ROOM_FOR_DIFF: &str = "(no room for the diff; see the log)";

impl Findings {
    /// Makes the JSON form at most `max_bytes` long, or empty. Diffs go first; then the lists share the room.
    pub(crate) fn fit(&mut self, max_bytes: usize) {
        self.clip_texts();
        let mut size = json_bytes(self);
        for diff in self.changes.iter_mut().rev().filter_map(|change| change.diff.as_mut()) {
            if size > max_bytes && diff.len() > NO_ROOM_FOR_DIFF.len() {
                size -= json_bytes(diff) - json_bytes(NO_ROOM_FOR_DIFF);
                *diff = NO_ROOM_FOR_DIFF.to_owned();
            }
        }
        if size <= max_bytes {
            return;
        }
        let lists = [
            sizes(&self.errors),
            sizes(&self.changes),
            sizes(&self.warnings),
            sizes(&self.unused_keys),
            sizes(&self.access_changes),
        ];
        let kept = Room::new(max_bytes).share(&lists);
        self.errors.truncate(kept[0]);
        self.changes.truncate(kept[1]);
        self.warnings.truncate(kept[2]);
        self.unused_keys.truncate(kept[3]);
        self.access_changes.truncate(kept[4]);
        self.omitted = add(self.omitted, lists.iter().map(Vec::len).sum::<usize>() - kept.iter().sum::<usize>());
    }

    fn clip_texts(&mut self) {
        for change in &mut self.changes {
            clip(&mut change.resource, NAME_BYTES);
            [&mut change.property, &mut change.from, &mut change.to]
                .into_iter()
                .for_each(|text| clip(text, VALUE_BYTES));
            change.diff.iter_mut().for_each(|diff| clip(diff, DIFF_BYTES));
        }
        for error in &mut self.errors {
            clip(&mut error.message, SENTENCE_BYTES);
            error.resource.iter_mut().chain(&mut error.file).for_each(|name| clip(name, NAME_BYTES));
        }
        self.access_changes.iter_mut().for_each(|change| clip(&mut change.account, NAME_BYTES));
        self.unused_keys.iter_mut().for_each(|key| clip(key, NAME_BYTES));
        self.warnings.iter_mut().for_each(|warning| clip(warning, SENTENCE_BYTES));
    }
}

impl Inventory {
    /// Makes the JSON form at most `max_bytes` long, or empty.
    ///
    /// Revoked keys and abandoned or privileged accounts stay longest, and one account's many keys crowd out no other.
    pub(crate) fn fit(&mut self, max_bytes: usize) {
        self.texts_mut().for_each(|text| clip(text, NAME_BYTES));
        if json_bytes(self) <= max_bytes {
            return;
        }
        let before = self.entries();
        let mut room = Room::new(max_bytes);
        let mut accounts = mem::take(&mut self.accounts);
        accounts.sort_by_key(|account| {
            (!account.keys.iter().any(|key| key.revoked), account.management != Management::Abandoned, !account.sudo)
        });
        let mut unknowns_room = Room::new(max_bytes / 4);
        self.unknowns.retain(|unknown| unknowns_room.take(json_bytes(unknown)) && room.take(json_bytes(unknown)));
        let mut purged_room = Room::new(max_bytes / 4);
        self.purged.retain(|way| purged_room.take(json_bytes(way)) && room.take(json_bytes(way)));
        for mut account in accounts {
            account.keys.sort_by_key(|key| (!key.revoked, key.origin != Some(Origin::Unmanaged)));
            let keys = mem::take(&mut account.keys);
            if room.take(json_bytes(&Account { keys: keys.iter().take(1).cloned().collect(), ..account.clone() })) {
                self.accounts.push(Account { keys, ..account });
            }
        }
        let further_keys: Vec<_> =
            self.accounts.iter().map(|account| sizes(account.keys.get(1..).unwrap_or_default())).collect();
        for (account, kept) in self.accounts.iter_mut().zip(room.share(&further_keys)) {
            account.keys.truncate(1 + kept);
            account.keys.sort();
        }
        self.accounts.sort();
        self.omitted = add(self.omitted, before - self.entries());
    }

    fn entries(&self) -> usize {
        self.unknowns.len()
            + self.purged.len()
            + self.accounts.iter().map(|account| 1 + account.keys.len()).sum::<usize>()
    }
}

/// The bytes that are left for entries of lists.
struct Room(usize);

impl Room {
    fn new(max_bytes: usize) -> Self {
        Self(max_bytes.saturating_sub(FRAME_BYTES))
    }

    /// Takes room for one entry and its comma, if there is enough.
    fn take(&mut self, bytes: usize) -> bool {
        self.0.checked_sub(bytes + 1).inspect(|left| self.0 = *left).is_some()
    }

    /// Lets lists of sizes take turns, and says how many leading entries of each found room.
    fn share(&mut self, lists: &[Vec<usize>]) -> Vec<usize> {
        let mut kept = vec![0; lists.len()];
        let mut open: Vec<usize> = (0..lists.len()).collect();
        while !open.is_empty() {
            open.retain(|&list| {
                let fits = lists[list].get(kept[list]).is_some_and(|&bytes| self.take(bytes));
                kept[list] += usize::from(fits);
                fits
            });
        }
        kept
    }
}

pub(crate) fn json_bytes(value: &(impl Serialize + ?Sized)) -> usize {
    serde_json::to_vec(value).expect("results have string keys").len()
}

fn sizes(list: &[impl Serialize]) -> Vec<usize> {
    list.iter().map(json_bytes).collect()
}

fn add(count: u32, more: usize) -> u32 {
    count.saturating_add(u32::try_from(more).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        inventory::AuthorizedKey,
        outcome::{Change, PuppetError},
    };

    fn changes(count: usize, diff: Option<&str>) -> Vec<Change> {
        let change = |index| Change {
            resource: format!("File[/etc/\"{index}\"]"),
            diff: diff.map(str::to_owned),
            ..Change::default()
        };
        (0..count).map(change).collect()
    }

    fn account(name: &str, keys: usize) -> Account {
        let key = |index| AuthorizedKey::new(format!("SHA256:{index:043}").parse().unwrap(), "é".repeat(20));
        let keys = (0..keys).map(key).collect();
        Account { name: name.into(), keys, ..Account::default() }
    }

    #[test]
    fn findings_fit_every_size_and_count_what_is_left_out() {
        let errors = vec![PuppetError { message: "ü".repeat(5_000), ..PuppetError::default() }; 30];
        let all =
            Findings { changes: changes(500, None), errors, warnings: vec!["soon".into()], ..Findings::default() };
        for max_bytes in [FRAME_BYTES + 20, 1_500, 4_000, 16_000, 1_000_000] {
            let mut findings = all.clone();
            findings.fit(max_bytes);
            assert!(json_bytes(&findings) <= max_bytes);
            assert_eq!(findings.changes.len() + findings.errors.len() + findings.omitted as usize, 530);
            assert_eq!(findings.warnings, ["soon"]);
            assert_eq!(findings.errors.is_empty() || findings.changes.is_empty(), max_bytes < 1_500);
            let once = findings.clone();
            findings.fit(max_bytes);
            assert_eq!(findings, once);
        }
    }

    #[test]
    fn diffs_go_before_changes() {
        let mut findings = Findings { changes: changes(10, Some(&"+\n".repeat(500))), ..Findings::default() };
        findings.fit(4_000);
        assert_eq!((findings.changes.len(), findings.omitted), (10, 0));
        assert!(findings.changes[0].diff.as_ref().unwrap().starts_with('+'));
        assert_eq!(findings.changes[9].diff.as_deref(), Some(NO_ROOM_FOR_DIFF));
    }

    #[test]
    fn one_account_with_many_keys_hides_neither_others_nor_a_revoked_key() {
        let mut all = Inventory { accounts: vec![account("a", 5_000), account("z", 2)], ..Inventory::default() };
        all.accounts[0].keys[4_999].revoked = true;
        let mut inventory = all.clone();
        inventory.fit(2_000);
        assert!(json_bytes(&inventory) <= 2_000);
        assert!(inventory.accounts[0].keys.iter().any(|key| key.revoked));
        assert_eq!(inventory.accounts[1], all.accounts[1]);
        assert_eq!(inventory.entries() + inventory.omitted as usize, all.entries());
    }

    #[test]
    fn an_abandoned_account_outlasts_thousands_of_others() {
        let accounts = (0..3_000).map(|index| account(&format!("u{index:04}"), 1)).collect();
        let mut inventory = Inventory { accounts, ..Inventory::default() };
        inventory.accounts[2_999].management = Management::Abandoned;
        inventory.fit(3_000);
        assert!(json_bytes(&inventory) <= 3_000);
        assert_eq!(inventory.accounts.last().unwrap().name, "u2999");
    }
}
