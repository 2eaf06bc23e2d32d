//! `controlRepo.allowedSigners`, with signatures made by git.

use linuxaid_core::reason::Reason;

use crate::client::{Client, assert_fails};
use crate::http_server::HttpServer;
use crate::origin::{KeyPair, Origin};

fn sign(origin: &Origin, key: &KeyPair, arguments: &[&str]) {
    origin.git(&[&["-c", &format!("user.signingKey={}", key.path.display())], arguments].concat());
}

fn sign_commit(origin: &Origin, key: &KeyPair) {
    sign(origin, key, &["commit", "--amend", "--no-edit", "--gpg-sign"]);
}

#[test]
fn only_signed_code_is_put_in_place() {
    let (server, origin, url) = HttpServer::with_repo();
    let key = |kind: &str| KeyPair::new(server.root.path().join(kind), kind);
    let (committer, releaser, stranger) = (key("ed25519"), key("rsa"), key("ecdsa"));
    let mut node = Client::new();
    node.deploy(&url, "main").unwrap();
    node.signers = vec![committer.public.replace(' ', " \t"), releaser.public.clone()];
    assert_fails(node.deploy(&url, "main"), Reason::BadSignature, "no valid SSH signature");

    sign_commit(&origin, &committer);
    assert_eq!(node.deploy(&url, "main").unwrap(), "one");
    origin.commit(&[("site.pp", "two")]);
    sign_commit(&origin, &stranger);
    assert_fails(node.deploy(&url, "main"), Reason::BadSignature, &stranger.fingerprint());
    assert_eq!(node.read("site.pp"), "one");

    sign(&origin, &releaser, &["tag", "--sign", "--message=Release", "v1.0"]);
    assert_eq!(node.deploy(&url, "v1.0").unwrap(), "two");
    origin.git(&["update-ref", "refs/tags/v2.0", "refs/tags/v1.0"]);
    assert_fails(node.deploy(&url, "v2.0"), Reason::BadSignature, "the tag v2.0");
}

#[test]
fn a_signature_does_not_carry_over_to_other_content() {
    let (server, origin, url) = HttpServer::with_repo();
    let key = KeyPair::new(server.root.path().join("key"), "ed25519");
    sign_commit(&origin, &key);
    let altered = server.root.path().join("altered");
    std::fs::write(&altered, origin.git(&["cat-file", "commit", "HEAD"]) + " altered\n").unwrap();
    origin.git(&["branch", "altered", &origin.git(&["hash-object", "-w", "-t", "commit", altered.to_str().unwrap()])]);
    let node = Client { signers: vec![key.public], ..Client::new() };
    assert_fails(node.deploy(&url, "altered"), Reason::BadSignature, "no valid SSH signature");
    assert!(!node.path("").exists());
}

#[test]
fn a_module_that_can_move_needs_its_own_signature() {
    let (server, control, url) = HttpServer::with_repo();
    let (module, module_url) = server.add("module");
    let key = KeyPair::new(server.root.path().join("key"), "ed25519");
    let node = Client { signers: vec![key.public.clone()], ..Client::new() };
    let deploy = |reference: &str| {
        control.commit(&[("Puppetfile", &format!("mod 'a', git: '{module_url}', ref: '{reference}'"))]);
        sign_commit(&control, &key);
        node.deploy(&url, "main")
    };
    assert_fails(deploy("main"), Reason::BadSignature, "modules/a: ");
    deploy(&module.head()).unwrap();
    sign_commit(&module, &key);
    deploy("main").unwrap();
}
