//! The chart's release on the control plane: its control repo, and its operator's rights and requests.

use anyhow::Result;
use serde_json::{Value, json};
use xshell::cmd;

use super::{ControlPlane, NAMESPACE, RELEASE, Relay};
use crate::process::Capture;

impl ControlPlane {
    /// Installs or upgrades the chart, with these values over a certname and a control repo. No pod is started.
    pub fn install(&self, values: &Value) -> Result<()> {
        let sh = &self.sh;
        let repository = self.path("control.git");
        if !repository.exists() {
            let git = || {
                cmd!(
                    sh,
                    "git -c user.name=test -c user.email=test@example.org --git-dir={repository} --work-tree=fixtures/control-repo"
                )
            };
            git().args(["init", "--initial-branch=main"]).text()?;
            git().args(["add", "--all"]).text()?;
            git().args(["commit", "--no-gpg-sign", "--message=Start"]).text()?;
        }
        let base = json!({
            "certname": "loopback.example",
            "controlRepo": { "url": format!("http://127.0.0.1:{}/control.git", self.git_port), "ref": "main" },
            "obmondoClientCert": { "secretName": "" },
        });
        let (base_file, file) = (self.path("base.json"), self.path("values.json"));
        sh.write_file(&base_file, base.to_string())?;
        sh.write_file(&file, values.to_string())?;
        cmd!(
            sh,
            "helm upgrade --install {RELEASE} chart --namespace {NAMESPACE} --create-namespace -f {base_file} -f {file}"
        )
        .text()?;
        cmd!(sh, "kubectl wait --for=condition=Established --timeout=120s crd --all").text().map(drop)
    }

    /// A way to the API server with only the rights that the chart gives the operator.
    pub fn connect_operator(&self) -> Result<Relay> {
        let token = cmd!(self.sh, "kubectl create token {RELEASE}-operator --duration=24h").text()?;
        Relay::start(self, &token)
    }

    /// The verb and the resource of each request that operators have made, in order.
    pub fn operator_requests(&self) -> Result<Vec<(String, String)>> {
        let log = self.sh.read_file(self.path("audit.log"))?;
        let received =
            log.split_inclusive('\n').filter(|line| line.contains("RequestReceived") && line.ends_with('\n'));
        received
            .map(|line| {
                let entry: Value = serde_json::from_str(line)?;
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                Ok((text(&entry["verb"]), text(&entry["objectRef"]["resource"])))
            })
            .collect()
    }
}
