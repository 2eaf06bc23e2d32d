//! Who can log in where: the nodes' inventories, grouped across the fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::inventory::{Account, AuthorizedKey, Inventory, Management, Origin};
use crate::model::status::{NodeRow, State};
use crate::model::{hash::ShortHash, names::Fingerprint, reason::Reason, ssh_key};
use crate::view::overview::{Doubt, Overview, Reports, group_by, speakers};

#[cfg(test)]
mod tests;

/// The ways into the nodes, and what is not known about them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetAccess {
    /// Why it may not be current.
    pub doubts: Vec<Doubt>,
    /// How many nodes were asked.
    pub nodes: usize,
    /// The ways in, by account. A node without a fresh answer counts with its last one.
    pub logins: Vec<Login>,
    /// Ways in that cannot be listed, each with its nodes.
    pub unknowns: BTreeMap<String, BTreeSet<String>>,
    /// Nodes without a fresh and whole answer, by what is wrong with it.
    pub gaps: BTreeMap<Gap, BTreeSet<String>>,
}

/// One way into one account, on every node where it is alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// The account's name.
    pub account: String,
    /// Whether our data manages the account.
    pub management: Management,
    /// Whether it has sudo.
    pub sudo: bool,
    /// Whether it has that through a rule or a group that is not managed, although the account is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmanaged_sudo: bool,
    /// The key; none for a password, and for an account that has only sudo.
    pub key: Option<AuthorizedKey>,
    /// Whether it is the password.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub password: bool,
    /// Why sshd refuses the key or the password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub barred: Option<String>,
    /// The nodes.
    pub nodes: BTreeSet<String>,
}

/// What is wrong with a node's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Gap {
    /// There is none.
    Missing,
    /// The last run took no inventory, or runs have stopped.
    Old,
    /// It leaves accounts or keys out.
    Partial,
}

/// Which logins to show. Every part that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    /// The account's name.
    pub user: Option<String>,
    /// The key.
    pub key: Option<KeyQuery>,
}

/// How a person names a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyQuery {
    /// Any of exactly these keys.
    Exact(BTreeSet<Fingerprint>),
    /// Any key with this text in its comment or fingerprint, in any case.
    Text(String),
}

/// Text that is meant as a key but names none. Searching for it would wrongly find nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not a whole SSH public key; give the full line, its SHA256: fingerprint, or a part of its comment")]
pub struct InvalidKeyQuery;

impl FleetAccess {
    /// The nodes whose whole reports [`FleetAccess::new`] needs, beside those that were read earlier.
    pub fn reports_needed<'a>(nodes: &'a [NodeRow], earlier: &Reports) -> BTreeSet<&'a str> {
        let groups = group_by(nodes, |node| node.access);
        let speakers = groups.iter().flat_map(|(hash, members)| speakers(members).map(move |node| (node, *hash)));
        speakers.filter(|(node, hash)| answer(earlier, node, Some(*hash)).is_none()).map(|(node, _)| node).collect()
    }

    /// Groups the inventories of the overview's nodes.
    pub fn new(overview: &Overview, reports: &Reports, query: &Query) -> Self {
        let mut logins = BTreeMap::<_, Vec<String>>::new();
        let mut unknowns = BTreeMap::<_, BTreeSet<String>>::new();
        let mut gaps = BTreeMap::<_, BTreeSet<String>>::new();
        for (hash, members) in group_by(&overview.nodes, |node| Some(node.access)) {
            let answers = answers(hash, &members, reports);
            for node in &members {
                if let Some(gap) = gap(node, &answers) {
                    gaps.entry(gap).or_default().insert(node.name.clone());
                }
            }
            let nodes = || members.iter().map(|node| node.name.clone());
            for unknown in answers.iter().flat_map(|answer| &answer.inventory.unknowns) {
                unknowns.entry(unknown.clone()).or_default().extend(nodes());
            }
            for account in answers.iter().flat_map(|answer| &answer.inventory.accounts) {
                for key in query.ways_into(account) {
                    logins.entry(Login::new(account, key)).or_default().extend(nodes());
                }
            }
        }
        let logins = logins.into_iter().map(|(login, nodes)| Login { nodes: nodes.into_iter().collect(), ..login });
        Self { doubts: overview.doubts.clone(), nodes: overview.nodes.len(), logins: logins.collect(), unknowns, gaps }
    }

    /// The accounts that left the data but can still log in, each with its nodes.
    pub fn abandoned(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut accounts = BTreeMap::<_, BTreeSet<_>>::new();
        for login in self.logins.iter().filter(|login| login.management == Management::Abandoned && login.is_open()) {
            accounts.entry(login.account.clone()).or_default().extend(login.nodes.iter().cloned());
        }
        accounts
    }
}

impl Login {
    /// The key's own status where it has one, and otherwise the account's.
    pub fn status(&self) -> Management {
        match self.key.as_ref().and_then(|key| key.origin) {
            Some(Origin::Unmanaged) if self.management == Management::Managed => Management::Unmanaged,
            Some(Origin::Values | Origin::Repo) if self.management == Management::Unmanaged => Management::Managed,
            _ => self.management,
        }
    }

    /// Where a managed key is declared, for people.
    pub fn source(&self) -> Option<&'static str> {
        match self.key.as_ref()?.origin.filter(|_| self.status() == Management::Managed)? {
            Origin::Values => Some("values"),
            Origin::Repo => Some("repo"),
            Origin::Unmanaged => None,
        }
    }

    /// What bars or narrows it, for people; empty if nothing does.
    pub fn note(&self) -> String {
        match (&self.barred, &self.key) {
            (Some(why), Some(_)) => format!("barred: {why}"),
            (Some(why), None) => format!("not over SSH: {why}"),
            (None, key) => key.as_ref().map(|key| key.limits.clone()).unwrap_or_default(),
        }
    }

    /// Whether someone can log in so, if only at the console.
    fn is_open(&self) -> bool {
        self.password || (self.key.is_some() && self.barred.is_none())
    }

    fn new(account: &Account, key: Option<&AuthorizedKey>) -> Self {
        Self {
            account: account.name.clone(),
            management: account.management,
            sudo: account.sudo,
            unmanaged_sudo: account.unmanaged_sudo,
            key: key.cloned(),
            password: key.is_none() && account.password,
            barred: key.map_or(&account.password_barred, |key| &key.barred).clone(),
            nodes: BTreeSet::new(),
        }
    }
}

impl Query {
    /// The account's keys that match, and `None` for its password or, if it has nothing else, its sudo.
    fn ways_into<'a>(&self, account: &'a Account) -> impl Iterator<Item = Option<&'a AuthorizedKey>> {
        let is_wanted = self.user.as_ref().is_none_or(|user| *user == account.name);
        let ways = account.keys.iter().map(Some).chain((account.password || account.keys.is_empty()).then_some(None));
        ways.filter(move |key| {
            is_wanted && self.key.as_ref().is_none_or(|query| key.is_some_and(|key| query.matches(key)))
        })
    }
}

impl KeyQuery {
    fn matches(&self, key: &AuthorizedKey) -> bool {
        match self {
            Self::Exact(fingerprints) => fingerprints.contains(&key.fingerprint),
            Self::Text(text) => {
                [key.comment.as_str(), key.fingerprint.as_str()].iter().any(|part| part.to_lowercase().contains(text))
            }
        }
    }
}

impl std::str::FromStr for KeyQuery {
    type Err = InvalidKeyQuery;

    fn from_str(text: &str) -> Result<Self, InvalidKeyQuery> {
        let text = text.trim();
        let keys: BTreeSet<_> = ssh_key::find_all(text).chain(ssh_key::fingerprint_of(text)).collect();
        // Every encoded public key starts with the length of its type's name.
        let is_key = |word: &str| word.starts_with("AAAA") || word.starts_with("MD5:");
        if !keys.is_empty() {
            Ok(Self::Exact(keys))
        } else if text.is_empty() || text.split_whitespace().any(is_key) {
            Err(InvalidKeyQuery)
        } else {
            Ok(Self::Text(text.to_lowercase()))
        }
    }
}

#[derive(PartialEq)]
struct Answer<'a> {
    inventory: &'a Inventory,
    is_whole: bool,
}

/// What a group's speakers say that the inventory with this hash holds.
fn answers<'a>(hash: Option<ShortHash>, members: &[&NodeRow], reports: &'a Reports) -> Vec<Answer<'a>> {
    let mut answers: Vec<_> = speakers(members).filter_map(|node| answer(reports, node, hash)).collect();
    answers.dedup();
    answers
}

fn answer<'a>(reports: &'a Reports, node: &str, hash: Option<ShortHash>) -> Option<Answer<'a>> {
    let report = reports.get(node)?;
    let summary = report.status.access.filter(|summary| Some(summary.hash) == hash)?;
    let inventory = report.details.access.as_ref()?;
    Some(Answer { inventory, is_whole: inventory.omitted == 0 && !summary.incomplete })
}

fn gap(node: &NodeRow, answers: &[Answer]) -> Option<Gap> {
    let have_runs_stopped =
        node.state == State::Stale || matches!(node.reason, Some(Reason::Paused | Reason::NodeNotReady));
    if answers.is_empty() {
        Some(Gap::Missing)
    } else if have_runs_stopped || node.access_checked_at < node.last_run {
        Some(Gap::Old)
    } else {
        answers.iter().any(|answer| !answer.is_whole).then_some(Gap::Partial)
    }
}
