//! What a catalog declares, by what things are on the node rather than by their titles.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::book::{Attribute, Grant, Ledger, Standing};
use super::{files, users, users::Users};
use crate::hiera::{FILES, SERVICES, USERS};
use crate::model::{names::Fingerprint, ssh_key};
use crate::ports::puppet::catalog::{Catalog, Resource};

/// Types that leave nothing behind under their name, or whose grants are followed one by one.
const UNLISTED: [&str; 9] = [
    "Anchor",
    "Concat_fragment",
    "Exec",
    "File_line",
    "Notify",
    "Resources",
    "Ssh_authorized_key",
    "Tidy",
    "Transition",
];

#[derive(Default)]
pub struct Declared {
    /// The accounts that are to exist.
    pub accounts: BTreeMap<String, Resource>,
    /// Accounts with `ensure: absent` that are locked, not deleted.
    pub absent: BTreeSet<String>,
    /// With the resource that gives each.
    pub grants: BTreeMap<Grant, String>,
    /// By path.
    pub files: BTreeMap<String, File>,
    /// By type and name, and whether each is to exist.
    pub resources: BTreeMap<String, bool>,
    /// By type and title.
    pub references: BTreeSet<String>,
    /// Those that Puppet does not apply even when it enforces.
    pub held: BTreeSet<String>,
    /// Those that it is told to pass over, because they would delete an absent account or fail without it.
    pub skipped: BTreeSet<String>,
    values: Map<String, Value>,
}

pub struct File {
    pub resource: String,
    pub wanted: Wanted,
    pub in_values: bool,
    /// What is to be in it, where the catalog tells.
    pub content: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Absent,
    Directory,
    /// Whatever is in it.
    Present,
    /// With some content to begin with.
    Seeded,
    /// With exactly the data's content, or as its link.
    Exact,
}

impl Declared {
    pub fn new(catalog: &Catalog, ledger: &Ledger, users: &Users) -> Self {
        let mut declared = Self { values: catalog.values.clone(), ..Self::default() };
        let is_absent = |resource: &Resource| matches!(resource.get("ensure"), Some("absent" | "false" | "purged"));
        let is_noop = |resource: &Resource| resource.get("noop") == Some("true");
        for user in catalog.resources.iter().filter(|resource| resource.kind == "User") {
            if !is_absent(user) || is_noop(user) {
                declared.accounts.insert(user.name.clone(), user.clone());
            } else if declared.values_name(&user.name) || ledger.accounts.contains_key(&user.name) {
                declared.absent.insert(user.name.clone());
            }
        }
        for resource in &catalog.resources {
            let (reference, is_absent) = (resource.reference(), is_absent(resource) && resource.kind != "Service");
            let is_gone = |name: Option<&str>| name.is_some_and(|name| declared.absent.contains(name));
            let is_skipped = match resource.kind.as_str() {
                "User" => is_gone(Some(&resource.name)),
                "Ssh_authorized_key" => is_gone(resource.get("user")),
                "File" => !is_absent && is_gone(resource.get("owner")),
                "Group" => is_absent && declared.is_group_of_leaver(&resource.name, ledger, users),
                _ => false,
            };
            declared.skipped.extend(is_skipped.then(|| reference.clone()));
            declared
                .held
                .extend((is_noop(resource) || is_skipped && resource.kind == "File").then(|| reference.clone()));
            let mut identity = format!("{}[{}]", resource.kind, resource.name);
            if matches!(resource.kind.as_str(), "File" | "Concat_file") {
                identity = format!("File[{}]", declared.add_file(resource, is_absent));
            } else if !is_absent && !is_skipped {
                let grants = declared.grants_of(resource, users);
                declared.grants.extend(grants.into_iter().map(|grant| (grant, reference.clone())));
            }
            if !UNLISTED.contains(&resource.kind.as_str()) {
                declared.resources.insert(identity, !is_absent);
            }
            declared.references.insert(reference);
        }
        declared
    }

    /// Whether the values have an entry for an account.
    pub fn values_name(&self, account: &str) -> bool {
        self.entries(USERS).is_some_and(|users| users.contains_key(account))
    }

    /// The keys in the values: those in each account's entry, and those anywhere else.
    pub fn keys_in_values(&self) -> (BTreeMap<&str, BTreeSet<Fingerprint>>, BTreeSet<Fingerprint>) {
        let keys = |value: &Value| BTreeSet::from_iter(ssh_key::find_all(&value.to_string()));
        let entries = self.entries(USERS).into_iter().flatten().map(|(name, entry)| (name.as_str(), keys(entry)));
        let others = self.values.iter().filter(|(key, _)| *key != USERS).flat_map(|(_, value)| keys(value));
        (entries.collect(), others.collect())
    }

    /// An account's home, once the catalog is applied.
    pub fn home(&self, account: &str, users: &Users) -> String {
        let declared = self.accounts.get(account).and_then(|user| user.get("home")).map(str::to_owned);
        let known = declared.or_else(|| users.accounts.get(account).map(|user| user.home.clone()));
        known.unwrap_or_else(|| format!("/home/{account}"))
    }

    /// Whether an account is declared, but Puppet only reports on it.
    pub fn holds(&self, account: &str) -> bool {
        self.accounts.get(account).is_some_and(|user| self.held.contains(&user.reference()))
    }

    /// The files that Puppet really applies.
    pub fn applied_files(&self) -> impl Iterator<Item = (&String, &File)> {
        self.files.iter().filter(|(_, file)| !self.held.contains(&file.resource))
    }

    fn entries(&self, key: &str) -> Option<&Map<String, Value>> {
        self.values.get(key)?.as_object()
    }

    /// A group cannot be deleted while it is an account's first, and accounts that left are not deleted.
    fn is_group_of_leaver(&self, group: &str, ledger: &Ledger, users: &Users) -> bool {
        let left = ledger
            .accounts
            .iter()
            .filter(|(name, account)| !self.accounts.contains_key(*name) && account.standing != Standing::Earlier);
        let mut leavers = left.map(|(name, _)| name).chain(&self.absent).filter_map(|name| users.accounts.get(name));
        leavers.any(|user| users.gids.get(group) == Some(&user.gid))
    }

    /// Returns its path.
    fn add_file(&mut self, resource: &Resource, is_absent: bool) -> String {
        let is_concat = resource.kind != "File";
        let path = resource.get("path").filter(|_| is_concat).unwrap_or(&resource.name);
        let has_content = is_concat
            || ["content", "source", "target"].iter().any(|name| resource.attributes.contains_key(*name))
            || resource.get("ensure").is_some_and(|ensure| ensure.contains('/'));
        let wanted = match resource.get("replace") {
            _ if is_absent => Wanted::Absent,
            _ if resource.get("ensure") == Some("directory") => Wanted::Directory,
            _ if !has_content => Wanted::Present,
            Some("false" | "no") => Wanted::Seeded,
            _ => Wanted::Exact,
        };
        let has = |key, name: &str| self.entries(key).is_some_and(|entries| entries.contains_key(name));
        let in_values = has(FILES, &resource.title) || has(FILES, path) || has(SERVICES, files::name(path));
        let content = resource.get("content").filter(|_| wanted == Wanted::Exact).map(str::to_owned);
        self.files.insert(path.to_owned(), File { resource: resource.reference(), wanted, in_values, content });
        path.to_owned()
    }

    fn grants_of(&self, resource: &Resource, users: &Users) -> Vec<Grant> {
        let member = |account: &str, group: &str| Grant::Group { account: account.to_owned(), group: group.to_owned() };
        let single = || match resource.kind.as_str() {
            "Ssh_authorized_key" => {
                let (account, key) = (resource.get("user")?, ssh_key::find_all(resource.get("key")?).next()?);
                let usual = users::key_file(&self.home(account, users));
                let file = resource.get("target").filter(|target| *target != usual).map(str::to_owned);
                Some(Grant::Key { account: account.to_owned(), key, file })
            }
            // With `match` it stands in for a line that nobody has kept.
            "File_line" if resource.get("match").is_none() => {
                let file = resource.get("path").filter(|path| files::is_sudoers(path) || files::is_key_file(path))?;
                Some(Grant::Line { file: file.to_owned(), line: resource.get("line")?.trim().to_owned() })
            }
            // How LinuxAid applies `common::system::user_groups`.
            "Exec" => {
                let (group, account) = resource.title.strip_prefix("usermod -aG '")?.split_once("' '")?;
                Some(member(account.strip_suffix('\'')?, group))
            }
            _ => None,
        };
        match resource.kind.as_str() {
            "User" => resource.list("groups").iter().map(|group| member(&resource.name, group)).collect(),
            "Group" => resource.list("members").iter().map(|account| member(account, &resource.name)).collect(),
            _ => Vec::from_iter(single()),
        }
    }
}

impl Attribute {
    pub const ALL: [Self; 3] = [Self::Expiry, Self::Password, Self::Gid];

    /// What Puppet calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Expiry => "expiry",
            Self::Password => "password",
            Self::Gid => "gid",
        }
    }
}
