//! `revoke` and `unrevoke`: the `RevokedKey` objects that they make and delete.

mod answers;
mod key_arguments;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Resource, ResourceExt, core::Request};
use linuxaid_core::status::RevokedKeySpec;
use linuxaid_core::view::access::{FleetAccess, Query};
use linuxaid_core::view::overview::{Filter, Overview};
use linuxaid_core::view::revocation::{Keys, Leftovers, Refusal};
use serde_json::{Value, json};

use super::screen::{DIM, GOOD, Screen, WARNING, optional, plain, styled};
use super::wording::{self, some_of};
use super::{arguments::Revoke, error::Error, progress::Progress, release::Release};
use crate::resources::RevokedKey;

/// How many nodes a line names.
const NAMED: usize = 3;
/// The exit code when every key is stored, but one may still work somewhere.
const NOT_GONE: u8 = 2;

/// Revokes keys, and follows the nodes' answers.
pub async fn revoke(release: &Release, arguments: &Revoke) -> Result<ExitCode, Error> {
    let names = key_arguments::read(&arguments.keys)?;
    let (overview, access) = inventories(release).await?;
    let revoked = revoked_keys(release).await?;
    let keys = match &arguments.user {
        Some(user) => Keys::of_user(user, &access),
        None => Keys::named(&names, &access, &revoked)?,
    };
    // Nothing is printed before the keys are stored, so that a closed pipe cannot keep them working.
    let mut screen = Screen::default();
    draw_places(screen.doubts(&access.doubts), &keys, &access);
    let stored = async {
        match &arguments.user {
            Some(user) if keys == Keys::default() => return Err(Refusal::NoKeys(user.clone()).into()),
            Some(user) if !arguments.yes => keys.check_personal(user, &access)?,
            _ => {}
        }
        for spec in keys.specs() {
            let is_new = !revoked.contains(&spec.fingerprint) && store(release, &spec).await?;
            screen.line([styled(GOOD, if is_new { "Revoked " } else { "Already revoked: " }), plain(title(&spec))]);
        }
        Ok::<_, Error>(())
    };
    stored.await.and(screen.print())?;

    let mut screen = Screen::default();
    let mut is_done = true;
    if arguments.no_wait {
        screen.line([plain("The nodes' answers were not awaited; `kubectl linuxaid status` shows them.")]);
    } else {
        is_done =
            answers::follow(release, &keys, overview.nodes, Progress::new(arguments.timeout), &mut screen).await?;
    }
    if let Some(user) = &arguments.user {
        // The nodes have looked again meanwhile.
        let (overview, access) = inventories(release).await?;
        is_done &= draw_leftovers(&mut screen, user, &Leftovers::of(user, &keys, &access, &overview.nodes));
    }
    screen.print().map(|()| if is_done { ExitCode::SUCCESS } else { NOT_GONE.into() })
}

/// Deletes every object of these keys.
pub async fn unrevoke(release: &Release, arguments: &[String]) -> Result<(), Error> {
    let names = key_arguments::read(arguments)?;
    let (settings, state, objects) = (release.settings().await?, release.state().await?, objects(release).await?);
    let revoked = objects.iter().map(|object| object.spec.clone()).collect();
    let keys = Keys::to_unrevoke(&names, &revoked, &settings.text, &state)?;
    let (api, mut screen): (Api<RevokedKey>, _) = (release.api(), Screen::default());
    let deleted = async {
        for spec in keys.specs() {
            for object in objects.iter().filter(|object| object.spec.fingerprint == spec.fingerprint) {
                release.call(api.delete(&object.name_any(), &DeleteParams::default())).await?;
            }
            let sentence = if revoked.contains(&spec.fingerprint) {
                format!("Unrevoked {}. Enforcing runs put it back wherever the data gives it.", title(&spec))
            } else {
                format!("{} is not revoked.", title(&spec))
            };
            screen.line([plain(sentence)]);
        }
        Ok::<_, Error>(())
    };
    deleted.await.and(screen.print())
}

async fn inventories(release: &Release) -> Result<(Overview, FleetAccess), Error> {
    let overview = release.overview(&Filter::default()).await?;
    let access = release.access(&overview, &Query::default()).await?;
    Ok((overview, access))
}

async fn objects(release: &Release) -> Result<Vec<RevokedKey>, Error> {
    match release.call(release.api().list(&ListParams::default())).await {
        Err(Error::NoCrds) => Err(Error::Unreadable("the cluster has no RevokedKey CRD".to_owned())),
        list => Ok(list?.items),
    }
}

async fn revoked_keys(release: &Release) -> Result<Keys, Error> {
    Ok(objects(release).await?.into_iter().map(|object| object.spec).collect())
}

/// Makes a key's object; false if someone else has just done so.
async fn store(release: &Release, spec: &RevokedKeySpec) -> Result<bool, Error> {
    let mut manifest = RevokedKey::manifest(spec);
    match create(release, &manifest).await {
        Err(Error::Conflict(_)) if revoked_keys(release).await?.contains(&spec.fingerprint) => Ok(false),
        // An object that a person made for another key has the name.
        Err(Error::Conflict(_)) => {
            manifest["metadata"] = json!({ "generateName": format!("{}-", spec.object_name()) });
            create(release, &manifest).await.map(|()| true)
        }
        result => result.map(|()| true),
    }
}

async fn create(release: &Release, manifest: &Value) -> Result<(), Error> {
    let path = RevokedKey::url_path(&(), Some(&release.namespace));
    let request = Request::new(path).create(&PostParams::default(), manifest.to_string().into());
    let request = request.map_err(|error| release.failure(kube::Error::BuildRequest(error)))?;
    release.call(release.api::<RevokedKey>().into_client().request::<Value>(request)).await.map(drop)
}

fn title(RevokedKeySpec { fingerprint, comment }: &RevokedKeySpec) -> String {
    if comment.is_empty() { fingerprint.to_string() } else { format!("{fingerprint} ({comment})") }
}

/// Draws where each key is, and which nodes cannot tell.
fn draw_places(screen: &mut Screen, keys: &Keys, access: &FleetAccess) {
    let mut rows = Vec::new();
    for spec in keys.specs() {
        let mut accounts = BTreeMap::<_, BTreeSet<_>>::new();
        for login in Keys::from_iter([spec.clone()]).logins(access) {
            accounts.entry(&login.account).or_default().extend(&login.nodes);
        }
        let key = || [plain(&spec.fingerprint), optional(Some(&spec.comment).filter(|comment| !comment.is_empty()))];
        if accounts.is_empty() {
            rows.push(key().into_iter().chain([styled(DIM, "-"), styled(DIM, "in no inventory")]).collect());
        }
        for (account, nodes) in accounts {
            rows.push(key().into_iter().chain([plain(account), plain(some_of(&nodes, nodes.len(), NAMED))]).collect());
        }
    }
    if !rows.is_empty() {
        screen.table(&["KEY", "COMMENT", "ACCOUNT", "NODES"], rows);
    }
    for (gap, nodes) in &access.gaps {
        screen.item(
            styled(WARNING, "? "),
            format!("{} from {}.", wording::gap(*gap), some_of(nodes, nodes.len(), NAMED)),
        );
    }
    screen.gap();
}

/// Draws what is left to an account; true if it is known to have no other key.
fn draw_leftovers(screen: &mut Screen, user: &str, left: &Leftovers) -> bool {
    let mut warn = |nodes: &BTreeSet<&str>, before: String, after: &str| {
        if !nodes.is_empty() {
            screen.item(styled(WARNING, "! "), format!("{before} on {}{after}.", some_of(nodes, nodes.len(), NAMED)));
        }
    };
    warn(&left.other_keys, format!("Another key of {user} has shown up"), "; run this command again");
    warn(&left.unknown, format!("{user} may have other keys"), ", where the inventory is missing, old or partial");
    warn(&left.password, format!("{user} still has a password"), "");
    left.other_keys.is_empty() && left.unknown.is_empty()
}
