//! Removing or restoring files that left the data, and stopping the services that they defined.

use std::collections::BTreeSet;

use super::Plan;
use crate::ports::host::{FileError, HostFile};
use crate::run::ledger::book::{File, Ledger};
use crate::run::ledger::files::{self, Found, SUDOERS};
use crate::run::ledger::step::{Action, Step, change};
use crate::run::ledger::{Scene, sudoers};

/// Where a unit can be defined.
const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/generator.late",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// Stopping a mount, a swap or a slice would pull the ground from under others.
const STOPPED_UNITS: [&str; 4] = [".service", ".timer", ".socket", ".path"];

impl Plan<'_> {
    /// Returns the files that stay because someone has changed them.
    pub(super) async fn files(&mut self, ledger: &mut Ledger) -> Result<BTreeSet<String>, FileError> {
        let Scene { host, declared, .. } = self.scene;
        let left = Vec::from_iter(ledger.files.extract_if(.., |path, _| !declared.files.contains_key(path)));
        let (mut changed_by_hand, mut for_systemd, mut for_sshd) = (BTreeSet::new(), false, false);
        for (path, entry) in left {
            let (resource, accounts) = (format!("File[{path}]"), self.users_of(&path).await);
            let holds_keys = files::is_key_file(&path) || !accounts.is_empty();
            let gives_access = entry.filled && (holds_keys || files::is_sudoers(&path));
            if !(entry.in_values || gives_access) || self.keeps(&resource) || self.keeps(&entry.resource) {
                continue;
            }
            let (old, unit) = (Found::at(host, &path).await?, unit(&path));
            let sudoer = sudoers::sole_account(&String::from_utf8_lossy(old.content())).filter(|_| gives_access);
            let owners = Vec::from_iter(accounts.iter().chain(&sudoer));
            if unit.is_some_and(|unit| self.keeps_unit(unit))
                || owners
                    .iter()
                    .any(|owner| self.keeps_account(owner) && ledger.resources.contains(&format!("User[{owner}]")))
            {
                continue;
            }
            // Also where the file is gone already: a run may have been cut short just then.
            for_systemd |= path.contains("/systemd/system/");
            for_sshd |= path.starts_with("/etc/ssh/sshd_config");
            if old.hash().is_none() || !gives_access && entry.written.is_some_and(|hash| old.hash() != Some(hash)) {
                changed_by_hand.extend(entry.written.map(|_| resource));
                continue;
            }
            let new = self.successor(&path, &entry, &old, gives_access).await?;
            if new == Found::Other || new == old {
                continue;
            }
            let mut step = Step::new(resource, Vec::new());
            if let Some(unit) = unit.filter(|_| new == Found::Nothing)
                && !self.is_wanted_elsewhere(unit, &path).await?
            {
                step.changes.push(change(&format!("Service[{unit}]"), "ensure", "present", "absent"));
                ledger.resources.remove(&format!("Service[{}]", unit.trim_end_matches(".service")));
                step.actions.push(Action::StopUnit { unit: unit.to_owned() });
            }
            let mut step = match (&old, &new) {
                (Found::Link(_), Found::Nothing) => step.changing("ensure", "link", "absent"),
                (_, Found::Nothing) => step.changing("ensure", "file", "absent"),
                _ => step.changing("content", "managed", "as before"),
            };
            step.actions.push(Action::Replace { path, old, new });
            self.steps.push(step);
        }
        self.steps.extend(for_systemd.then(|| Step::new("Service[systemd]".into(), vec![Action::ReloadSystemd])));
        self.steps.extend(for_sshd.then(|| Step::new("Service[sshd]".into(), vec![Action::ReloadSshd])));
        Ok(changed_by_hand)
    }

    /// What is to be in the place of a file; [`Found::Other`] if it stays.
    async fn successor(&self, path: &str, entry: &File, old: &Found, gives_access: bool) -> Result<Found, FileError> {
        let mut new = Found::before(self.scene.host, path, &entry.before).await?;
        // Without its main file, sudo refuses everyone.
        if !gives_access || path == SUDOERS && new == Found::Other {
            return Ok(new);
        }
        if let Found::File(file) = &mut new {
            let revoked = &self.scene.inputs.overlay.revoked_keys;
            file.content =
                files::without(&file.content, |line| files::key_in(line).is_some_and(|it| revoked.contains(&it)));
        }
        // The catalog may now declare single keys in the file that it used to declare whole.
        let wanted = self.declared_in(path);
        let is_wanted = |line: &[u8]| wanted.iter().any(|grant| grant.is(line) && !grant.is_in(new.content()));
        let lines = files::without(old.content(), |line| !is_wanted(line));
        Ok(match (&new, old) {
            (Found::File(like), _) | (_, Found::File(like)) if !lines.is_empty() => {
                let gap = if new.content().last().is_none_or(|last| *last == b'\n') { &b""[..] } else { b"\n" };
                Found::File(HostFile { content: [new.content(), gap, &lines].concat(), ..like.clone() })
            }
            (Found::Other, _) => Found::Nothing,
            _ => new,
        })
    }

    fn keeps_unit(&self, unit: &str) -> bool {
        let references = service_references(unit);
        references.iter().any(|it| self.keeps(it)) && !references.iter().any(|it| self.declares(it))
    }

    fn declares(&self, resource: &str) -> bool {
        self.scene.declared.resources.contains_key(resource)
    }

    /// Whether the catalog still declares a unit, or our file only stood in for another.
    async fn is_wanted_elsewhere(&self, unit: &str, path: &str) -> Result<bool, FileError> {
        let template =
            unit.split_once('@').and_then(|(name, rest)| Some(format!("{name}@.{}", rest.rsplit_once('.')?.1)));
        let names = [Some(unit), template.as_deref()].into_iter().flatten();
        let others = names.flat_map(|name| UNIT_DIRECTORIES.map(|directory| format!("{directory}/{name}")));
        // `/lib` is usually a link to `/usr/lib`.
        let plain = |path: &str| path.strip_prefix("/usr").unwrap_or(path).to_owned();
        let script = format!("/etc/init.d/{}", unit.trim_end_matches(".service"));
        for other in Vec::from_iter(others.chain([script]).filter(|other| plain(other) != plain(path))) {
            if self.scene.host.exists(&other).await? {
                return Ok(true);
            }
        }
        Ok(service_references(unit).iter().any(|it| self.declares(it)))
    }
}

/// The unit that a file defines, if it is of a kind that is stopped.
fn unit(path: &str) -> Option<&str> {
    let (directory, name) = path.rsplit_once('/')?;
    (UNIT_DIRECTORIES.contains(&directory) && STOPPED_UNITS.iter().any(|kind| name.ends_with(kind))).then_some(name)
}

fn service_references(unit: &str) -> [String; 2] {
    [unit, unit.trim_end_matches(".service")].map(|name| format!("Service[{name}]"))
}
