//! What to take away: all that is in the ledger, not in the catalog and still on the node.
//!
//! The texts of changes name nothing that differs between equal nodes.

mod accounts;
mod paths;

use std::collections::{BTreeMap, BTreeSet};

use super::book::{Grant, Ledger};
use super::step::{Action, Step};
use super::{Scene, declared::Wanted};
use crate::model::{inputs::RunInputs, wildcard};
use crate::ports::host::{FileError, FileFault};
use crate::run::access;

/// The steps to take. `ledger` becomes what it is to be once they are taken.
pub async fn steps(scene: Scene<'_>, ledger: &mut Ledger) -> Result<Vec<Step>, FileError> {
    let mut plan = Plan { scene, steps: Vec::new(), key_files: None };
    let locked = plan.accounts(ledger);
    plan.grants(ledger, &locked).await?;
    let changed_by_hand = plan.files(ledger).await?;
    for account in &locked {
        plan.strip(account).await?;
    }
    let changes = plan.steps.iter().flat_map(|step| &step.changes);
    let gone = changes.filter(|change| ["login", "ensure", "content"].contains(&change.property.as_str()));
    let gone: BTreeSet<_> = gone.map(|change| change.resource.clone()).collect();
    for resource in std::mem::take(&mut ledger.resources) {
        match scene.declared.resources.get(&resource) {
            Some(true) => drop(ledger.resources.insert(resource)),
            None if !gone.contains(&resource) => {
                let why = if changed_by_hand.contains(&resource) { ", changed by someone else" } else { "" };
                let to = format!("no longer managed{why}");
                plan.steps.push(Step::new(resource, Vec::new()).changing("stays", "managed", &to));
            }
            _ => {}
        }
    }
    Ok(plan.steps)
}

pub fn is_in_keep(inputs: &RunInputs, resource: &str) -> bool {
    inputs.program.keep.iter().any(|pattern| wildcard::matches(pattern, resource))
}

struct Plan<'a> {
    scene: Scene<'a>,
    steps: Vec<Step>,
    /// By account. Asking sshd takes time, so only a run in which something leaves does.
    key_files: Option<BTreeMap<String, BTreeSet<String>>>,
}

impl Plan<'_> {
    /// Whether a resource has left the data and is in `keep`.
    fn keeps(&self, resource: &str) -> bool {
        let Scene { declared, inputs, .. } = self.scene;
        let is_declared = declared.references.contains(resource) || declared.resources.contains_key(resource);
        !is_declared && is_in_keep(inputs, resource)
    }

    /// An account is kept with its keys, groups and sudo rule.
    fn keeps_account(&self, account: &str) -> bool {
        self.keeps(&format!("User[{account}]"))
    }

    /// The accounts that take keys from a file.
    async fn users_of(&mut self, path: &str) -> Vec<String> {
        let files = self.key_files().await.iter();
        files.filter(|(_, paths)| paths.contains(path)).map(|(account, _)| account.clone()).collect()
    }

    async fn key_files(&mut self) -> &BTreeMap<String, BTreeSet<String>> {
        if self.key_files.is_none() {
            self.key_files = Some(access::key_files(self.scene.host).await);
        }
        self.key_files.get_or_insert_default()
    }

    /// The keys and lines that the catalog wants in a file.
    fn declared_in(&self, path: &str) -> Vec<&Grant> {
        let Scene { declared, users, .. } = self.scene;
        declared.grants.keys().filter(|grant| users.file_of(grant).is_some_and(|(other, _)| other == path)).collect()
    }

    /// Whether the catalog says all that is in a file.
    fn is_dictated(&self, path: &str) -> bool {
        self.scene.declared.applied_files().any(|(other, file)| other == path && file.wanted == Wanted::Exact)
    }

    async fn grants(&mut self, ledger: &mut Ledger, locked: &BTreeSet<String>) -> Result<(), FileError> {
        let declared = self.scene.declared;
        for (resource, grants) in std::mem::take(&mut ledger.grants) {
            for grant in grants {
                let is_held = declared.held.contains(&resource) || grant.account().is_some_and(|it| declared.holds(it));
                if is_held || declared.grants.contains_key(&grant) {
                    ledger.grants.entry(resource.clone()).or_default().insert(grant);
                } else if !self.keeps(&resource)
                    && !grant.account().is_some_and(|account| self.keeps_account(account) || locked.contains(account))
                {
                    self.grant(grant).await?;
                }
            }
        }
        Ok(())
    }

    async fn grant(&mut self, grant: Grant) -> Result<(), FileError> {
        let (resource, property, from) = match &grant {
            Grant::Group { account, group } => {
                self.leave_group(account, group);
                return Ok(());
            }
            Grant::Key { account, key, .. } => (format!("User[{account}]"), "key", key.to_string()),
            Grant::Line { file, line } => (format!("File[{file}]"), "line", line.clone()),
        };
        let Some((path, user)) = self.scene.users.file_of(&grant) else { return Ok(()) };
        let file = match self.scene.host.read(&path, user).await {
            Err(error @ FileError { fault: FileFault::System(_), .. }) => return Err(error),
            // Its user has put something else there, which the inventory tells of.
            file => file.ok().flatten(),
        };
        let wanted = self.declared_in(&path);
        let is_unwanted = |line| grant.is(line) && !wanted.iter().any(|other| other.is(line));
        if !self.is_dictated(&path) && file.iter().flat_map(|it| super::files::lines(&it.content)).any(is_unwanted) {
            let step = Step::new(resource, vec![Action::DropLine { path, user, grant }]);
            self.steps.push(step.changing(property, &from, "absent"));
        }
        Ok(())
    }

    fn leave_group(&mut self, account: &str, group: &str) {
        if self.scene.users.groups_of(account).any(|other| other == group) {
            let action = Action::LeaveGroup { account: account.to_owned(), group: group.to_owned() };
            self.steps.push(Step::new(format!("User[{account}]"), vec![action]).changing("group", group, "absent"));
        }
    }
}
