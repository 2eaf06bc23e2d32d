//! Headless Chromium, driven through the DevTools protocol on a pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{loopback::PATIENCE, process::retry};

/// Chromium reads commands from descriptor 3 and answers on 4. Its sandbox does not start as root.
const START: &str = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars \
    --no-proxy-server --disable-background-networking --disable-component-update \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
    --remote-debugging-pipe --user-data-dir=\"$0\" about:blank 3<&0 4>&1 </dev/null >/dev/null";

/// A browser with one tab. It reaches nothing but 127.0.0.1, and ends when it is dropped.
pub struct Browser {
    /// Everything that pages have logged or thrown, such as a blocked or failed request.
    pub complaints: Vec<Value>,
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Vec<u8>>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    /// Starts Chromium.
    pub fn start() -> Result<Self> {
        let profile = tempfile::tempdir()?;
        let mut command = Command::new("sh");
        command.args(["-c", START]).arg(profile.path());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (commands, output) = process.stdin.take().zip(process.stdout.take()).context("there are no pipes")?;
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output).split(0).map_while(Result::ok).try_for_each(|message| sender.send(message))
        });
        let mut browser =
            Self { complaints: Vec::new(), process, commands, messages, session: None, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = tab.context("Chromium did not start; it is Debian's package chromium")?;
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }))?;
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Log.enable", json!({}))?;
        browser.call("Runtime.enable", json!({}))?;
        browser.resize(1280, 800)?;
        Ok(browser)
    }

    /// Loads a page.
    pub fn open(&mut self, url: &str) -> Result<()> {
        self.leave(|browser| browser.call("Page.navigate", json!({ "url": url })))
    }

    /// Runs a script that leads to another page, and waits for that.
    pub fn follow(&mut self, script: &str) -> Result<()> {
        self.leave(|browser| browser.evaluate(script))
    }

    /// The value of a JavaScript expression on the page.
    pub fn evaluate(&mut self, script: &str) -> Result<Value> {
        let mut answer = self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))?;
        ensure!(answer["exceptionDetails"].is_null(), "`{script}` threw {}", answer["exceptionDetails"]);
        Ok(answer["result"]["value"].take())
    }

    /// The text of each element that matches a CSS selector, as a reader sees it, with white space as one space.
    pub fn texts(&mut self, selector: &str) -> Result<Vec<String>> {
        let script = format!("[...document.querySelectorAll({})].map(element => element.innerText)", json!(selector));
        let texts: Vec<String> = serde_json::from_value(self.evaluate(&script)?)?;
        Ok(texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
    }

    /// Waits until a JavaScript expression is true.
    pub fn wait_until(&mut self, condition: &str) -> Result<()> {
        retry(condition, PATIENCE, || (self.evaluate(condition)? == true).then_some(()).context("it is false"))
    }

    /// Sets the window's size.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen).map(drop)
    }

    /// Makes the system prefer `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) -> Result<()> {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features).map(drop)
    }

    /// Saves what the window shows as a PNG file.
    pub fn screenshot(&mut self, file: &Path) -> Result<()> {
        let shot = self.call("Page.captureScreenshot", json!({}))?;
        Ok(std::fs::write(file, BASE64_STANDARD.decode(shot["data"].as_str().context("there is no picture")?)?)?)
    }

    fn leave(&mut self, action: impl FnOnce(&mut Self) -> Result<Value>) -> Result<()> {
        self.evaluate("window.isOld = true")?;
        action(self)?;
        self.wait_until("!window.isOld && document.readyState == 'complete'")
    }

    fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.calls += 1;
        let mut command = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes())?;
        loop {
            let mut message: Value = serde_json::from_slice(&self.messages.recv_timeout(PATIENCE)?)?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]);
                return Ok(message["result"].take());
            }
            if message["method"] == "Log.entryAdded" || message["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(message["params"].take());
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        if self.call("Browser.close", json!({})).is_err() {
            self.process.kill().ok();
        }
        self.process.wait().ok();
    }
}
