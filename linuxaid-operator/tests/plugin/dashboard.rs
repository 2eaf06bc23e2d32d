//! The dashboard in headless Chromium.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::Result;
use serde_json::{Value, json};
use xtask::plugin::Dashboard;
use xtask::showcase::{Browser, Sample};

use crate::{plugin, stop_operator};

const BACKGROUND: &str = "getComputedStyle(document.body).backgroundColor";
const SCROLLS_SIDEWAYS: &str = "document.documentElement.scrollWidth > innerWidth";

fn click(selector: &str) -> String {
    format!("document.querySelector({}).click()", json!(selector))
}

#[test]
fn follows_three_nodes_live() -> Result<()> {
    let plane = Sample::small().stage()?;
    let dashboard = plugin(plane.kubeconfig()).dashboard()?;
    let mut browser = Browser::start()?;
    browser.open(&dashboard.url("/"))?;
    assert_eq!(browser.texts(".tile")?, ["1 Failed", "0 Stale", "1 Drifted", "0 Pending", "0 Skipped", "1 InSync"]);
    assert_eq!(browser.texts(".map a")?, ["worker-2", "worker-1", "control-plane"]);

    browser.prefer("light")?;
    let light = browser.evaluate(BACKGROUND)?;
    browser.prefer("dark")?;
    assert_ne!(browser.evaluate(BACKGROUND)?, light);

    browser.follow(&click(".map .Drifted"))?;
    assert_eq!(
        browser.texts(".changes li")?,
        ["~File[/etc/ssh/sshd_config]mode: 0666 → 0644", "~Service[chrony]ensure: stopped → running"]
    );
    assert_eq!(browser.texts("td:first-child")?.len(), 10);
    browser.follow(&click("nav a[href='plan']"))?;
    assert_eq!(browser.texts("h2")?, ["1 node in default", "1 node failed"]);
    assert!(browser.texts("main")?[0].contains("Account bob left the data but can still log in on worker-2"));
    browser.follow(&click("nav a[href='access']"))?;
    browser.follow(&format!("document.querySelector('[name=key]').value = 'BOB@'; {}", click("button")))?;
    assert_eq!(browser.texts("td:nth-child(-n+2)")?, ["bob", "left the data", "ubuntu", "unmanaged"]);

    browser.follow(&click("nav a"))?;
    browser.evaluate("document.querySelector('[name=search]').value = 'half-typed'")?;
    plane.api.patch("nodereports/worker-2", &json!({ "status": { "state": "InSync" } }))?;
    stop_operator(&plane)?;
    browser.wait_until("document.querySelector('.doubt')?.innerText.includes('not running')")?;
    assert_eq!(browser.texts(".tile.InSync")?, ["2 InSync"]);
    assert_eq!(browser.evaluate("document.querySelector('[name=search]').value")?, "half-typed");
    assert_eq!(browser.complaints, [] as [Value; 0]);

    assert_eq!(browser.evaluate("document.referrer + document.cookie")?, "", "the token is passed on to nobody");

    // The same port, with another token.
    let again = dashboard.address.replace("127.0.0.1:", "dashboard --port ");
    drop(dashboard);
    let mut again = plugin(plane.kubeconfig()).start(&again)?;
    again.line_with("http://")?;
    browser.wait_until("document.getElementById('lost').checkVisibility()")
}

#[test]
fn maps_and_filters_two_thousand_nodes() -> Result<()> {
    let sample = Sample::large(2000);
    let plane = sample.stage()?;
    let dashboard = plugin(plane.kubeconfig()).dashboard()?;
    let mut browser = Browser::start()?;
    browser.resize(1280, 1080)?;
    browser.open(&dashboard.url("/"))?;
    assert_eq!(browser.texts(".map a")?.len(), 2000);
    assert!(
        browser
            .texts(".troubles li > *")?
            .join(" ")
            .starts_with("4 Failed edge-0061 and 3 more ResourceFailed: Could not")
    );
    let behind = sample.reports.values().filter(|it| it.status.pool == "database").count();
    assert_eq!(browser.texts(".pool:first-of-type .behind")?.len(), behind);
    let off_screen =
        "[...document.querySelectorAll('.map a')].filter(a => a.getBoundingClientRect().bottom > innerHeight).length";
    assert_eq!(browser.evaluate(off_screen)?, 0);
    let signs =
        "new Set([...document.querySelectorAll('.map a')].map(a => getComputedStyle(a, '::before').content)).size";
    assert_eq!(browser.evaluate(signs)?, 6, "each state has a sign of its own");

    browser.follow(&click(".tile.Failed"))?;
    browser.follow("const zone = document.querySelector('[name=zone]'); zone.value = 'eu-central-1b'; zone.dispatchEvent(new Event('change', { bubbles: true }))")?;
    let failed = sample
        .reports
        .iter()
        .filter(|(_, it)| it.status.state.to_string() == "Failed" && it.status.zone.ends_with('b'));
    let failed: Vec<_> = failed.map(|(name, _)| name.clone()).collect();
    assert!(!failed.is_empty());
    assert_eq!(browser.texts("td:first-child")?, failed);
    assert_eq!(browser.texts(".map a:not(.out)")?.len(), failed.len());

    browser.resize(400, 800)?;
    for path in ["/", "/plan", "/access", "/nodes/db-0000"] {
        browser.open(&dashboard.url(path))?;
        assert_eq!(browser.evaluate(SCROLLS_SIDEWAYS)?, false, "{path}");
    }
    assert_eq!(browser.complaints, [] as [Value; 0]);
    Ok(())
}

#[test]
fn answers_only_reads_with_its_token_for_its_own_host() -> Result<()> {
    let plane = Sample::small().stage()?;
    let plugin = plugin(plane.kubeconfig());
    let dashboard = plugin.dashboard()?;
    let (Dashboard { address, token, .. }, other) = (&dashboard, plugin.dashboard()?.token);
    assert!(token.len() == 32 && *token != other, "{token} {other}");
    for (request, host, status) in [
        ("GET /TOKEN/", "Host: localhost:9000\r\n", "200"),
        ("GET /TOKEN/", "Host: 127.0.0.1\r\n", "200"),
        ("GET /TOKEN/", "Host: dashboard.example\r\n", "403"),
        ("GET /TOKEN/access", "Host: localhost.dashboard.example\r\n", "403"),
        ("GET /TOKEN/style.css", "Host: 127.0.0.1.dashboard.example:8484\r\n", "403"),
        ("GET /TOKEN/", "", "403"),
        ("POST /TOKEN/", "Host: localhost\r\n", "405"),
        ("GET /TOKEN/nodes/worker-9", "Host: localhost\r\n", "404"),
        ("GET /TOKEN/plan?pool=web", "Host: localhost\r\n", "404"),
        ("GET /TOKEN/?pool=web", "Host: localhost\r\n", "404"),
        ("GET /", "Host: localhost\r\n", "403"),
        ("GET /access", "Host: localhost\r\n", "403"),
        ("GET /OTHER/", "Host: localhost\r\n", "403"),
        ("GET /TOKEN0/nodes/worker-1", "Host: localhost\r\n", "403"),
        ("GET /OTHER/plan?/TOKEN/", "Host: localhost\r\n", "403"),
    ] {
        let request = request.replace("TOKEN", token).replace("OTHER", &other);
        let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
        stream.write_all(format!("{request} HTTP/1.0\r\n{host}\r\n").as_bytes())?;
        stream.read_to_string(&mut response)?;
        assert_eq!(response.split(' ').nth(1), Some(status), "{request} {host}");
        assert_eq!(response.contains("worker-1"), status == "200", "{request} {host}");
        assert!(status != "403" || !response.contains(token), "{request} {host}");
    }
    let second = plugin.run(&address.replace("127.0.0.1:", "dashboard --port "))?;
    assert!(second.code == 1 && second.err.contains("choose another port"), "{second:?}");
    Ok(())
}
