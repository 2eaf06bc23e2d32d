//! The frame of every page, and the pages for the plan, for access and for one node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;
use axum::{
    extract::{Path, Query, State},
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use jiff::Timestamp;
use linuxaid_core::view::access::{self, FleetAccess, InvalidKeyQuery};
use linuxaid_core::view::overview::{Doubt, Filter, FullReport, Overview};
use linuxaid_core::view::{change_plan::Plan, steering::Refusal};
use linuxaid_core::{outcome::Findings, status::RunRecord, text::make_printable};
use serde::Deserialize;

use super::Site;
use crate::plugin::error::Error;
use crate::plugin::wording::{self, Alarm, ChangeLine, GROUPS_LISTED};

/// How many rows a table has at most, and how many nodes a list names.
pub const ROWS: usize = 200;

/// What every page shows around its content.
pub struct Frame<'a> {
    pub site: &'a Site,
    pub title: &'a str,
    pub doubts: &'a [Doubt],
}

/// The fields of the plan's and the access page's forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    pool: String,
    user: String,
    key: String,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage<'a> {
    frame: Frame<'a>,
    form: &'a Form,
    overview: &'a Overview,
    plan: &'a Plan,
    abandoned: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Template)]
#[template(path = "access.html")]
struct AccessPage<'a> {
    frame: Frame<'a>,
    form: &'a Form,
    overview: &'a Overview,
    access: Result<&'a FleetAccess, &'a InvalidKeyQuery>,
}

#[derive(Template)]
#[template(path = "node.html")]
struct NodePage<'a> {
    frame: Frame<'a>,
    hold: Option<Alarm<'a>>,
    report: &'a FullReport,
    runs: Vec<(&'a RunRecord, &'a Findings)>,
    now: Timestamp,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    frame: Frame<'a>,
    error: &'a Error,
}

pub async fn plan(State(site): State<Arc<Site>>, Query(form): Query<Form>) -> Response {
    respond(&site, async {
        let overview = site.release.overview(&Filter { pool: filled(&form.pool), ..Filter::default() }).await?;
        let plan = site.release.plan(&overview, GROUPS_LISTED).await?;
        let frame = Frame { site: &site, title: "Plan", doubts: &plan.doubts };
        Ok(render(&PlanPage {
            frame,
            form: &form,
            overview: &overview,
            plan: &plan,
            abandoned: site.release.abandoned(&overview).await?,
        }))
    })
    .await
}

pub async fn access(State(site): State<Arc<Site>>, Query(form): Query<Form>) -> Response {
    respond(&site, async {
        let overview = site.release.overview(&Filter { pool: filled(&form.pool), ..Filter::default() }).await?;
        let access = match filled(&form.key).map(|key| key.parse()).transpose() {
            Ok(key) => Ok(site.release.access(&overview, &access::Query { user: filled(&form.user), key }).await?),
            Err(invalid) => Err(invalid),
        };
        let frame = Frame { site: &site, title: "Access", doubts: &overview.doubts };
        Ok(render(&AccessPage { frame, form: &form, overview: &overview, access: access.as_ref() }))
    })
    .await
}

pub async fn node(State(site): State<Arc<Site>>, Path((_token, name)): Path<(String, String)>) -> Response {
    respond(&site, async {
        let ((state, report), now) = (site.release.node(&name).await?, Timestamp::now());
        let pool = &report.status.pool;
        Ok(render(&NodePage {
            frame: Frame { site: &site, title: &name, doubts: &state.doubts(Some(pool), now) },
            hold: state.pools.get(pool).and_then(|found| Alarm::hold_of_node(pool, found, &name)),
            report: &report,
            runs: report.runs().collect(),
            now,
        }))
    })
    .await
}

/// The page, or one that says why there is none.
pub async fn respond(site: &Site, page: impl Future<Output = Result<Html<String>, Error>>) -> Response {
    let error = match page.await {
        Ok(page) => return page.into_response(),
        Err(error) => error,
    };
    let (status, title) = match error {
        Error::Refusal(Refusal::UnknownNode(_) | Refusal::UnknownPool(_)) => (StatusCode::NOT_FOUND, "Not found"),
        _ => (StatusCode::BAD_GATEWAY, "Cannot read the fleet"),
    };
    let frame = Frame { site, title, doubts: &[] };
    (status, render(&ErrorPage { frame, error: &error })).into_response()
}

/// The template escapes markup; this also takes out the characters that reorder text.
pub fn render(page: &impl Template) -> Html<String> {
    let mut html = page.render().expect("rendering into a string cannot fail");
    make_printable(&mut html);
    Html(html)
}

/// A form's field, unless it was left empty.
pub fn filled(field: &str) -> Option<String> {
    Some(field.trim().to_owned()).filter(|field| !field.is_empty())
}
