//! What the cluster looked like when a scenario failed.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::workspace;

const SHOWN_LINES: usize = 40;

/// Prints the end of each log and list, and saves all of them whole.
pub fn print(cluster: &Cluster, scenario: &str) {
    let pods = cluster.kubectl(&["get", "pods", "--output=name"]).unwrap_or_default();
    let shown = ["get pods,jobs,nodereports,poolrollouts --output=wide", "events"].map(str::to_owned);
    let shown: Vec<String> = shown.into_iter().chain(pods.lines().map(|pod| format!("logs {pod}"))).collect();
    let saved_only = ["get nodereports,poolrollouts,jobs,pods --all-namespaces --output=yaml", "describe nodes"];
    let mut whole = String::new();
    for command in shown.iter().map(String::as_str).chain(saved_only) {
        let arguments: Vec<&str> = command.split(' ').collect();
        let output = cluster.kubectl(&arguments).unwrap_or_else(|error| format!("{error:#}"));
        if !saved_only.contains(&command) {
            let lines: Vec<&str> = output.lines().collect();
            println!("  $ kubectl {command}");
            lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().for_each(|line| println!("  | {line:.300}"));
        }
        whole += &format!("$ kubectl {command}\n{output}\n\n");
    }
    if let Err(error) = save(cluster, scenario, &whole) {
        println!("  The full output could not be saved: {error:#}");
    }
}

fn save(cluster: &Cluster, scenario: &str, text: &str) -> Result<()> {
    let file = workspace::cache()?.join(format!("failures/{}.txt", scenario.replace("::", "-")));
    cluster.sh.write_file(&file, text)?;
    println!("  The full output and all objects are in {}", file.display());
    Ok(())
}
