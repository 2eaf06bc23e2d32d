//! Why sshd refuses an account, a key file or a key on every connection. In doubt it does not.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;

use super::{accounts::LocalAccount, deny_list, key_file::Entry, sshd::Sshd};
use crate::model::{names::Fingerprint, wildcard};
use crate::ports::host::{NodeHost, ROOT, Stat};

/// A reason for which a login is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bar {
    /// Someone shut this very account or key out.
    Meant(String),
    /// A setting does, which may have been made without a thought of it.
    Setting(String),
    /// The key is in no file that this sshd reads.
    NotRead,
}

/// Judges by the settings of one sshd.
pub struct Judge<'a> {
    host: &'a dyn NodeHost,
    pub sshd: &'a Sshd,
    zone: TimeZone,
    /// The keys of each file that `RevokedKeys` names; none for one that is missing.
    deny_lists: BTreeMap<&'a str, Option<BTreeSet<Fingerprint>>>,
}

impl Bar {
    pub fn why(&self) -> &str {
        match self {
            Self::Meant(why) | Self::Setting(why) => why,
            Self::NotRead => "AuthorizedKeysFile",
        }
    }
}

impl<'a> Judge<'a> {
    pub async fn new(host: &'a dyn NodeHost, sshd: &'a Sshd) -> Self {
        let zone = host.read("/etc/localtime", ROOT).await.ok().flatten();
        let zone = zone.and_then(|file| TimeZone::tzif("local", &file.content).ok()).unwrap_or(TimeZone::UTC);
        let mut deny_lists = BTreeMap::new();
        for path in sshd.named("revokedkeys") {
            if let Ok(file) = host.read(path, ROOT).await {
                deny_lists.insert(path, file.map(|file| deny_list::keys(&file.content)));
            }
        }
        Self { host, sshd, zone, deny_lists }
    }

    /// What keeps the account out, however it authenticates.
    pub async fn account(&self, account: &LocalAccount) -> Option<Bar> {
        let uses_pam = self.is_always("usepam", account, "no", &["yes"]);
        if account.expired || (account.inactive && uses_pam) {
            return Some(Bar::Meant("account expired".to_owned()));
        }
        if !self.sshd.has_file {
            return None;
        }
        let groups: Vec<_> = account.groups.iter().map(String::as_str).collect();
        // A pattern such as `alice@10.*` fits on some connections.
        let fits = |pattern: &str, from_anywhere: bool| {
            let (name, from) = pattern.rsplit_once('@').unwrap_or((pattern, "*"));
            wildcard::matches(name, &account.name) && (from == "*" || !from_anywhere)
        };
        let fits_group = |pattern: &&str| groups.iter().any(|group| wildcard::matches(pattern, group));
        let always =
            |keyword, bars: &dyn Fn(&[&str]) -> bool| self.sshd.lists(keyword, account).iter().all(|it| bars(it));
        first_setting([
            (account.locked && !uses_pam, "password locked, and UsePAM no"),
            (self.host.exists(&account.shell).await == Ok(false), "shell does not exist"),
            (always("denyusers", &|list| list.iter().any(|it| fits(it, true))), "DenyUsers"),
            (always("allowusers", &|list| !list.is_empty() && !list.iter().any(|it| fits(it, false))), "AllowUsers"),
            (always("denygroups", &|list| list.iter().any(fits_group)), "DenyGroups"),
            (always("allowgroups", &|list| !list.is_empty() && !list.iter().any(fits_group)), "AllowGroups"),
            (self.is_always("refuseconnection", account, "no", &["yes"]), "RefuseConnection"),
            (self.root_login_is(account, &["no"]), "PermitRootLogin no"),
        ])
    }

    /// What keeps the password of an account out that may log in.
    pub fn password(&self, account: &LocalAccount) -> Option<Bar> {
        let is_off = |keyword| self.is_always(keyword, account, "yes", &["no"]);
        let has_no_prompt = is_off("kbdinteractiveauthentication") || self.is_always("usepam", account, "no", &["no"]);
        let keys_only = ["no", "prohibit-password", "without-password", "forced-commands-only"];
        let is_asked = |methods: &str| methods.contains("password") || methods.contains("keyboard-interactive");
        let bar = first_setting([
            (is_off("passwordauthentication") && has_no_prompt, "PasswordAuthentication no"),
            (self.root_login_is(account, &keys_only), "PermitRootLogin"),
            (!self.has_methods(account, is_asked), "AuthenticationMethods"),
        ]);
        bar.filter(|_| self.sshd.has_file)
    }

    /// What makes sshd pass over a key file.
    pub async fn file(&self, path: &str, account: &LocalAccount) -> Option<Bar> {
        // The file and the directories above it, up to the home directory.
        let (mut stats, mut place) = (Vec::new(), path);
        while self.sshd.has_file && !place.is_empty() {
            stats.push(self.host.stat(place).await.ok()?.filter(|stat| !stat.is_link)?);
            let is_home = place == account.home.trim_end_matches('/');
            place = if is_home { "" } else { place.rsplit_once('/')?.0 };
        }
        // Debian's sshd lets a group write that has no other member.
        let own_gids = Some(&account.own_gids).filter(|_| stats.iter().any(|stat| stat.mode & 0o020 != 0));
        let own_gids = if own_gids.is_some() && self.host.exists("/etc/debian_version").await == Ok(true) {
            own_gids
        } else {
            None
        };
        let is_loose = |stat: &Stat| {
            let group_writes = stat.mode & 0o020 != 0 && own_gids.is_none_or(|gids| !gids.contains(&stat.group));
            ![ROOT, account.uid].contains(&stat.user) || stat.mode & 0o002 != 0 || group_writes
        };
        // The group's bits also bound what an ACL gives.
        let is_closed = |(index, stat): (usize, &Stat)| {
            let needed = if index == 0 { 0o044 } else { 0o011 };
            ![ROOT, stat.user].contains(&account.uid) && stat.mode & needed == 0
        };
        first_setting([
            (stats.iter().enumerate().any(is_closed), "key file not readable by the account"),
            (!self.is_always("strictmodes", account, "yes", &["no"]) && stats.iter().any(is_loose), "StrictModes"),
        ])
    }

    /// What keeps one line of a key file out.
    pub fn key(&self, entry: &Entry, account: &LocalAccount) -> Option<Bar> {
        let always = |keyword, bars: &dyn Fn(&str) -> bool| {
            self.sshd.values(keyword, account).iter().all(|words| words.first().is_some_and(|word| bars(word)))
        };
        let deny_list = |path: &str| self.deny_lists.get(path);
        if entry.expires_at(&self.zone).is_some_and(|time| time < self.host.now()) {
            return Some(Bar::Meant("expiry-time".to_owned()));
        }
        if always("revokedkeys", &|path| {
            deny_list(path).into_iter().flatten().any(|it| it.contains(&entry.fingerprint))
        }) {
            return Some(Bar::Meant("RevokedKeys".to_owned()));
        }
        let is_forced = entry.limits().any(|limit| limit == "command") || entry.is_authority();
        let suffices =
            |methods: &str| methods.contains("publickey") && (account.password || !methods.contains("password"));
        first_setting([
            (entry.has_bad_options(), "bad key options"),
            (self.is_always("pubkeyauthentication", account, "yes", &["no"]), "PubkeyAuthentication no"),
            (always("revokedkeys", &|path| deny_list(path) == Some(&None)), "RevokedKeys file does not exist"),
            (!self.has_methods(account, suffices), "AuthenticationMethods"),
            (!is_forced && self.root_login_is(account, &["no", "forced-commands-only"]), "PermitRootLogin"),
            (
                !entry.is_authority() && always("pubkeyacceptedalgorithms", &|list| !accepts(list, &entry.kind)),
                "PubkeyAcceptedAlgorithms",
            ),
        ])
    }

    /// Whether the setting is one of `values` on every connection.
    fn is_always(&self, keyword: &str, account: &LocalAccount, default: &str, values: &[&str]) -> bool {
        let is_one = |word: &str| values.iter().any(|value| value.eq_ignore_ascii_case(word));
        self.sshd.values(keyword, account).iter().all(|words| is_one(words.first().map_or(default, String::as_str)))
    }

    fn root_login_is(&self, account: &LocalAccount, values: &[&str]) -> bool {
        account.uid == ROOT && self.is_always("permitrootlogin", account, "prohibit-password", values)
    }

    /// Whether `AuthenticationMethods` has such a list of methods on some connection.
    fn has_methods(&self, account: &LocalAccount, is_wanted: impl Fn(&str) -> bool) -> bool {
        let values = self.sshd.values("authenticationmethods", account);
        values.iter().any(|lists| lists.is_empty() || lists.iter().any(|list| list == "any" || is_wanted(list)))
    }
}

fn first_setting<const N: usize>(bars: [(bool, &str); N]) -> Option<Bar> {
    bars.into_iter().find(|(holds, _)| *holds).map(|(_, why)| Bar::Setting(why.to_owned()))
}

/// Whether a value of `PubkeyAcceptedAlgorithms` leaves a key of this type a way to sign.
fn accepts(list: &str, kind: &str) -> bool {
    let webauthn = format!("webauthn-{kind}");
    let algorithms = match kind {
        "ssh-rsa" => vec!["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"],
        _ => vec![kind, &webauthn],
    };
    let is_listed = |list: &str, algorithm: &str| wildcard::list_matches(list.split(','), &[algorithm]);
    // Those that are on by default in every release.
    let mut defaults = algorithms.iter().filter(|it| **it != "ssh-rsa" && **it != webauthn);
    match list.split_at_checked(1) {
        Some(("+" | "^", _)) => true,
        Some(("-", removed)) => defaults.any(|algorithm| !is_listed(removed, algorithm)),
        _ => {
            let mut usable = algorithms.iter().filter(|it| **it != webauthn || kind.starts_with("sk-ecdsa"));
            usable.any(|algorithm| is_listed(list, algorithm))
        }
    }
}
