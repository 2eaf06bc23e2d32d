//! Writing down what Puppet is about to change, and then what it left.

use std::collections::{BTreeMap, BTreeSet};

use super::book::{Account, Attribute, Before, Earlier, File, Grant, Ledger, Origin, Setting, Standing};
use super::files::{self, Found};
use super::{Scene, declared::Wanted, users::LOCKED_DAY};
use crate::model::{assignment::Mode, hash::ShortHash};
use crate::ports::host::FileError;

/// Accounts below this are the system's, which packages make.
const FIRST_PERSON: u32 = 1000;

/// Adds what the catalog declares for the first time, with what is there now.
pub async fn before(scene: Scene<'_>, ledger: &mut Ledger, earlier: &Earlier) -> Result<(), FileError> {
    let given = ShortHash::of(&(&scene.inputs.program, &scene.inputs.data));
    // Puppet may outlive this pod, and what it writes then must not pass for someone else's change.
    let may_change = std::mem::replace(&mut ledger.given, given) != given;
    note_accounts(scene, ledger, earlier, may_change);
    note_grants(scene, ledger, earlier).await;
    if scene.mode == Mode::Enforce {
        note_files(scene, ledger, earlier, may_change).await?;
        let managed = scene.declared.resources.iter().filter(|(_, is_present)| **is_present);
        ledger.resources.extend(managed.map(|(resource, _)| resource.clone()));
    }
    Ok(())
}

/// Adds what Puppet wrote, and forgets what it did not get to.
pub async fn after(Scene { host, declared, users, .. }: Scene<'_>, ledger: &mut Ledger, has_failed: bool) {
    ledger.accounts.retain(|name, account| {
        let Some(user) = users.accounts.get(name) else { return false };
        if let Some(resource) = declared.accounts.get(name).filter(|_| !declared.holds(name)) {
            account.uid = Some(user.uid);
            for (attribute, setting) in account.settings.iter_mut().filter(|(it, _)| resource.get(it.name()).is_some())
            {
                setting.written = Some(user.get(*attribute).clone());
            }
        }
        true
    });
    for (path, file) in declared.applied_files() {
        let Some(entry) = ledger.files.get_mut(path) else { continue };
        let is_replaced = matches!(file.wanted, Wanted::Absent | Wanted::Directory);
        let is_watched = entry.in_values && !is_replaced && (file.wanted == Wanted::Exact || entry.written.is_none());
        let mut is_void = is_replaced && !has_failed;
        if (is_watched || has_failed)
            && let Ok(found) = Found::at(host, path).await
        {
            let is_untouched = found != Found::Other && found.describe() == entry.before;
            is_void |= is_untouched && (has_failed || found == Found::Nothing);
            entry.written = if is_watched { found.hash() } else { entry.written };
        }
        if is_void {
            ledger.files.remove(path);
        }
    }
}

fn note_accounts(scene: Scene<'_>, ledger: &mut Ledger, earlier: &Earlier, may_change: bool) {
    let Scene { declared, users, inputs, .. } = scene;
    ledger.accounts.retain(|name, account| {
        let is_same = |uid| account.uid.is_none_or(|noted| noted == uid) || declared.accounts.contains_key(name);
        users.accounts.get(name).is_some_and(|user| is_same(user.uid))
    });
    for (name, resource) in declared.accounts.iter().filter(|(name, _)| !declared.holds(name)) {
        let user = users.accounts.get(name);
        // Nothing but its date tells of an account that was off-boarded before the node had a ledger.
        let is_locked = user.is_some_and(|user| user.expiry == LOCKED_DAY);
        let origin = match user {
            None => Origin::Made,
            Some(_) if name == "root" => Origin::Found,
            Some(_) if is_locked => Origin::Unknown,
            Some(user) if user.uid >= FIRST_PERSON && earlier.managed(&resource.reference()) => Origin::Unknown,
            Some(_) => Origin::Found,
        };
        let account = ledger.accounts.entry(name.clone()).or_insert(Account::new(origin, Standing::Declared));
        let was_locked = std::mem::replace(&mut account.standing, Standing::Declared) == Standing::Locked;
        if is_locked && (was_locked || declared.values_name(name) || inputs.program.locks_earlier_accounts) {
            account.settings.entry(Attribute::Expiry).or_default().written = Some(LOCKED_DAY.to_owned());
        }
        for attribute in Attribute::ALL.into_iter().filter(|attribute| resource.get(attribute.name()).is_some()) {
            let before = user.filter(|_| account.origin == Origin::Found).map(|user| user.get(attribute).clone());
            let setting = account.settings.entry(attribute).or_insert(Setting { before, written: None });
            setting.written.take_if(|_| may_change);
        }
    }
    for name in declared.absent.iter().filter(|name| users.accounts.contains_key(*name)) {
        ledger.accounts.entry(name.clone()).or_insert(Account::new(Origin::Found, Standing::Declared));
    }
}

async fn note_grants(scene: Scene<'_>, ledger: &mut Ledger, earlier: &Earlier) {
    let declared = scene.declared;
    let noted = std::mem::take(&mut ledger.grants).into_iter();
    let mut grants: BTreeMap<_, _> =
        noted.flat_map(|(resource, grants)| grants.into_iter().map(move |grant| (grant, resource.clone()))).collect();
    for (grant, resource) in declared.grants.iter().filter(|(_, resource)| !declared.held.contains(*resource)) {
        if grants.contains_key(grant) || earlier.managed(resource) || !was_there(scene, ledger, grant).await {
            grants.insert(grant.clone(), resource.clone());
        }
    }
    for (grant, resource) in grants {
        ledger.grants.entry(resource).or_default().insert(grant);
    }
}

async fn was_there(Scene { host, users, .. }: Scene<'_>, ledger: &Ledger, grant: &Grant) -> bool {
    if let Grant::Group { account, group } = grant {
        return users.groups_of(account).any(|other| other == group);
    }
    let Some((path, user)) = users.file_of(grant) else { return false };
    match ledger.files.get(&path).filter(|file| file.filled) {
        Some(file) => Found::before(host, &path, &file.before).await.is_ok_and(|found| grant.is_in(found.content())),
        None => host.read(&path, user).await.ok().flatten().is_some_and(|file| grant.is_in(&file.content)),
    }
}

async fn note_files(
    scene: Scene<'_>,
    ledger: &mut Ledger,
    earlier: &Earlier,
    may_change: bool,
) -> Result<(), FileError> {
    let Scene { host, declared, users, .. } = scene;
    for (path, file) in declared.applied_files() {
        let noted = ledger.files.get(path);
        let before = match (file.wanted, noted) {
            (Wanted::Absent | Wanted::Directory, _) => continue,
            (Wanted::Present | Wanted::Seeded, None) if host.exists(path).await != Ok(false) => continue,
            (Wanted::Present | Wanted::Seeded, None) => Before::Nothing,
            // What is in a file that we made empty is someone else's.
            (Wanted::Exact, None | Some(File { filled: false, .. })) => {
                match Found::at(host, path).await.unwrap_or(Found::Other) {
                    Found::Nothing => Before::Nothing,
                    Found::File(found) if noted.is_some() && found.content.is_empty() => Before::Nothing,
                    _ if earlier.managed(&file.resource) => Before::Unknown,
                    Found::File(mut found) => {
                        let is_here = |grant: &&Grant| users.file_of(grant).is_some_and(|(other, _)| other == *path);
                        let ours: BTreeSet<_> = ledger.grants.values().flatten().filter(is_here).collect();
                        found.content = files::without(&found.content, |line| ours.iter().any(|grant| grant.is(line)));
                        files::copy(host, path, &found.content).await?;
                        Found::File(found).describe()
                    }
                    found => found.describe(),
                }
            }
            (_, Some(noted)) => noted.before.clone(),
        };
        let is_rewritten = may_change && file.wanted == Wanted::Exact;
        let entry = File {
            resource: file.resource.clone(),
            before,
            in_values: file.in_values,
            filled: file.wanted != Wanted::Present || noted.is_some_and(|noted| noted.filled),
            written: noted.and_then(|noted| noted.written).filter(|_| file.in_values && !is_rewritten),
        };
        ledger.files.insert(path.clone(), entry);
    }
    Ok(())
}
