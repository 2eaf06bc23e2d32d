//! One look at the accounts of a host, at its sshds and at the keys that those would find.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::{self, LocalAccount};
use super::bars::{Bar, Judge};
use super::sshd::{self, Sshd};
use super::{key_file, reader::Reader};
use crate::model::names::Fingerprint;
use crate::ports::host::NodeHost;

/// More keys of one account are only counted, unless they are revoked.
const MAX_KEYS: usize = 500;
const NO_SHELLS: [&str; 2] = ["/nologin", "/false"];

pub struct Survey<'a> {
    pub reader: Reader<'a>,
    /// By name.
    pub accounts: Vec<LocalAccount>,
    pub sshds: Vec<Sshd>,
}

/// What one account has to log in with.
#[derive(Default)]
pub struct Credentials {
    pub keys: BTreeMap<Fingerprint, HeldKey>,
    /// How many more keys it has.
    pub omitted: u32,
    /// What keeps its password out of every sshd.
    pub password_bar: Option<Bar>,
}

/// A key in an account's files.
pub struct HeldKey {
    pub comment: String,
    pub limits: Vec<&'static str>,
    pub files: BTreeSet<String>,
    /// What keeps it out of each of [`Survey::sshds`].
    pub bars: Vec<Option<Bar>>,
}

/// The paths of each account's key files: those that sshd reads, and the usual ones.
pub async fn key_files(host: &dyn NodeHost) -> BTreeMap<String, BTreeSet<String>> {
    Survey::take(host).await.key_files().await
}

impl<'a> Survey<'a> {
    pub async fn take(host: &'a dyn NodeHost) -> Self {
        let mut reader = Reader::new(host);
        let (accounts, sshds) = (accounts::read(&mut reader).await, sshd::read(&mut reader).await);
        Self { reader, accounts, sshds }
    }

    /// The usual files count even where the settings name others: the running sshd may not have read them.
    pub async fn key_files(&self) -> BTreeMap<String, BTreeSet<String>> {
        let (mut reader, mut files) = (Reader::new(self.reader.host), BTreeMap::new());
        for account in &self.accounts {
            let patterns = self.sshds.iter().flat_map(|sshd| sshd.key_files(account)).chain(sshd::USUAL_KEY_FILES);
            let mut paths = paths(&mut reader, patterns.collect(), account, &self.accounts).await;
            paths.retain(|path| !self.sshds.iter().flat_map(|sshd| sshd.named("revokedkeys")).any(|it| it == path));
            files.insert(account.name.clone(), paths);
        }
        files
    }

    /// By account.
    pub async fn credentials(&mut self, revoked: &BTreeSet<Fingerprint>) -> BTreeMap<String, Credentials> {
        let Self { reader, accounts, sshds } = self;
        let mut judges = Vec::new();
        for sshd in sshds.iter() {
            judges.push(Judge::new(reader.host, sshd).await);
        }
        let mut all = BTreeMap::new();
        for account in accounts.iter() {
            let (mut credentials, mut password_bars) = (Credentials::default(), Vec::new());
            for (index, judge) in judges.iter().enumerate() {
                let mut files = Vec::new();
                for path in paths(reader, judge.sshd.key_files(account), account, accounts).await {
                    files.extend(reader.file(&path, account.uid).await.map(|file| (path, file)));
                }
                if files.is_empty() && !account.password {
                    continue;
                }
                let account_bar = judge.account(account).await;
                password_bars.push(account_bar.clone().or_else(|| judge.password(account)));
                for (path, file) in files {
                    let file_bar = judge.file(&path, account).await;
                    for entry in key_file::entries(&file.content) {
                        let bars = [account_bar.clone(), judge.key(&entry, account), file_bar.clone()];
                        let bar = bars.into_iter().flatten().min_by_key(|bar| !matches!(bar, Bar::Meant(_)));
                        if entry.is_authority() && !account.expired {
                            reader.other_way(format!(
                                "{} accepts certificates from an authority in {path}.",
                                account.name
                            ));
                        }
                        let key = &entry.fingerprint;
                        if credentials.keys.len() >= MAX_KEYS
                            && !revoked.contains(key)
                            && !credentials.keys.contains_key(key)
                        {
                            credentials.omitted = credentials.omitted.saturating_add(1);
                            continue;
                        }
                        let held = credentials.keys.entry(key.clone()).or_insert_with(|| HeldKey {
                            comment: entry.comment.clone(),
                            limits: Vec::new(),
                            files: BTreeSet::new(),
                            bars: vec![Some(Bar::NotRead); judges.len()],
                        });
                        held.add(index, bar, &entry, account);
                        held.files.insert(path.clone());
                    }
                }
            }
            credentials.password_bar = common_bar(&password_bars).filter(|_| account.password).cloned();
            all.insert(account.name.clone(), credentials);
        }
        all
    }
}

impl HeldKey {
    /// sshd tries every line, so one that works is enough, and a limit counts only if all such lines have it.
    fn add(&mut self, sshd: usize, bar: Option<Bar>, entry: &key_file::Entry, account: &LocalAccount) {
        if bar.is_none() {
            let no_shell = NO_SHELLS.iter().any(|end| account.shell.ends_with(end)).then_some("no shell");
            let is_first = self.bars.iter().all(Option::is_some);
            let limits = entry.limits().chain(no_shell).filter(|limit| is_first || self.limits.contains(limit));
            self.limits = limits.collect();
        }
        if bar.is_none() || self.bars[sshd] == Some(Bar::NotRead) {
            self.bars[sshd] = bar;
        }
    }
}

/// One of the bars, if every sshd has one.
pub fn common_bar<'a>(bars: impl IntoIterator<Item = &'a Option<Bar>>) -> Option<&'a Bar> {
    let bars: Vec<_> = bars.into_iter().map(Option::as_ref).collect::<Option<_>>()?;
    bars.into_iter().min_by_key(|bar| **bar == Bar::NotRead)
}

async fn paths(
    reader: &mut Reader<'_>,
    patterns: Vec<&str>,
    account: &LocalAccount,
    all: &[LocalAccount],
) -> BTreeSet<String> {
    let root = all.binary_search_by(|other| other.name.as_str().cmp("root"));
    let root_home = root.map_or("/root", |index| &all[index].home);
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        paths.extend(reader.expand(&sshd::locate(pattern, account, root_home)).await);
    }
    paths
}
