//! An agent's image with busybox and this machine's git, whose `USER` sets the uid.

use super::{Command, cluster};

pub const NAME: &str = "agentrun.local/git:test";
pub const USER: u32 = 4321;

/// Builds the image, and loads it on every node.
pub fn load() {
    let folder = tempfile::tempdir().unwrap();
    let pack = Command::new("bash").arg("tests/cluster/support/git-image.sh");
    pack.arg(folder.path()).arg(NAME).arg(USER.to_string()).run();
    Command::new(cluster::setting("CLUSTER")).arg("load").arg(folder.path().join("image.tar")).run();
}
