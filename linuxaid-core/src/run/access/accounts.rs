//! The local accounts in `/etc/passwd`, `/etc/shadow` and `/etc/group`, and in the other sources on the host itself.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join3;

use super::reader::Reader;
use crate::ports::host::Command;

const SECONDS_PER_DAY: i64 = 86_400;
/// The sources in `nsswitch.conf` that stand for the files in `/etc`.
const FILE_SOURCES: [&str; 2] = ["files", "compat"];
/// The other sources that ask no other machine, and can therefore be listed.
const LOCAL_SOURCES: [&str; 6] = ["systemd", "altfiles", "usrfiles", "cache", "db", "extrausers"];

#[derive(Clone)]
pub struct LocalAccount {
    pub name: String,
    pub uid: u32,
    pub home: String,
    pub shell: String,
    /// The ids of its groups.
    pub gids: BTreeSet<u32>,
    /// The names of its groups.
    pub groups: Vec<String>,
    /// It has a password that works, or needs none.
    pub password: bool,
    /// Its password starts with `!`.
    pub locked: bool,
    /// Its expiry date is past, which stops keys as well as passwords.
    pub expired: bool,
    /// Its password ran out so long ago that PAM takes the account for inactive.
    pub inactive: bool,
    /// The ids of the groups that have no other member.
    pub own_gids: BTreeSet<u32>,
}

/// The accounts, by name. Of two entries with one name the first counts, as for `getpwnam`.
pub async fn read(reader: &mut Reader<'_>) -> Vec<LocalAccount> {
    let [passwd, shadow, group] = databases(reader).await;
    let today = reader.host.now().as_second() / SECONDS_PER_DAY;
    let shadow: BTreeMap<_, _> = rows(&shadow).rev().map(|row| (row[0], row)).collect();
    let mut names_of_gids: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    let mut gids_of_members: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for row in rows(&group) {
        let Some(gid) = row.get(2).and_then(|gid| gid.parse().ok()) else { continue };
        names_of_gids.entry(gid).or_default().push(row[0]);
        for member in row.get(3).unwrap_or(&"").split(',') {
            gids_of_members.entry(member.trim()).or_default().push(gid);
        }
    }
    let mut members_of_gids: BTreeMap<u32, BTreeSet<&str>> = BTreeMap::new();
    let primary = rows(&passwd).filter_map(|row| Some((row[0], row.get(3)?.parse().ok()?)));
    let further = gids_of_members.iter().flat_map(|(name, gids)| gids.iter().map(|gid| (*name, *gid)));
    for (name, gid) in primary.chain(further).filter(|(name, _)| !name.is_empty()) {
        members_of_gids.entry(gid).or_default().insert(name);
    }
    let account = |row: Vec<&str>| {
        let [name, hash, uid, gid, ..] = row[..] else { return None };
        let shadowed = |index: usize| shadow.get(name).and_then(|row| row.get(index)).copied();
        let gids: BTreeSet<u32> =
            gids_of_members.get(name).into_iter().flatten().copied().chain(gid.parse().ok()).collect();
        let groups = gids.iter().filter_map(|gid| names_of_gids.get(gid)).flatten();
        let hash = if hash == "x" { shadowed(1).unwrap_or(hash) } else { hash };
        let day = |index| shadowed(index)?.parse::<i32>().ok().map(i64::from).filter(|day| *day >= 0);
        let last_active_day = || Some(day(2).filter(|changed| *changed > 0)? + day(4)? + day(6)?);
        Some(LocalAccount {
            name: name.to_owned(),
            uid: uid.parse().ok()?,
            home: (*row.get(5).unwrap_or(&"")).to_owned(),
            groups: groups.map(|&name| name.to_owned()).collect(),
            shell: (*row.get(6).filter(|shell| !shell.is_empty()).unwrap_or(&"/bin/sh")).to_owned(),
            own_gids: gids
                .iter()
                .copied()
                .filter(|gid| members_of_gids.get(gid).is_some_and(|it| it.len() == 1))
                .collect(),
            gids,
            password: is_usable(hash),
            locked: hash.starts_with('!'),
            expired: day(7).is_some_and(|day| (1..today).contains(&day)),
            inactive: last_active_day().is_some_and(|day| day < today),
        })
    };
    let accounts: BTreeMap<_, _> = rows(&passwd).rev().filter_map(account).map(|it| (it.name.clone(), it)).collect();
    if accounts.is_empty() {
        reader.missed("/etc/passwd lists no account");
    }
    if rows(&passwd).any(|row| row[0].starts_with('+')) {
        reader.other_way("/etc/passwd takes further accounts from NIS.".to_owned());
    }
    accounts.into_values().collect()
}

/// The rows of `passwd`, `shadow` and `group`, from each local source in the order of `nsswitch.conf`.
async fn databases(reader: &mut Reader<'_>) -> [String; 3] {
    let (host, switch) = (reader.host, reader.text(&["/etc/nsswitch.conf", "/usr/etc/nsswitch.conf"]).await);
    let sources = |database: &str| {
        let mut lines = switch.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
        let words = lines.find(|(name, _)| name.trim() == database).map_or("files", |(_, words)| words);
        Vec::from_iter(words.split_ascii_whitespace().filter(|word| !word.contains(['[', ']', '='])))
    };
    let is_remote = |source: &&str| !FILE_SOURCES.contains(source) && !LOCAL_SOURCES.contains(source);
    for source in sources("passwd").into_iter().filter(is_remote) {
        reader.other_way(format!("The directory service {source} may supply further accounts."));
    }
    for (database, what) in [("group", "members of groups"), ("sudoers", "sudo rules")] {
        for source in sources(database).into_iter().filter(is_remote) {
            reader.unknowns.insert(format!("The directory service {source} may supply further {what}."));
        }
    }
    let list = |database: &'static str| {
        let local = Vec::from_iter(sources(database).into_iter().filter(|source| LOCAL_SOURCES.contains(source)));
        let comes_first = sources(database).first().is_some_and(|source| LOCAL_SOURCES.contains(source));
        async move {
            let service = local.join(" ");
            let command = Command::quick(["getent", "--service", &service, database]);
            let answer = if local.is_empty() { None } else { Some(host.probe(&command).await) };
            (database, service, comes_first, answer)
        }
    };
    let mut texts = <[String; 3]>::default();
    let answers: [_; 3] = join3(list("passwd"), list("shadow"), list("group")).await.into();
    for (text, (database, service, comes_first, answer)) in texts.iter_mut().zip(answers) {
        *text = reader.text(&[&format!("/etc/{database}")]).await;
        match answer {
            Some(answer) if !answer.succeeded() => {
                reader.missed(format_args!("getent cannot list {database} of {service}"))
            }
            Some(answer) if comes_first => *text = format!("{}\n{text}", answer.output),
            Some(answer) => *text = format!("{text}\n{}", answer.output),
            None => {}
        }
    }
    texts
}

fn rows(text: &str) -> impl DoubleEndedIterator<Item = Vec<&str>> {
    let lines = text.split('\n').map(str::trim_ascii_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| line.split(':').collect())
}

/// Whether some password fits `hash`: it is empty, or has one of the forms that `crypt` gives.
fn is_usable(hash: &str) -> bool {
    hash.is_empty() || hash.starts_with(['$', '_']) || (hash.len() >= 13 && !hash.starts_with(['!', '*']))
}
