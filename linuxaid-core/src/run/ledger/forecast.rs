//! Who would gain or lose access: the catalog and the removals, applied to a picture of the node.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Timestamp, civil::Date};

use super::book::{Attribute, Grant};
use super::step::{Action, Step};
use super::users::{self, User, Users};
use super::{Scene, declared::Wanted, files, sudoers};
use crate::model::names::Fingerprint;
use crate::model::outcome::{AccessChange, Effect};
use crate::ports::{host::ROOT, puppet::catalog::Resource};
use crate::run::access;

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Clone)]
struct Picture {
    users: Users,
    /// By account.
    key_files: BTreeMap<String, BTreeSet<String>>,
    /// The key files and sudoers files, by path.
    contents: BTreeMap<String, Vec<u8>>,
    /// Keys that single resources add, by path.
    added: BTreeMap<String, BTreeSet<Fingerprint>>,
}

#[derive(Default)]
struct Access {
    can_log_in: bool,
    has_sudo: bool,
    keys: BTreeSet<Fingerprint>,
}

pub async fn access_changes(scene: Scene<'_>, steps: &[Step]) -> Vec<AccessChange> {
    let before = Picture::take(scene).await;
    let mut after = before.clone();
    after.apply_catalog(scene);
    steps.iter().flat_map(|step| &step.actions).for_each(|action| after.apply(action));
    let [before, after] = [before, after].map(|picture| picture.access(scene.host.now()));
    let (mut changes, nothing) = (Vec::new(), Access::default());
    for (account, new) in &after {
        let old = before.get(account).unwrap_or(&nothing);
        let (stays, is_person) = (old.can_log_in && new.can_log_in, old.can_log_in || new.can_log_in);
        let is_of_note = is_person || scene.declared.accounts.contains_key(account);
        let effects = [
            (old.can_log_in && !new.can_log_in, Effect::LosesLogin),
            (!old.can_log_in && new.can_log_in, Effect::GainsLogin),
            (is_of_note && old.has_sudo && !new.has_sudo, Effect::LosesSudo),
            (is_of_note && !old.has_sudo && new.has_sudo, Effect::GainsSudo),
            (stays && !old.keys.is_subset(&new.keys), Effect::LosesKey),
            (stays && !new.keys.is_subset(&old.keys), Effect::GainsKey),
        ];
        let effects = effects.into_iter().filter(|(holds, _)| *holds);
        changes.extend(effects.map(|(_, effect)| AccessChange { effect, account: account.clone() }));
    }
    changes.sort();
    changes
}

impl Picture {
    async fn take(Scene { host, users, .. }: Scene<'_>) -> Self {
        let (key_files, mut contents) = (access::key_files(host).await, BTreeMap::new());
        let rules = sudoers::included(host).await.into_iter().chain([files::SUDOERS.to_owned()]);
        let mut wanted = Vec::from_iter(rules.map(|path| (path, ROOT)));
        for (account, user) in &users.accounts {
            wanted.extend(key_files.get(account).into_iter().flatten().map(|path| (path.clone(), user.uid)));
        }
        for (path, user) in wanted {
            contents.extend(host.read(&path, user).await.ok().flatten().map(|file| (path, file.content)));
        }
        Self { users: users.clone(), key_files, contents, added: BTreeMap::new() }
    }

    fn apply_catalog(&mut self, Scene { declared, users, .. }: Scene<'_>) {
        for (name, resource) in declared.accounts.iter().filter(|(name, _)| !declared.holds(name)) {
            self.apply_user(resource, declared.home(name, users));
        }
        for (path, file) in declared.applied_files() {
            if file.wanted == Wanted::Absent {
                self.contents.remove(path);
            }
            self.contents.extend(file.content.clone().map(|content| (path.clone(), content.into_bytes())));
        }
        for (grant, _) in declared.grants.iter().filter(|(_, resource)| !declared.held.contains(*resource)) {
            match (grant, self.users.file_of(grant)) {
                (Grant::Group { account, group }, _) => {
                    self.users.memberships.insert((account.clone(), group.clone()));
                }
                (Grant::Key { account, key, .. }, Some((path, _))) => {
                    self.key_files.entry(account.clone()).or_default().insert(path.clone());
                    self.added.entry(path).or_default().insert(key.clone());
                }
                (Grant::Line { line, .. }, Some((path, _))) => {
                    self.contents.entry(path).or_default().extend(format!("\n{line}\n").bytes());
                }
                _ => {}
            }
        }
    }

    fn apply_user(&mut self, resource: &Resource, home: String) {
        let (name, usual) = (&resource.name, users::key_file(&home));
        if resource.get("purge_ssh_keys") == Some("true") {
            self.contents.remove(&usual);
        }
        if resource.get("membership") == Some("inclusive") {
            self.users.memberships.retain(|(member, _)| member != name);
        }
        self.key_files.entry(name.clone()).or_default().insert(usual);
        let new = User { uid: u32::MAX, password: "!".to_owned(), ..User::default() };
        let user = self.users.accounts.entry(name.clone()).or_insert(new);
        user.home = home;
        resource.get("shell").unwrap_or(&user.shell.clone()).clone_into(&mut user.shell);
        for attribute in Attribute::ALL {
            let Some(value) = resource.get(attribute.name()) else { continue };
            let value = match attribute {
                Attribute::Expiry => day(value).map(|day| day.to_string()).unwrap_or_default(),
                Attribute::Gid => self.users.gids.get(value).map_or(value, String::as_str).to_owned(),
                Attribute::Password => value.to_owned(),
            };
            user.set(attribute, &value);
        }
    }

    fn apply(&mut self, action: &Action) {
        match action {
            Action::Set { account, attribute, value } => {
                self.users.accounts.get_mut(account).into_iter().for_each(|user| user.set(*attribute, value));
            }
            Action::LeaveGroup { account, group } => {
                self.users.memberships.remove(&(account.clone(), group.clone()));
            }
            Action::DropLine { path, grant, .. } => {
                let content = self.contents.entry(path.clone()).or_default();
                *content = files::without(content, |line| grant.is(line));
            }
            Action::EmptyKeyFile { path, .. } => drop(self.contents.remove(path)),
            Action::Replace { path, new, .. } => drop(self.contents.insert(path.clone(), new.content().to_vec())),
            Action::EndSessions { .. } | Action::StopUnit { .. } | Action::ReloadSystemd | Action::ReloadSshd => {}
        }
    }

    fn access(&self, now: Timestamp) -> BTreeMap<String, Access> {
        let rules = self.contents.iter().filter(|(path, _)| *path == files::SUDOERS || sudoers::is_included(path));
        let named = sudoers::named(&Vec::from_iter(rules.map(|(_, text)| String::from_utf8_lossy(text))).join("\n"));
        let access = |(name, user): (&String, &User)| {
            let is_expired =
                user.expiry.parse().is_ok_and(|day| (0..=now.as_second() / SECONDS_PER_DAY).contains(&day));
            if is_expired {
                return (name.clone(), Access::default());
            }
            let mut keys = BTreeSet::new();
            for path in self.key_files.get(name).into_iter().flatten() {
                keys.extend(
                    self.contents.get(path).into_iter().flat_map(|it| files::lines(it)).filter_map(files::key_in),
                );
                keys.extend(self.added.get(path).into_iter().flatten().cloned());
            }
            let first = self.users.gids.iter().filter(|(_, gid)| **gid == user.gid).map(|(group, _)| group);
            let groups = self.users.groups_of(name).chain(first).map(|group| format!("%{group}"));
            let has_sudo =
                groups.chain([name.clone(), format!("#{}", user.uid), "ALL".into()]).any(|it| named.contains(&it));
            let has_shell = !["nologin", "false"].contains(&files::name(&user.shell));
            let can_log_in = has_shell && (!keys.is_empty() || user.password.starts_with('$'));
            (name.clone(), Access { can_log_in, has_sudo, keys })
        };
        self.users.accounts.iter().map(access).collect()
    }
}

/// The number of a date such as `2027-01-31`.
fn day(date: &str) -> Option<i32> {
    Some(date.parse::<Date>().ok()?.since(Date::constant(1970, 1, 1)).ok()?.get_days())
}
