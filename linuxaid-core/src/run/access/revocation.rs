//! Taking revoked keys out of every account, and ending the sessions that they opened.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{key_file, sessions, state, survey::Survey};
use crate::model::names::Fingerprint;
use crate::ports::host::{FileError, NodeHost};
use crate::run::paths::RUNTIME;

/// What one sweep for revoked keys did.
#[derive(Default)]
pub struct Sweep {
    pub removals: Vec<Removal>,
    /// What became of sessions, each as a sentence.
    pub notes: Vec<String>,
    /// A session that a revoked key may have opened and that goes on, as a sentence.
    pub open_session: Option<String>,
}

/// A revoked key that was found in a file.
pub struct Removal {
    pub key: Fingerprint,
    pub path: String,
    /// Whether the file could be written without it.
    pub result: Result<(), FileError>,
}

/// What access-only work tells a run that is under way, whose data may still hold the keys.
#[derive(Serialize, Deserialize)]
struct Notice {
    at: Timestamp,
    keys: BTreeSet<Fingerprint>,
}

/// The keys go first, so that no session can be opened behind the search for them.
pub async fn sweep(survey: &Survey<'_>, revoked: &BTreeSet<Fingerprint>) -> Sweep {
    let (host, mut sweep) = (survey.reader.host, Sweep::default());
    if revoked.is_empty() {
        return sweep;
    }
    // The accounts that held a revoked key, for as long as they have a session that no record explains.
    let suspects_file = format!("{RUNTIME}/suspects.json");
    let earlier: BTreeSet<String> = state::load(host, &suspects_file).await.ok().flatten().unwrap_or_default();
    let mut suspects = earlier.clone();
    let key_files = survey.key_files().await;
    for account in &survey.accounts {
        for path in &key_files[&account.name] {
            // What cannot be read is the inventory's to report.
            let Ok(Some(mut file)) = host.read(path, account.uid).await else { continue };
            let keys = key_file::remove(&mut file.content, revoked);
            if !keys.is_empty() {
                let result = host.write(path, &file).await;
                let removal = |key| Removal { key, path: path.clone(), result: result.clone() };
                sweep.removals.extend(keys.into_iter().map(removal));
                let sharing = key_files.iter().filter(|(_, paths)| paths.contains(path));
                suspects.extend(sharing.map(|(name, _)| name.clone()));
            }
        }
    }

    let ending = sessions::end_of_keys(host, &survey.accounts, revoked).await;
    let describe = |untold: &sessions::Untold| {
        let (account, process) = (&untold.account, untold.process);
        format!(
            "The journal does not say which key opened the session of {account} with process {process}, so it goes on."
        )
    };
    sweep.notes.extend(ending.notes().chain(ending.untold.iter().map(describe)));
    let suspicious = || ending.untold.iter().filter(|untold| suspects.contains(&untold.account));
    sweep.open_session = ending.failure.clone().or(suspicious().next().map(describe));
    let suspects: BTreeSet<_> = suspicious().map(|untold| untold.account.clone()).collect();
    if suspects != earlier
        && let Err(error) = state::store(host, &suspects_file, &suspects).await
    {
        sweep.notes.push(format!("{error}."));
    }
    sweep
}

/// Tells a run that is under way of keys that are revoked now.
pub async fn announce(host: &dyn NodeHost, keys: &BTreeSet<Fingerprint>) -> Result<(), FileError> {
    state::store(host, &notice_file(), &Notice { at: host.now(), keys: keys.clone() }).await
}

/// The keys that were announced since then. An older notice may name a key that is no longer revoked.
pub async fn announced_since(host: &dyn NodeHost, then: Timestamp) -> BTreeSet<Fingerprint> {
    let notice: Option<Notice> = state::load(host, &notice_file()).await.ok().flatten();
    notice.filter(|notice| notice.at >= then).map(|notice| notice.keys).unwrap_or_default()
}

fn notice_file() -> String {
    format!("{RUNTIME}/revoked.json")
}

impl Removal {
    pub fn describe(&self) -> String {
        match &self.result {
            Ok(()) => format!("Removed the revoked key {} from {}.", self.key, self.path),
            Err(error) => format!("The revoked key {} could not be removed: {error}.", self.key),
        }
    }
}
