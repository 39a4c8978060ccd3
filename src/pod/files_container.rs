//! Adds the container that saves and restores a workspace, and finds volumes that overlap the workspace.

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, VolumeMount};
use kube::ResourceExt;
use serde_json::json;

use super::parts::{
    BIN_VOLUME, FILES_CONTAINER, LINK_VOLUME, RuntimeSettings, SAVE_AT_EXIT, SUPERVISE, typed,
};
use crate::{
    api::{Workspace, names::AGENT_ANNOTATION},
    handoff,
    workspace::Exclusions,
};

const VOLUME: &str = "agentrun-workspace";
/// Where the files container mounts the volume. The workspace is the subfolder `files`, which the container
/// creates so that the agent's user owns it: git refuses a folder of another user.
const MOUNT: &str = "/agentrun/workspace";

/// Adds the files container. It has the agent's image and security context, and so runs as the agent's user.
pub fn add(
    spec: &mut PodSpec,
    agent_name: &str,
    workspace: &Workspace,
    runtime: &RuntimeSettings,
) -> Result<(), String> {
    Exclusions::new(&workspace.exclude).map_err(|error| format!("spec.workspace.exclude: {error}"))?;
    let is_alone = spec.containers.len() == 1;
    let agent = spec
        .containers
        .iter_mut()
        .find(|container| container.name == agent_name)
        .ok_or("there is no agent container")?;
    let path = workspace.path.trim_end_matches('/');
    let root = format!("{MOUNT}/files");
    let program = format!("{}/agentrun", handoff::BIN_FOLDER);
    let mut command = vec![program.clone(), "files".into(), format!("--root={root}")];
    command
        .extend(workspace.exclude.iter().map(|pattern| format!("--exclude={}", pattern.replace('$', "$$"))));
    let message_path = super::stop_hook::message_path_flag(agent).replace('$', "$$");
    // Run the agent under `agentrun supervise` where possible. That needs an explicit `command`, since the
    // image's entrypoint is unknown here, and no init system, which must be the first process.
    match agent.command.as_mut().filter(|words| words.first().is_some_and(|first| !is_init(first))) {
        Some(words) => drop(words.splice(..0, [program, SUPERVISE.into(), message_path, "--".into()])),
        // The kubelet stops the sidecars once all of a pod's containers have exited.
        None => command.extend(is_alone.then(|| SAVE_AT_EXIT.into())),
    }

    // The variable comes before the template's variables, so that they can refer to it.
    let variable = typed(json!({"name": handoff::WORKSPACE_VARIABLE, "value": path}))?;
    agent.env.get_or_insert_default().insert(0, variable);
    let mounts = agent.volume_mounts.get_or_insert_default();
    let own: VolumeMount = match mounts.iter().find(|mount| mount.mount_path.trim_end_matches('/') == path) {
        Some(mount) if mount.sub_path_expr.is_some() => {
            return Err("the volume at spec.workspace.path may not use subPathExpr".into());
        }
        Some(mount) => VolumeMount { mount_path: root, ..mount.clone() },
        None => {
            mounts.push(typed(json!({"name": VOLUME, "mountPath": path, "subPath": "files"}))?);
            spec.volumes.get_or_insert_default().push(typed(json!({"name": VOLUME, "emptyDir": {}}))?);
            command.push(format!("--seed={path}"));
            typed(json!({"name": VOLUME, "mountPath": MOUNT}))?
        }
    };
    let container: Container = typed(json!({
        "name": FILES_CONTAINER,
        "image": agent.image,
        "imagePullPolicy": agent.image_pull_policy,
        "securityContext": agent.security_context,
        "command": command,
        "workingDir": "/",
        "restartPolicy": "Always",
        "resources": runtime.resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": BIN_VOLUME, "mountPath": handoff::BIN_FOLDER, "readOnly": true},
            {"name": LINK_VOLUME, "mountPath": handoff::LINK_FOLDER},
            own,
        ],
        "startupProbe": {
            "httpGet": {"path": "/restored", "port": handoff::PROBE_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 3,
            "failureThreshold": i32::MAX,
        },
    }))?;
    // The container comes last, so that restored files replace what the template's init containers wrote.
    spec.init_containers.get_or_insert_default().push(container);
    Ok(())
}

/// A warning for each volume that overlaps the workspace, which says what becomes of its files. An overlap is
/// no error, since it may be intended.
pub fn overlapping_volumes(pod: &Pod, workspace: &Workspace) -> Vec<String> {
    let (Some(spec), Ok(excluded)) = (&pod.spec, Exclusions::new(&workspace.exclude)) else {
        return Vec::new();
    };
    let agent = spec.containers.iter().filter(|it| Some(&it.name) == pod.annotations().get(AGENT_ANNOTATION));
    let mounts: Vec<_> = agent.flat_map(|agent| agent.volume_mounts.iter().flatten()).collect();
    let (root, is_added) = (Path::new(&workspace.path), mounts.iter().any(|mount| mount.name == VOLUME));
    let explain = |mount: &&VolumeMount| {
        let (name, path) = (&mount.name, Path::new(&mount.mount_path));
        let mut volumes = spec.volumes.iter().flatten().filter(|volume| volume.name == *name);
        let ends_with_pod = volumes.any(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some());
        match path.strip_prefix(root) {
            _ if path == root => None,
            Ok(inside) if ends_with_pod && !inside.ancestors().any(|it| excluded.cover(it)) => Some(format!(
                "the volume {name} is mounted inside the workspace, at {path:?}. Its files are not saved, and each \
                 attempt starts without them. Remove the mount to have them saved, or add it to spec.workspace.exclude"
            )),
            Err(_) if is_added && root.starts_with(path) => Some(format!(
                "the workspace hides what the volume {name} has at {root:?}. To use those files, mount the volume at \
                 exactly that path too, with a subPath"
            )),
            _ => None,
        }
    };
    mounts.iter().filter_map(explain).collect()
}

fn is_init(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    name.ends_with("init") || name.starts_with("tini") || name == "systemd"
}
