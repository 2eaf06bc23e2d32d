//! The inventory of a host, with what lies behind it.

use std::collections::{BTreeMap, BTreeSet};

use super::sudo::{self, Grant};
use super::survey::{Credentials, HeldKey, Survey, common_bar};
use super::{declared::Declared, sshd::Sshd};
use crate::model::inventory::{Account, AuthorizedKey, Inventory, Management, Origin};
use crate::model::outcome::{AccessSummary, Outcome};
use crate::model::{hash::ShortHash, mask::Mask, names::Fingerprint};
use crate::ports::host::ROOT;
use crate::run::ledger::{self, Managed, Source};

const HIDDEN_NAME: &str =
    "An account's name is in hieraSecrets, so it shows as [secret] and no search for it finds it.";

/// Who can log in at one moment. Nothing in it is masked.
pub struct Look {
    pub inventory: Inventory,
    pub sshds: Vec<Sshd>,
    /// By account.
    pub credentials: BTreeMap<String, Credentials>,
    /// A key may have been missed.
    incomplete: bool,
    other_ways: BTreeSet<String>,
}

struct Origins<'a> {
    declared: &'a Declared,
    managed: Managed,
}

impl Look {
    pub async fn take(survey: &mut Survey<'_>, declared: &Declared, revoked: &BTreeSet<Fingerprint>) -> Self {
        let credentials = survey.credentials(revoked).await;
        let Survey { reader, accounts, sshds } = survey;
        let sudo = sudo::read(reader, accounts).await;
        let managed = ledger::managed(reader.host).await.unwrap_or_else(|error| {
            reader.unknowns.insert(format!("What is managed may show as unmanaged: {error}."));
            Managed::default()
        });
        let origins = Origins { declared, managed };
        let mut inventory = Inventory::default();
        for account in accounts.iter() {
            let (name, Credentials { keys, omitted, password_bar }) = (&account.name, &credentials[&account.name]);
            let keys = keys.iter().map(|(fingerprint, held)| AuthorizedKey {
                revoked: revoked.contains(fingerprint),
                origin: Some(origins.of_key(name, fingerprint, held)),
                barred: common_bar(&held.bars).map(|bar| bar.why().to_owned()),
                limits: held.limits.join(", "),
                ..AuthorizedKey::new(fingerprint.clone(), &held.comment)
            });
            let (management, grants) = (origins.of_account(name), sudo.get(name));
            let password = account.password && !account.expired;
            let listed = Account {
                name: name.clone(),
                password,
                password_barred: password_bar.as_ref().filter(|_| password).map(|bar| bar.why().to_owned()),
                sudo: account.uid == ROOT || grants.is_some(),
                unmanaged_sudo: management == Management::Managed
                    && grants.into_iter().flatten().any(|grant| !origins.gave(name, grant)),
                management,
                keys: keys.collect(),
            };
            inventory.omitted = inventory.omitted.saturating_add(*omitted);
            if password || !listed.keys.is_empty() || (listed.sudo && name != "root") {
                inventory.accounts.push(listed);
            }
        }
        inventory.unknowns = reader.unknowns.iter().cloned().collect();
        let (incomplete, other_ways) = (reader.incomplete, reader.other_ways.clone());
        Self { inventory, sshds: sshds.clone(), credentials, incomplete, other_ways }
    }

    /// Adds the inventory to `outcome` and masks all that is about access there. `open_session` is one more way in.
    pub fn report(self, open_session: Option<String>, declared: &Declared, outcome: &mut Outcome) {
        let Self { mut inventory, incomplete, other_ways, .. } = self;
        let mut ways = open_session.into_iter().chain(other_ways);
        outcome.summary.other_way = ways.next().map(|first| match ways.count() {
            0 => first,
            more => format!("{} (and {more} more; see kubectl linuxaid access).", first.trim_end_matches('.')),
        });

        let (mask, names) = (
            Mask::new(declared.secrets.union(&declared.decrypted).cloned()),
            Vec::from_iter(inventory.names().map(str::to_owned)),
        );
        let texts = inventory.texts_mut().chain(&mut outcome.summary.other_way).chain(&mut outcome.findings.warnings);
        texts.for_each(|text| mask.apply(text));
        if !inventory.names().eq(&names) {
            inventory.unknowns.push(HIDDEN_NAME.to_owned());
        }

        let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        let accounts = || inventory.accounts.iter();
        let is_abandoned = |account: &&Account| account.management == Management::Abandoned && account.can_log_in();
        outcome.summary.access = Some(AccessSummary {
            hash: ShortHash::of(&Inventory { purged: Vec::new(), ..inventory.clone() }),
            revoked_keys: count(accounts().flat_map(|account| &account.keys).filter(|key| key.revoked).count()),
            incomplete,
            abandoned_accounts: count(accounts().filter(is_abandoned).count()),
        });
        outcome.access = Some(inventory);
    }
}

impl Origins<'_> {
    fn of_account(&self, name: &str) -> Management {
        let is_in_the_catalog = self.managed.accounts.contains_key(name);
        if !is_in_the_catalog && self.managed.left.contains(name) {
            Management::Abandoned
        } else if is_in_the_catalog || self.declared.accounts.contains_key(name) {
            Management::Managed
        } else {
            Management::Unmanaged
        }
    }

    fn of_key(&self, account: &str, key: &Fingerprint, held: &HeldKey) -> Origin {
        let files = held.files.iter().filter_map(|path| self.declared.files.get(path));
        if files.chain(self.declared.accounts.get(account)).any(|keys| keys.contains(key)) {
            return Origin::Values;
        }
        match self.managed.keys.get(account).and_then(|keys| keys.get(key)) {
            Some(Source::Values) => Origin::Values,
            Some(Source::Repo) => Origin::Repo,
            None => Origin::Unmanaged,
        }
    }

    /// Whether our data made the rule, or the membership through which it names the account.
    fn gave(&self, account: &str, grant: &Grant) -> bool {
        let is_our_file = self.managed.files.contains(&grant.file) || self.declared.files.contains_key(&grant.file);
        let is_our_group = |group| self.managed.groups.get(account).is_some_and(|groups| groups.contains(group));
        grant.groups.iter().any(is_our_group) || (is_our_file && grant.groups.iter().all(|group| group == account))
    }
}
