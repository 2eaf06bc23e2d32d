//! The local accounts in `/etc/passwd`, `/etc/shadow` and `/etc/group`.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::Reader;

const SECONDS_PER_DAY: i64 = 86_400;
/// The sources in `nsswitch.conf` that ask no other machine.
const LOCAL_SOURCES: [&str; 6] = ["files", "compat", "systemd", "altfiles", "usrfiles", "cache"];

pub struct LocalAccount {
    pub name: String,
    pub uid: u32,
    pub home: String,
    /// The ids of its groups.
    pub gids: BTreeSet<u32>,
    /// The names of its groups.
    pub groups: Vec<String>,
    /// It has a password that works, or needs none.
    pub password: bool,
    /// Its expiry date is past, which stops keys as well as passwords.
    pub expired: bool,
}

/// The accounts, by name. Of two entries with one name the first counts, as for `getpwnam`.
pub async fn read(reader: &mut Reader<'_>) -> Vec<LocalAccount> {
    let passwd = reader.text(&["/etc/passwd"]).await;
    let shadow = reader.text(&["/etc/shadow"]).await;
    let group = reader.text(&["/etc/group"]).await;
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
    let account = |row: Vec<&str>| {
        let [name, hash, uid, gid, ..] = row[..] else { return None };
        let shadowed = |index: usize| shadow.get(name).and_then(|row| row.get(index)).copied();
        let gids: BTreeSet<u32> =
            gids_of_members.get(name).into_iter().flatten().copied().chain(gid.parse().ok()).collect();
        let groups = gids.iter().filter_map(|gid| names_of_gids.get(gid)).flatten();
        Some(LocalAccount {
            name: name.to_owned(),
            uid: uid.parse().ok()?,
            home: (*row.get(5).unwrap_or(&"")).to_owned(),
            groups: groups.map(|&name| name.to_owned()).collect(),
            gids,
            password: is_usable(if hash == "x" { shadowed(1).unwrap_or(hash) } else { hash }),
            expired: shadowed(7).and_then(|day| day.parse().ok()).is_some_and(|day| (1..today).contains(&day)),
        })
    };
    let accounts: BTreeMap<_, _> = rows(&passwd).rev().filter_map(account).map(|it| (it.name.clone(), it)).collect();
    if accounts.is_empty() {
        reader.missed("/etc/passwd lists no account");
    }
    if rows(&passwd).any(|row| row[0].starts_with('+')) {
        reader.unknowns.insert("/etc/passwd takes further accounts from NIS.".to_owned());
    }
    note_directory_services(reader).await;
    accounts.into_values().collect()
}

async fn note_directory_services(reader: &mut Reader<'_>) {
    let switch = reader.text(&["/etc/nsswitch.conf", "/usr/etc/nsswitch.conf"]).await;
    for (database, sources) in switch.lines().filter_map(|line| line.split('#').next()?.split_once(':')) {
        let what = match database.trim() {
            "passwd" => "accounts",
            "sudoers" => "sudo rules",
            _ => continue,
        };
        let is_service = |word: &&str| !word.contains(['[', ']', '=']) && !LOCAL_SOURCES.contains(word);
        for source in sources.split_ascii_whitespace().filter(is_service) {
            reader.unknowns.insert(format!("The directory service {source} may supply further {what}."));
        }
    }
}

fn rows(text: &str) -> impl DoubleEndedIterator<Item = Vec<&str>> {
    let lines = text.split('\n').map(str::trim_ascii_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| line.split(':').collect())
}

/// Whether some password fits `hash`: it is empty, or has one of the forms that `crypt` gives.
fn is_usable(hash: &str) -> bool {
    hash.is_empty() || hash.starts_with(['$', '_']) || (hash.len() >= 13 && !hash.starts_with(['!', '*']))
}
