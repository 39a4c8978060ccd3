//! Ties an object to the one that owns it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;

/// The owner references of an object that `owner` controls.
pub fn controlled_by(owner: &impl Resource<DynamicType = ()>) -> Option<Vec<OwnerReference>> {
    // Blocking the owner's deletion would need the right to update its finalizers. A run's own does the waiting.
    Some(vec![OwnerReference { block_owner_deletion: None, ..owner.controller_owner_ref(&())? }])
}
