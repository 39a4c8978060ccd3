//! A workspace outlives its node.

use serde_json::json;

use super::LEASE_SECONDS;
use crate::support::{Agent, Spent, World, assert_mentions, git_image};

/// The witness reads text, so the description ends with a checksum of its own bytes.
const CODER: &str = r#"
    cd /repo
    describe() {
        find . -mindepth 1 -path ./.cache -prune -o -print0 | sort -z | xargs -0 stat -c '%a %u %F %N' >/tmp/tree
        find . -path ./.cache -prune -o -type f -print0 | sort -z | xargs -0 md5sum >>/tmp/tree
        cat /tmp/tree
        md5sum </tmp/tree
    }
    commit() { git add --all && git -c user.name=Agent -c user.email=agent@example.com commit -qm "$1"; }

    if first_attempt; then
        git init -q
        mkdir -p src/deep empty .cache doomed
        echo .cache >.gitignore
        for file in src/deep/main.c doomed/file 'with space' "$(printf 'new\nline')" "$(printf 'not\377utf8')" .cache/junk; do
            echo "first $file" >"$file"
        done
        echo private >private && chmod 600 private
        echo 'echo built' >build && chmod 755 build
        ln -s src/deep/main.c link
        ln -s /agentrun/keys keys
        commit first
        save 1

        rm -r doomed
        echo second >>src/deep/main.c
        commit second
        echo uncommitted >>'with space'
        work edit
        describe | report recorded

        echo late >late
        echo late >>private
        rm build
        note spoiled
        gate never
    fi

    describe | report restored
    [ ! -e .cache/junk ]
    git fsck --strict
    git status --short | report status
    echo third >>private
    commit third
    agentrun complete "{\"commits\": $(git rev-list --count HEAD)}"
"#;

#[test]
fn a_git_workspace_is_as_its_last_step_left_it_after_a_power_cut() {
    let world = World::exclusive();
    git_image::load();
    let agent = Agent::new(CODER)
        .container(json!({"image": git_image::NAME}))
        .pod(json!({"securityContext": {"runAsUser": null}}))
        .spec(json!({"workspace": {"path": "/repo", "exclude": [".cache"]}}));
    let run = world.submit(&agent.lease_seconds(LEASE_SECONDS));
    run.heard("spoiled");
    let node = run.node();

    world.faults().power_off(&node);

    let (recorded, restored) = (run.heard("recorded").body, run.heard("restored").body);
    let private = format!("600 {} regular file ./private", git_image::USER);
    assert_mentions(
        &recorded,
        &[&private, ".git/HEAD", "./empty", "/agentrun/keys", "new\nline", "not\u{fffd}utf8"],
    );
    assert_eq!(restored, recorded);
    let status = run.succeeded();
    assert_eq!(run.heard("status").body, " M \"with space\"\n");
    assert_eq!(status["outputs"]["commits"], 3);
    assert_eq!(status.spent(), Spent::disruptions(1));
    assert_ne!(status.last_attempt()["node"], node);
}
