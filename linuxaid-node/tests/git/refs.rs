//! Tags, branches and commit ids, also when they move.

use linuxaid_core::reason::Reason;

use crate::client::{Client, assert_fails};
use crate::{http_server::HttpServer, origin::Origin, ssh_server::SshServer};

#[test]
fn tags_branches_and_commit_ids_are_checked_out() {
    let (_server, origin, url) = HttpServer::with_repo();
    let (client, first) = (Client::new(), origin.head());
    assert_eq!(client.resolve(&url, "").unwrap().repo.reference.unwrap(), "refs/heads/main");
    for tag in ["v1.9.0", "v1.10.0", "v2.0.0-rc1", "nightly"] {
        origin.commit(&[("site.pp", tag)]);
        origin.git(&["tag", "--annotate", "--message=Release", tag]);
    }
    origin.commit(&[("site.pp", "tip")]);
    origin.git(&["tag", "light", "v1.9.0^{}"]);
    for (reference, text) in [("", "v1.10.0"), ("main", "tip"), ("light", "v1.9.0"), (&first, "one")] {
        assert_eq!(client.deploy(&url, reference).unwrap(), text);
        assert_eq!(Client::new().deploy(&url, reference).unwrap(), text);
    }
}

#[test]
fn what_does_not_exist_is_named() {
    let (server, origin, url) = HttpServer::with_repo();
    let client = Client::new();
    assert_fails(client.resolve(&url, "v9.9.9"), Reason::RefNotFound, "\"v9.9.9\"");
    assert_fails(client.resolve(&url, &"a".repeat(40)), Reason::RefNotFound, &"a".repeat(40));
    assert_fails(client.resolve(&format!("{}/typo", server.base), ""), Reason::GitAuthFailed, "typo does not exist");
    origin.git(&["update-ref", "-d", "refs/heads/main"]);
    assert_fails(client.resolve(&url, ""), Reason::RefNotFound, "no default branch");
}

#[test]
fn a_commit_that_its_branch_has_left_is_fetched_over_http() {
    let (_server, origin, url) = HttpServer::with_repo();
    follows_a_moving_branch(&origin, &url, Client::new);
}

#[test]
fn a_commit_that_its_branch_has_left_is_fetched_over_ssh() {
    let server = SshServer::start("ed25519");
    follows_a_moving_branch(&server.origin, &server.url, || server.client());
}

fn follows_a_moving_branch(origin: &Origin, url: &str, new_client: impl Fn() -> Client) {
    let operator = new_client();
    origin.commit(&[("site.pp", "pinned")]);
    let pinned = operator.resolve(url, "main").unwrap();
    for number in 0..20 {
        origin.commit(&[("site.pp", &number.to_string())]);
    }
    let (joining, ahead) = (new_client(), new_client());
    assert_eq!(ahead.deploy(url, "main").unwrap(), "19");
    for node in [&joining, &ahead] {
        node.check_out(&pinned).unwrap();
        assert_eq!(node.read("site.pp"), "pinned");
    }

    origin.git(&["branch", "saved"]);
    origin.git(&["reset", "--hard", "HEAD~21"]);
    let rewritten = origin.commit(&[("site.pp", "rewritten")]);
    assert_eq!(operator.resolve(url, "main").unwrap().repo.commit.as_str(), rewritten);
    let late = new_client();
    late.check_out(&pinned).unwrap();
    assert_eq!(late.read("site.pp"), "pinned");

    origin.git(&["branch", "--delete", "--force", "saved"]);
    let too_late = new_client();
    assert_eq!(too_late.deploy(url, "main").unwrap(), "rewritten");
    assert_fails(too_late.check_out(&pinned), Reason::CommitGone, pinned.repo.commit.as_str());
    assert_eq!(too_late.read("site.pp"), "rewritten");
    assert_eq!(joining.deploy(url, "main").unwrap(), "rewritten");
}
