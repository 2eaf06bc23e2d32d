//! Locking accounts that left the data, and taking back what the data no longer sets in others.

use std::collections::BTreeSet;

use super::Plan;
use crate::ports::host::FileError;
use crate::run::ledger::book::{Account, Attribute, Grant, Ledger, Origin, Setting, Standing};
use crate::run::ledger::files::Found;
use crate::run::ledger::step::{Action, Step};
use crate::run::ledger::users::{LOCKED_DATE, LOCKED_DAY, User};
use crate::run::ledger::{Scene, sudoers};

impl Plan<'_> {
    /// Returns the accounts that it locks.
    pub(super) fn accounts(&mut self, ledger: &mut Ledger) -> BTreeSet<String> {
        let Scene { declared, users, inputs, .. } = self.scene;
        let mut locked = BTreeSet::new();
        ledger.accounts.retain(|name, account| {
            let Some(user) = users.accounts.get(name) else { return false };
            if let Some(resource) = declared.accounts.get(name) {
                if !declared.holds(name) {
                    self.take_back(name, user, account, |attribute| resource.get(attribute.name()).is_none());
                }
                return true;
            }
            let is_absent = declared.absent.contains(name);
            match (account.standing, account.origin) {
                _ if self.keeps_account(name) => false,
                (Standing::Locked, _) if user.expiry == LOCKED_DAY => true,
                (Standing::Earlier, _) if !is_absent && !inputs.program.locks_earlier_accounts => true,
                (Standing::Declared | Standing::Earlier, Origin::Found) if !is_absent || name == "root" => {
                    // Leaving the data opens no account that the data had closed.
                    self.take_back(name, user, account, |attribute| attribute != Attribute::Expiry);
                    false
                }
                _ => {
                    self.lock(name);
                    (account.standing, account.uid) = (Standing::Locked, Some(user.uid));
                    locked.insert(name.clone());
                    true
                }
            }
        });
        locked
    }

    /// Takes the groups, keys and sudo rules of a locked account, whoever gave them, unless the data still does.
    pub(super) async fn strip(&mut self, account: &str) -> Result<(), FileError> {
        let Scene { host, declared, users, .. } = self.scene;
        for group in users.groups_of(account) {
            if !declared.grants.contains_key(&Grant::Group { account: account.to_owned(), group: group.clone() }) {
                self.leave_group(account, group);
            }
        }
        for path in self.key_files().await.get(account).cloned().unwrap_or_default() {
            let is_wanted = self.is_dictated(&path) || !self.declared_in(&path).is_empty();
            if !is_wanted && self.users_of(&path).await == [account] {
                let action = Action::EmptyKeyFile { path, user: users.accounts[account].uid };
                self.steps.push(Step::new(format!("User[{account}]"), vec![action]));
            }
        }
        for path in sudoers::included(host).await {
            let resource = format!("File[{path}]");
            let is_dealt_with =
                declared.files.contains_key(&path) || self.steps.iter().any(|it| it.resource == resource);
            let old = Found::at(host, &path).await?;
            let is_theirs = sudoers::sole_account(&String::from_utf8_lossy(old.content())).as_deref() == Some(account);
            if is_theirs && !is_dealt_with && !self.keeps(&resource) {
                let step = Step::new(resource, vec![Action::Replace { path, old, new: Found::Nothing }]);
                self.steps.push(step.changing("ensure", "file", "absent"));
            }
        }
        Ok(())
    }

    fn lock(&mut self, name: &str) {
        let expire = Action::Set { account: name.to_owned(), attribute: Attribute::Expiry, value: LOCKED_DAY.into() };
        let step = Step::new(format!("User[{name}]"), vec![expire, Action::EndSessions { account: name.to_owned() }]);
        self.steps.push(step.changing("login", "open", "locked"));
    }

    /// Puts back the attributes that have `left`, unless someone has changed them since.
    fn take_back(&mut self, name: &str, user: &User, account: &mut Account, left: impl Fn(Attribute) -> bool) {
        let gids = &self.scene.users.gids;
        for (attribute, Setting { before, written }) in account.settings.extract_if(.., |attribute, _| left(*attribute))
        {
            let now = user.get(attribute);
            let value = before.or_else(|| match attribute {
                Attribute::Expiry => Some(String::new()),
                Attribute::Password => Some("!".to_owned()),
                Attribute::Gid => gids.get(name).or(gids.get("users")).cloned(),
            });
            let is_ours = written.is_none_or(|written| written == *now);
            let Some(value) = value.filter(|value| is_ours && value != now) else { continue };
            let action = Action::Set { account: name.to_owned(), attribute, value };
            let step = Step::new(format!("User[{name}]"), vec![action]);
            let from = if attribute == Attribute::Expiry && now == LOCKED_DAY { LOCKED_DATE } else { "managed" };
            self.steps.push(step.changing(attribute.name(), from, "as before"));
        }
    }
}
