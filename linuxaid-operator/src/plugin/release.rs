//! One release's objects, read and edited with the user's own credentials.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Node},
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::NamespaceResourceScope,
};
use linuxaid_core::status::{NODE_COLUMNS, NodeDetails, NodeRow};
use linuxaid_core::view::access::{FleetAccess, Query};
use linuxaid_core::view::overview::{Filter, FullReport, Overview, ReleaseState, Reports};
use linuxaid_core::view::{change_plan::Plan, steering::Refusal};
use linuxaid_core::{hash::ShortHash, metadata, observed::Pool};
use serde::{Deserialize, de::value::MapDeserializer};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::arguments::{Connection, Nodes};
use super::error::Error;
use crate::resources::{NodeReport, PoolRollout};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const CALL_DEADLINE: Duration = Duration::from_secs(60);
const CALLS_AT_ONCE: usize = 8;
/// Beyond this many reports, listing all is faster than asking for each.
const MAX_SINGLE_READS: usize = 500;

/// A release in a cluster.
pub struct Release {
    client: Client,
    server: String,
    /// The reports that were read for their inventories, so that a page which refreshes reads only those that changed.
    inventories: Mutex<Reports>,
    /// The release's namespace.
    pub namespace: String,
}

/// The ConfigMap with the values.
pub struct Settings {
    name: String,
    /// The values, as JSON.
    pub text: String,
}

impl Release {
    /// Connects as kubectl would, and looks in the given namespace, the context's, or the only one with a release.
    pub async fn find(connection: &Connection) -> Result<Self, Error> {
        let mut config = match configuration(connection).await {
            Err(error) if !names_a_cluster(connection) => Config::incluster().map_err(|_| error)?,
            result => result?,
        };
        config.connect_timeout = Some(CONNECT_DEADLINE);
        config.auth_info.impersonate = connection.impersonate.clone().or(config.auth_info.impersonate);
        let server = config.cluster_url.to_string();
        let namespace = connection.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = Client::try_from(config).map_err(|error| Error::of_call(error, &server))?;
        let mut release = Self { client, server, inventories: Mutex::default(), namespace };
        if connection.namespace.is_none() {
            release.namespace = release.find_namespace().await?;
        }
        Ok(release)
    }

    /// The settings' hash, the Lease and the pools.
    pub async fn state(&self) -> Result<ReleaseState, Error> {
        let pools = self.call(self.api::<PoolRollout>().list(&ListParams::default())).await?.into_iter();
        let pools = pools.map(|pool| (pool.name_any(), Pool { spec: pool.spec, status: pool.status })).collect();
        let Settings { name, text } = self.settings().await?;
        let lease_name =
            name.strip_suffix(metadata::SETTINGS_SUFFIX).unwrap_or(&name).to_owned() + metadata::LEASE_SUFFIX;
        let lease = self.call(self.api::<Lease>().get_opt(&lease_name)).await?;
        Ok(ReleaseState { settings_hash: ShortHash::of_bytes(text), lease_ends_at: lease.and_then(lease_end), pools })
    }

    /// The newest settings.
    pub async fn settings(&self) -> Result<Settings, Error> {
        let selector = ListParams::default().labels(metadata::SETTINGS_SELECTOR);
        let found = self.call(self.api::<ConfigMap>().list(&selector)).await?.into_iter().next();
        let found = found.ok_or_else(|| Error::NoRelease(self.namespace.clone()))?;
        let name = found.name_any();
        Ok(Settings { name, text: found.data.unwrap_or_default().remove(metadata::SETTINGS_KEY).unwrap_or_default() })
    }

    /// The filter that `--pool` and `-l` ask for.
    pub async fn filter(&self, nodes: &Nodes) -> Result<Filter, Error> {
        let mut filter = Filter { pool: nodes.pool.clone(), ..Filter::default() };
        if let Some(selector) = &nodes.selector {
            let (api, labelled) = (Api::<Node>::all(self.client.clone()), ListParams::default().labels(selector));
            let matching = self.call(api.list_metadata(&labelled)).await.map_err(Error::about_nodes)?;
            if matching.items.is_empty() {
                return Err(Error::NoNodeMatches(selector.clone()));
            }
            filter.names = Some(matching.iter().map(ResourceExt::name_any).collect());
        }
        Ok(filter)
    }

    /// The pools, and one row for each chosen node.
    pub async fn overview(&self, filter: &Filter) -> Result<Overview, Error> {
        // The operator writes a pool after the results that it counts, so these rows have them all.
        let (state, now) = (self.state().await?, Timestamp::now());
        Ok(Overview::new(state, self.rows().await?, filter, now)?)
    }

    /// The overview's plan, with the changes of its largest `max_groups` groups.
    pub async fn plan(&self, overview: &Overview, max_groups: usize) -> Result<Plan, Error> {
        Ok(Plan::new(overview, &self.reports(&Plan::reports_needed(overview, max_groups)).await?))
    }

    /// Who can log in to the overview's nodes.
    pub async fn access(&self, overview: &Overview, query: &Query) -> Result<FleetAccess, Error> {
        let mut inventories = self.inventories.lock().await;
        let needed = FleetAccess::reports_needed(&overview.nodes, &inventories);
        for (node, FullReport { status, details }) in self.reports(&needed).await? {
            inventories.insert(
                node,
                FullReport { status, details: NodeDetails { access: details.access, ..NodeDetails::default() } },
            );
        }
        Ok(FleetAccess::new(overview, &inventories, query))
    }

    /// The accounts that left the data but can still log in to the overview's nodes, each with its nodes.
    pub async fn abandoned(&self, overview: &Overview) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
        let nodes = overview.nodes.iter().filter(|node| node.abandoned_accounts > 0).cloned().collect();
        let affected = Overview { nodes, ..Overview::default() };
        Ok(self.access(&affected, &Query::default()).await?.abandoned())
    }

    /// One node's whole report, and the state of its release.
    pub async fn node(&self, node: &str) -> Result<(ReleaseState, FullReport), Error> {
        let state = self.state().await?;
        let report = self.report(node).await?.ok_or_else(|| Refusal::UnknownNode(node.to_owned()))?;
        Ok((state, report))
    }

    /// The whole reports of those of these nodes that have one.
    pub async fn reports(&self, nodes: &BTreeSet<&str>) -> Result<Reports, Error> {
        if nodes.len() > MAX_SINGLE_READS {
            let all = self.call(self.api::<NodeReport>().list(&ListParams::default())).await?.into_iter();
            return Ok(all.map(named_report).filter(|(node, _)| nodes.contains(node.as_str())).collect());
        }
        let read = |node: String| async move { Ok::<_, Error>(self.report(&node).await?.map(|report| (node, report))) };
        let reads: Vec<_> = nodes.iter().map(|node| read((*node).to_owned())).collect();
        let reports: Vec<_> = stream::iter(reads).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        Ok(reports.into_iter().flatten().collect())
    }

    /// Merges an edit into a pool.
    pub async fn edit_pool(&self, pool: &str, edit: Value) -> Result<(), Error> {
        self.call(self.api::<PoolRollout>().patch(pool, &PatchParams::default(), &Patch::Merge(edit))).await.map(drop)
    }

    /// Sets or removes the annotation that stops runs on a node.
    pub async fn pause_node(&self, node: &str, paused: bool) -> Result<(), Error> {
        let edit = json!({ "metadata": { "annotations": { metadata::PAUSED_ANNOTATION: paused.then_some("true") } } });
        let api = Api::<Node>::all(self.client.clone());
        let patched = self.call(api.patch_metadata(node, &PatchParams::default(), &Patch::Merge(edit))).await;
        patched.map(drop).map_err(Error::about_nodes)
    }

    /// The namespace's objects of one kind.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Gives a call its deadline and its error.
    pub async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        let late = |_| Error::Unreachable { server: self.server.clone(), cause: "no answer in time".to_owned() };
        tokio::time::timeout(CALL_DEADLINE, call).await.map_err(late)?.map_err(|error| self.failure(error))
    }

    /// Classes a failed call.
    pub fn failure(&self, error: kube::Error) -> Error {
        Error::of_call(error, &self.server)
    }

    async fn find_namespace(&self) -> Result<String, Error> {
        let everywhere = Api::<PoolRollout>::all(self.client.clone());
        let mut namespaces: BTreeSet<_> = match self.call(everywhere.list_metadata(&ListParams::default())).await {
            Err(Error::Forbidden(_)) => BTreeSet::new(),
            pools => pools?.iter().filter_map(ResourceExt::namespace).collect(),
        };
        match namespaces.len() {
            _ if namespaces.contains(&self.namespace) => Ok(self.namespace.clone()),
            0 | 1 => Ok(namespaces.pop_first().unwrap_or_else(|| self.namespace.clone())),
            _ => Err(Error::WhichRelease(Vec::from_iter(namespaces).join(", "))),
        }
    }

    async fn report(&self, node: &str) -> Result<Option<FullReport>, Error> {
        // The name becomes a part of a URL's path.
        let is_name = node.starts_with(|c: char| c.is_ascii_alphanumeric())
            && node.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let report = if is_name { self.call(self.api::<NodeReport>().get_opt(node)).await? } else { None };
        Ok(report.map(|report| named_report(report).1))
    }

    /// One row for each node.
    pub async fn rows(&self) -> Result<Vec<NodeRow>, Error> {
        let url = format!("{}?includeObject=None", NodeReport::url_path(&(), Some(&self.namespace)));
        let request =
            http::Request::get(url).header(http::header::ACCEPT, "application/json;as=Table;v=v1;g=meta.k8s.io");
        let request = request.body(Vec::new()).map_err(|error| self.failure(kube::Error::HttpError(error)))?;
        self.call(self.client.request::<Table>(request)).await?.into_rows()
    }
}

/// What `kubectl get` prints, as the API server sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Vec<Heading>,
    rows: Option<Vec<Cells>>,
}

#[derive(Deserialize)]
struct Heading {
    name: String,
}

#[derive(Deserialize)]
struct Cells {
    cells: Vec<Value>,
}

impl Table {
    fn into_rows(self) -> Result<Vec<NodeRow>, Error> {
        let headings: Vec<_> = self.column_definitions.iter().map(|heading| heading.name.as_str()).collect();
        if let Some(missing) = NODE_COLUMNS.iter().find(|column| !headings.contains(&column.name)) {
            return Err(Error::Unreadable(format!("the NodeReport CRD has no column {:?}", missing.name)));
        }
        let rows = self.rows.into_iter().flatten().map(|row| {
            let cells = headings.iter().copied().zip(row.cells).filter(|(_, cell)| !cell.is_null());
            NodeRow::deserialize(MapDeserializer::new(cells))
        });
        rows.collect::<Result<_, serde_json::Error>>().map_err(|error| Error::Unreadable(error.to_string()))
    }
}

/// A kubeconfig that is broken must not send a command to the cluster that this pod happens to be in.
fn names_a_cluster(connection: &Connection) -> bool {
    let has_default = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let has_variable = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    connection.kubeconfig.is_some() || connection.context.is_some() || has_variable || has_default
}

async fn configuration(connection: &Connection) -> Result<Config, Error> {
    let kubeconfig = connection.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
    let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
    Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
}

fn named_report(report: NodeReport) -> (String, FullReport) {
    (report.name_any(), FullReport { status: report.status, details: report.details })
}

fn lease_end(lease: Lease) -> Option<Timestamp> {
    let spec = lease.spec?;
    spec.holder_identity.filter(|holder| !holder.is_empty())?;
    spec.renew_time?.0.checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into())).ok()
}
