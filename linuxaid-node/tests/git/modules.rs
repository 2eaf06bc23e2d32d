//! Submodules, and the modules of a `Puppetfile`.

use std::os::unix::fs::symlink;

use linuxaid_core::reason::Reason;

use crate::client::{Client, assert_fails};
use crate::{http_server::HttpServer, origin::Origin, ssh_server::SshServer};

fn add_submodule(parent: &Origin, path: &str, url: &str, commit: &str) {
    parent.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")]);
    parent.commit(&[(".gitmodules", &format!("[submodule \"a.b\"]\n\tpath = {path}\n\turl = {url}\n"))]);
}

#[test]
fn nested_submodules_are_checked_out_at_their_commits() {
    let (server, control, url) = HttpServer::with_repo();
    let ((outer, _), (inner, inner_url)) = (server.add("outer"), server.add("inner"));
    add_submodule(&outer, "vendor/inner", &inner_url, &inner.commit(&[("init.pp", "pinned")]));
    add_submodule(&control, "modules/outer", "../outer", &outer.head());
    inner.commit(&[("init.pp", "newer")]);
    server.state().token = Some("secret".into());
    let node = Client::with_secret("token", "secret");
    node.deploy(&url, "main").unwrap();
    assert_eq!(node.read("modules/outer/vendor/inner/init.pp"), "pinned");

    add_submodule(&control, "modules/outer", inner.path.to_str().unwrap(), &inner.head());
    assert_fails(node.deploy(&url, "main"), Reason::InvalidRepo, "modules/outer: ");
}

#[test]
fn puppetfile_modules_are_pinned_with_the_control_repo() {
    let (server, control, url) = HttpServer::with_repo();
    let (module, module_url) = server.add("module");
    module.git(&["tag", "v1"]);
    module.commit(&[("site.pp", "two")]);
    let puppetfile = format!(
        "mod 'x-tagged', git: '{module_url}', tag: 'v1'\nmod 'moving', git: '{module_url}', branch: :control_branch\n\
         mod 'puppetlabs/stdlib', '9.0.0'\n"
    );
    control.commit(&[("Puppetfile", &puppetfile)]);
    let (operator, node) = (Client::new(), Client::new());
    assert_fails(operator.resolve(&url, "main"), Reason::InvalidRepo, "puppetlabs/stdlib");

    control.commit(&[("modules/stdlib/init.pp", "vendored")]);
    let pinned = operator.resolve(&url, "main").unwrap();
    module.commit(&[("site.pp", "three")]);
    node.check_out(&pinned).unwrap();
    let texts =
        ["tagged/site.pp", "moving/site.pp", "stdlib/init.pp"].map(|name| node.read(&format!("modules/{name}")));
    assert_eq!(texts, ["one", "two", "vendored"]);

    node.check_out(&operator.resolve(&url, "main").unwrap()).unwrap();
    assert_eq!(node.read("modules/moving/site.pp"), "three");
    control.commit(&[("Puppetfile", "")]);
    node.deploy(&url, "main").unwrap();
    assert!(!node.path("modules/moving").exists());
}

#[test]
fn a_module_is_never_installed_through_a_link() {
    let (server, control, url) = HttpServer::with_repo();
    let node = Client::new();
    symlink(node.directory.path(), control.path.join("modules")).unwrap();
    control.git(&["add", "modules"]);
    control.commit(&[("Puppetfile", &format!("mod 'escaped', git: '{}'", server.add("module").1))]);
    assert_fails(node.deploy(&url, "main"), Reason::InvalidRepo, "not a directory");
    assert!(!node.directory.path().join("escaped").exists());
}

#[test]
fn modules_over_ssh_get_the_key_and_have_their_host_verified() {
    let (server, stranger) = (SshServer::start("ed25519"), SshServer::start("ed25519"));
    let module = Origin::new(server.root.path(), "module");
    add_submodule(&server.origin, "modules/pinned", "../module", &module.head());
    module.commit(&[("site.pp", "two")]);
    let module_url = server.url.replace("/control", "/module");
    server.origin.commit(&[("Puppetfile", &format!("mod 'moving', git: '{module_url}'"))]);
    let node = server.client();
    node.deploy(&server.url, "main").unwrap();
    assert_eq!([node.read("modules/pinned/site.pp"), node.read("modules/moving/site.pp")], ["one", "two"]);

    add_submodule(&server.origin, "modules/pinned", &stranger.url, &stranger.origin.commit(&[("site.pp", "other")]));
    assert_fails(node.deploy(&server.url, "main"), Reason::GitHostUntrusted, &stranger.host);
    assert_eq!(node.read("modules/pinned/site.pp"), "one");
}
