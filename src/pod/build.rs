//! Builds an attempt's pod from the run's template.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, EnvVar, Pod, PodSpec, PodTemplateSpec};
use serde_json::{Value, json};

use super::{
    egress,
    parts::{
        ADDED_PROBE_ANNOTATION, BIN_VOLUME, LAGS_ANNOTATION, LEASE_DURATION_ANNOTATION, LINK_VOLUME,
        POD_SPEC_HASH_ANNOTATION, RUNTIME_CONTAINER, RuntimeSettings, typed,
    },
    platforms,
};
use crate::{
    api::{
        AgentRun, Backend, CheckpointStoreSpec, S3Spec,
        names::{AGENT_ANNOTATION, ATTEMPT_LABEL, LEASE_LABEL},
    },
    handoff::{self, Assignment, LogSettings, SidecarConfig},
    k8s::owned_metadata,
    telemetry,
};

/// The user of the operator's image.
const NON_ROOT: i64 = 65532;

pub fn build(
    run: &AgentRun,
    template: PodTemplateSpec,
    store: &CheckpointStoreSpec,
    assignment: Assignment,
    runtime: &RuntimeSettings,
    avoid: &[String],
) -> Result<Pod, String> {
    let mut spec = template.spec.unwrap_or_default();
    refuse_private_mounts(&spec)?;
    let (runtime, backend) = (&runtime.for_run(run)?, store.backend());
    let (attempt, lease_duration) = (assignment.attempt, run.spec.lease_duration.get());

    let wanted = run.spec.agent_container.as_ref();
    let agent =
        spec.containers.iter().position(|container| wanted.is_none_or(|name| *name == container.name));
    let agent = agent.ok_or("spec.agentContainer names none of the template's containers")?;
    let own = template.metadata.unwrap_or_default();
    let (mut labels, mut annotations) = (own.labels.unwrap_or_default(), own.annotations.unwrap_or_default());
    platforms::ask_for_identity(&mut labels, &backend);
    platforms::ask_for_native_proxy(&mut annotations);
    platforms::allow_scale_down(
        &mut annotations,
        &spec,
        &spec.containers[agent],
        run.spec.workspace.as_ref(),
    );

    let agent = &mut spec.containers[agent];
    annotations.insert(ADDED_PROBE_ANNOTATION.into(), agent.liveness_probe.is_none().to_string());
    super::stop_hook::allow_time(agent, &mut spec.termination_grace_period_seconds);
    annotations.extend(assignment.max_lag_ms.map(|_| (LAGS_ANNOTATION.into(), "true".into())));
    if assignment.uses_resume_command {
        (agent.command, agent.args) = (Some(run.spec.resume_command.clone()), None);
    }
    assignment.gateway.iter().try_for_each(|gateway| super::gateway::connect_agent(agent, gateway))?;
    connect_agent(agent, &assignment, lease_duration)?;
    super::stop_hook::add(agent, assignment.journal.id)?;
    let agent_name = agent.name.clone();

    let config = SidecarConfig {
        assignment,
        namespace: run.namespace_name().to_owned(),
        lease: run.lease_name(),
        lease_duration_ms: lease_duration.as_millis() as u64,
        s3: match &backend {
            Backend::S3(s3) => s3.clone(),
            other => S3Spec { prefix: Some(other.bare_prefix().into()), ..S3Spec::default() },
        },
        encrypted: store.encryption.is_some(),
    };
    let mut volumes: Vec<_> =
        volumes(run, store).into_iter().map(|(it, path)| (it, path.to_owned())).collect();
    volumes.extend(config.assignment.gateway.iter().flat_map(super::gateway::volumes));
    if let Some(bundle) = &runtime.ca_bundle {
        annotations.insert(egress::CA_BUNDLE_ANNOTATION.into(), bundle.clone());
        volumes.push(egress::trust_volume());
    }
    let mut sidecar = sidecar(&spec, &config, runtime, &volumes)?;
    sidecar.env.get_or_insert_default().extend(optional_variables(runtime, &backend, &agent_name)?);
    let providers = config.assignment.gateway.iter().flat_map(|gateway| &gateway.providers);
    egress::bypass_proxy(
        &mut sidecar,
        providers.filter_map(|it| it.url.as_deref()).chain(backend.endpoint()),
    );
    if config.assignment.gateway.is_some() {
        super::gateway::bound_memory(&mut sidecar);
    }
    // The runtime starts first, so that it renews the Lease while other init containers run and images are
    // pulled.
    spec.init_containers.get_or_insert_default().insert(0, sidecar);
    for (volume, _) in volumes {
        spec.volumes.get_or_insert_default().push(typed(volume)?);
    }
    if let Some(workspace) = &run.spec.workspace {
        super::files_container::add(&mut spec, &agent_name, workspace, runtime)?;
    }
    spec.restart_policy = Some("Never".into());
    spec.automount_service_account_token.get_or_insert(false);
    avoid_nodes(&mut spec, avoid)?;

    let mut metadata = owned_metadata(run, run.pod_name(attempt.0));
    labels.extend(metadata.labels.into_iter().flatten());
    labels.extend([(ATTEMPT_LABEL.into(), attempt.to_string()), (LEASE_LABEL.into(), run.lease_name())]);

    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(agent_name.clone());
    annotations.extend(metadata.annotations.into_iter().flatten());
    annotations.extend([
        (AGENT_ANNOTATION.into(), agent_name),
        (POD_SPEC_HASH_ANNOTATION.into(), run.pod_spec_hash().to_string()),
        (LEASE_DURATION_ANNOTATION.into(), config.lease_duration_ms.to_string()),
    ]);
    (metadata.labels, metadata.annotations) = (Some(labels), Some(annotations));
    Ok(Pod { metadata, spec: Some(spec), status: None })
}

/// The runtime's variables that depend on the chart's settings or on the kind of store.
fn optional_variables(
    runtime: &RuntimeSettings,
    backend: &Backend,
    agent: &str,
) -> Result<Vec<EnvVar>, String> {
    let variable = |name: &str, value: Value| {
        typed(json!({"name": name, "value": value.to_string().replace('$', "$$")}))
    };
    let mut variables = Vec::new();
    if let Some(interval) = runtime.log_interval() {
        let log = LogSettings { container: agent.into(), interval_ms: interval.as_millis() as u64 };
        variables.push(variable("AGENTRUN_KEEP_LOG", json!(log))?);
    }
    if !matches!(backend, Backend::S3(_)) {
        variables.push(variable("AGENTRUN_BACKEND", json!(backend))?);
    }
    variables.extend(runtime.ca_bundle.as_ref().map(|_| egress::trust_variable()));
    variables.extend(runtime.env.iter().cloned());
    Ok(variables)
}

fn refuse_private_mounts(spec: &PodSpec) -> Result<(), String> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    match containers
        .flat_map(|container| container.volume_mounts.iter().flatten())
        .find(|mount| mount.name.starts_with("agentrun-"))
    {
        Some(mount) => {
            Err(format!("spec.template mounts the volume {}, which is the runtime's own", mount.name))
        }
        None => Ok(()),
    }
}

/// Gives the agent's container its environment variables, the `agentrun` binary and a liveness probe.
fn connect_agent(
    agent: &mut Container,
    assignment: &Assignment,
    lease_duration: Duration,
) -> Result<(), String> {
    let mut env: Vec<_> = typed(json!([
        {"name": "AGENTRUN_URL", "value": format!("http://127.0.0.1:{}", handoff::AGENT_PORT)},
        {"name": "AGENTRUN_RUN_ID", "value": assignment.run_id},
        {"name": "AGENTRUN_ATTEMPT", "value": assignment.attempt.to_string()},
    ]))?;
    if let Some(parent) = telemetry::traceparent(assignment.journal.id, assignment.attempt) {
        env.push(typed(json!({"name": "TRACEPARENT", "value": parent}))?);
    }
    // The operator's variables come first, so that the template's can refer to them.
    env.extend(agent.env.take().into_iter().flatten());
    agent.env = Some(env);
    let mount = typed(json!({"name": BIN_VOLUME, "mountPath": handoff::BIN_FOLDER, "readOnly": true}))?;
    agent.volume_mounts.get_or_insert_default().push(mount);
    (agent.restart_policy, agent.restart_policy_rules) = (None, None);
    if agent.liveness_probe.is_none() {
        // A liveness probe is the only way to stop an agent on a node that the API server cannot reach. The
        // probe also fails while the runtime restarts, so its threshold allows for that.
        agent.liveness_probe = Some(typed(json!({
            "httpGet": {"path": handoff::LIVENESS_PATH, "port": handoff::PROBE_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 2,
            "failureThreshold": lease_duration.as_secs().clamp(5, 15),
        }))?);
    }
    Ok(())
}

/// The volumes that the operator adds, each with its mount path in the runtime's container.
fn volumes(run: &AgentRun, store: &CheckpointStoreSpec) -> Vec<(Value, &'static str)> {
    let backend = store.backend();
    // Naming the items makes the kubelet wait until the token has been issued.
    let token = json!({"secretName": run.identity_name(), "items": [{"key": "token", "path": "token"}, {"key": "ca.crt", "path": "ca.crt"}]});
    let mut volumes = vec![
        (json!({"name": BIN_VOLUME, "emptyDir": {}}), handoff::BIN_FOLDER),
        (json!({"name": "agentrun-scratch", "emptyDir": {}}), handoff::SCRATCH_FOLDER),
        (json!({"name": "agentrun-token", "secret": token}), handoff::TOKEN_FOLDER),
    ];
    if let Some(secret) = backend.credentials_secret_ref() {
        volumes.push((
            json!({"name": "agentrun-keys", "secret": {"secretName": secret.name}}),
            handoff::KEYS_FOLDER,
        ));
    }
    if let Some(encryption) = &store.encryption {
        volumes.push((
            json!({"name": "agentrun-keyring", "secret": {"secretName": encryption.key_secret_ref.name}}),
            handoff::KEYRING_FOLDER,
        ));
    }
    if run.spec.workspace.is_some() {
        volumes.push((json!({"name": LINK_VOLUME, "emptyDir": {}}), handoff::LINK_FOLDER));
    }
    if let Some(bundle) = backend.ca_bundle_ref() {
        let source =
            json!({"name": bundle.config_map.name, "items": [{"key": bundle.key, "path": handoff::CA_FILE}]});
        volumes.push((json!({"name": "agentrun-ca", "configMap": source}), handoff::CA_FOLDER));
    }
    volumes
}

fn sidecar(
    spec: &PodSpec,
    config: &SidecarConfig,
    runtime: &RuntimeSettings,
    volumes: &[(Value, String)],
) -> Result<Container, String> {
    let field =
        |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mounts: Vec<_> =
        volumes.iter().map(|(volume, path)| json!({"name": volume["name"], "mountPath": path})).collect();
    // No user is fixed unless the pod's is root, since some clusters assign their own.
    let pod_is_root = spec.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0));
    let settings = serde_json::to_string(config).map_err(|error| error.to_string())?;
    // One of these holds the agent back until its attempt is bound to this pod. The probe never gives up, since
    // the operator enforces the start timeout.
    let hook = runtime.program.as_ref().map(|program| json!({"exec": {"command": [program, "post-start"]}}));
    let probe = hook.is_none().then(|| {
        json!({
            "httpGet": {"path": "/ready", "port": handoff::PROBE_PORT},
            "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": i32::MAX,
        })
    });
    typed(json!({
        "name": RUNTIME_CONTAINER,
        "image": runtime.image,
        "imagePullPolicy": runtime.image_pull_policy,
        "args": ["runtime"],
        "restartPolicy": "Always",
        "env": [
            // Escape `$`, or the kubelet would expand `$(NAME)`.
            {"name": "AGENTRUN_SIDECAR", "value": settings.replace('$', "$$")},
            field("POD_NAME", "metadata.name"),
            field("POD_UID", "metadata.uid"),
            field("NODE_NAME", "spec.nodeName"),
        ],
        "resources": runtime.resources,
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "startupProbe": probe,
        "lifecycle": {
            "postStart": hook,
            // A sidecar's SIGTERM comes after the agent has gone, but its hook runs at once.
            "preStop": {"httpGet": {"path": format!("/drain/{}", config.assignment.journal.id), "port": handoff::PROBE_PORT}},
        },
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": pod_is_root.then_some(NON_ROOT),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }))
}

/// Adds node affinity against the nodes in `avoid`. It is preferred and not required, so that a cluster with
/// one eligible node still recovers.
fn avoid_nodes(spec: &mut PodSpec, avoid: &[String]) -> Result<(), String> {
    // The first node is avoided most strongly, in case every eligible node is on the list.
    for (node, weight) in avoid.iter().take(16).zip([100].into_iter().chain(std::iter::repeat(50))) {
        let elsewhere =
            json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [node]}]});
        let nodes = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        let preferences = nodes.preferred_during_scheduling_ignored_during_execution.get_or_insert_default();
        preferences.push(typed(json!({"weight": weight, "preference": elsewhere}))?);
    }
    Ok(())
}
