//! Whether a run has locked someone out whom the data gives a key.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::survey::{Credentials, HeldKey, Survey, common_bar};
use super::{bars::Bar, logins::Aftermath, look::Look, sshd::Sshd};
use crate::model::{inventory::Origin, names::Fingerprint};
use crate::ports::host::NodeHost;

/// Who could log in before a run, and by which settings.
#[derive(Serialize, Deserialize)]
pub struct Admission {
    sshds: Vec<Sshd>,
    /// Accounts with their keys.
    admitted: BTreeSet<(String, Fingerprint)>,
    /// Those of the keys that the data gave.
    given: BTreeSet<(String, Fingerprint)>,
}

impl Admission {
    pub fn of(look: &Look) -> Self {
        Self { sshds: look.sshds.clone(), admitted: admitted(&look.sshds, &look.credentials), given: given(look) }
    }

    /// The accounts with a key of the data that sshd refuses `now`, by the reason.
    ///
    /// The key counts if it worked before, or is new and would work by the settings of before.
    pub async fn lost(&self, host: &dyn NodeHost, after: &Aftermath) -> BTreeMap<String, BTreeSet<String>> {
        let (now, declared) = (&after.look, &after.declared.accounts);
        let mut as_before = Survey { sshds: self.sshds.clone(), ..Survey::take(host).await };
        let would_be = admitted(&self.sshds, &as_before.credentials(&BTreeSet::new()).await);
        let given = given(now);
        let mut lost = BTreeMap::<_, BTreeSet<_>>::new();
        for login @ (account, key) in self.admitted.union(&would_be) {
            let bar = match now.credentials.get(account).and_then(|it| it.keys.get(key)) {
                Some(held) => refusal(&now.sshds, held).filter(|_| given.contains(login)),
                // It is still in a file that sshd no longer reads, and no program stands in for that.
                None => Some(&Bar::NotRead).filter(|_| {
                    would_be.contains(login)
                        && (self.given.contains(login) || declared.get(account).is_some_and(|it| it.contains(key)))
                        && now.sshds.iter().all(|sshd| sshd.named("authorizedkeyscommand").next().is_none())
                }),
            };
            if let Some(bar) = bar.filter(|bar| !matches!(bar, Bar::Meant(_))) {
                lost.entry(bar.why().to_owned()).or_default().insert(account.clone());
            }
        }
        lost
    }
}

fn given(look: &Look) -> BTreeSet<(String, Fingerprint)> {
    let keys = look.inventory.accounts.iter().flat_map(|account| account.keys.iter().map(move |key| (account, key)));
    let given = keys.filter(|(_, key)| key.origin != Some(Origin::Unmanaged) && !key.revoked);
    given.map(|(account, key)| (account.name.clone(), key.fingerprint.clone())).collect()
}

fn admitted(sshds: &[Sshd], credentials: &BTreeMap<String, Credentials>) -> BTreeSet<(String, Fingerprint)> {
    let keys = credentials.iter().flat_map(|(account, it)| it.keys.iter().map(move |key| (account, key)));
    let admitted = keys.filter(|(_, (_, held))| refusal(sshds, held).is_none());
    admitted.map(|(account, (key, _))| (account.clone(), key.clone())).collect()
}

/// What keeps a key out after the next reload, or else after the next restart.
fn refusal<'a>(sshds: &[Sshd], held: &'a HeldKey) -> Option<&'a Bar> {
    let among = |counts: fn(&Sshd) -> bool| {
        common_bar(sshds.iter().zip(&held.bars).filter(|(sshd, _)| counts(sshd)).map(|(_, bar)| bar))
    };
    among(|sshd| sshd.is_running).or_else(|| among(|sshd| sshd.is_configured))
}
