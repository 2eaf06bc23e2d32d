//! The local accounts, with the fields that the ledger sets and takes back.

use std::collections::{BTreeMap, BTreeSet};

use super::book::{Attribute, Grant};
use crate::ports::host::{FileError, HostFile, NodeHost, ROOT};

/// The expiry date of a locked account. It stops keys, passwords, `su` and cron alike, and one command undoes it.
pub const LOCKED_DATE: &str = "2000-01-01";
/// That date as `/etc/shadow` spells it.
pub const LOCKED_DAY: &str = "10957";

#[derive(Clone, Default)]
pub struct Users {
    pub accounts: BTreeMap<String, User>,
    /// The ids of the groups, by name.
    pub gids: BTreeMap<String, String>,
    /// Accounts and the groups that list them. A directory service's accounts can be listed too.
    pub memberships: BTreeSet<(String, String)>,
}

#[derive(Clone, Default)]
pub struct User {
    pub uid: u32,
    pub gid: String,
    pub home: String,
    pub shell: String,
    pub password: String,
    pub expiry: String,
}

impl Users {
    pub async fn read(host: &dyn NodeHost) -> Result<Self, FileError> {
        let mut users = Self::default();
        let shadow = rows(host, "/etc/shadow").await?;
        let shadow: BTreeMap<_, _> = shadow.iter().rev().map(|row| (&row[0], row)).collect();
        for row in rows(host, "/etc/passwd").await? {
            let [name, hash, uid, gid, _, home, shell, ..] = &row[..] else { continue };
            let Ok(uid) = uid.parse() else { continue };
            let shadowed = |index: usize| shadow.get(name).and_then(|row| row.get(index)).cloned();
            let (password, expiry) = (shadowed(1).unwrap_or(hash.clone()), shadowed(7).unwrap_or_default());
            let user = User { uid, gid: gid.clone(), home: home.clone(), shell: shell.clone(), password, expiry };
            users.accounts.entry(name.clone()).or_insert(user);
        }
        for row in rows(host, "/etc/group").await? {
            let [group, _, gid, members, ..] = &row[..] else { continue };
            users.gids.entry(group.clone()).or_insert(gid.clone());
            let members = members.split(',').map(str::trim).filter(|member| !member.is_empty());
            users.memberships.extend(members.map(|member| (member.to_owned(), group.clone())));
        }
        Ok(users)
    }

    pub fn groups_of<'a>(&'a self, account: &'a str) -> impl Iterator<Item = &'a String> {
        let from = self.memberships.range((account.to_owned(), String::new())..);
        from.take_while(move |(member, _)| member == account).map(|(_, group)| group)
    }

    /// The file that holds a grant, and the user on whose behalf it is read.
    pub fn file_of(&self, grant: &Grant) -> Option<(String, u32)> {
        match grant {
            Grant::Group { .. } => None,
            Grant::Line { file, .. } => Some((file.clone(), ROOT)),
            Grant::Key { account, file, .. } => {
                let user = self.accounts.get(account);
                let path = file.clone().or_else(|| user.map(|user| key_file(&user.home)))?;
                Some((path, user.map_or(ROOT, |user| user.uid)))
            }
        }
    }
}

impl User {
    pub fn get(&self, attribute: Attribute) -> &String {
        match attribute {
            Attribute::Expiry => &self.expiry,
            Attribute::Password => &self.password,
            Attribute::Gid => &self.gid,
        }
    }

    pub fn set(&mut self, attribute: Attribute, value: &str) {
        value.clone_into(match attribute {
            Attribute::Expiry => &mut self.expiry,
            Attribute::Password => &mut self.password,
            Attribute::Gid => &mut self.gid,
        });
    }
}

/// Where Puppet puts keys, unless it is told otherwise.
pub fn key_file(home: &str) -> String {
    format!("{}/.ssh/authorized_keys", home.trim_end_matches('/'))
}

async fn rows(host: &dyn NodeHost, path: &str) -> Result<Vec<Vec<String>>, FileError> {
    let file = host.read(path, ROOT).await?;
    let text = file.as_ref().map(HostFile::text).unwrap_or_default();
    let lines = text.lines().map(str::trim_ascii_start).filter(|line| !line.starts_with('#'));
    Ok(lines.map(|line| line.split(':').map(str::to_owned).collect()).collect())
}
