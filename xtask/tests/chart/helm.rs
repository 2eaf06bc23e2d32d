//! Rendering the chart.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use xshell::cmd;
use xtask::process::Capture;
use xtask::workspace;

/// The least that the chart takes.
pub const BASE: &str = "certname: prod.example\n";

/// What a release consists of.
#[derive(Debug, PartialEq)]
pub struct Rendered(pub Vec<Value>);

/// Runs Helm on the chart, with each of `files` as a `-f` file.
pub fn helm(arguments: &[&str], files: &[&str]) -> Result<String> {
    let sh = workspace::shell()?;
    let directory = tempfile::tempdir()?;
    let mut helm = cmd!(sh, "helm {arguments...} chart");
    for (index, content) in files.iter().enumerate() {
        let path = directory.path().join(format!("{index}.yaml"));
        sh.write_file(&path, content)?;
        helm = helm.arg("--values").arg(path);
    }
    helm.text()
}

/// The release `la` in the namespace `ops`.
pub fn render(files: &[&str]) -> Result<Rendered> {
    Rendered::parse(&helm(&["template", "--namespace=ops", "la"], files)?)
}

impl Rendered {
    pub fn parse(manifests: &str) -> Result<Self> {
        let documents = serde_yaml::Deserializer::from_str(manifests).map(Value::deserialize);
        Ok(Self(documents.collect::<Result<_, _>>()?))
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    /// The object of this kind whose name ends in `suffix`.
    pub fn get(&self, kind: &str, suffix: &str) -> Result<&Value> {
        let found = self.all(kind).find(|object| name(object).ends_with(suffix));
        found.with_context(|| format!("there is no {kind} *{suffix}"))
    }

    /// What the operator reads.
    pub fn settings(&self) -> Result<&str> {
        self.get("ConfigMap", "-settings")?["data"]["settings.json"].as_str().context("there is no settings.json")
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
