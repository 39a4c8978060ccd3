"""Further CheckpointStores, and what a namespace's bucket holds."""

import secrets

import boto3
from support.cluster import setting


def store_like(default, name, **spec):
    return {**default, "metadata": {"name": name}, "spec": {**default["spec"], **spec}, "status": None}


def sealed_store(default, **spec):
    """The encrypted store `sealed`, and its Secret."""
    keys = {"metadata": {"name": "keys"}, "stringData": {"first": secrets.token_hex(32)}}
    return (
        {"apiVersion": "v1", "kind": "Secret", **keys},
        store_like(default, "sealed", encryption={"keySecretRef": {"name": "keys"}}, **spec),
    )


def stored(ns, run_id, prefix=""):
    """The objects of one run."""
    session = boto3.Session(setting("S3_ACCESS_KEY"), setting("S3_SECRET_KEY"), region_name="us-east-1")
    bucket = session.resource("s3", endpoint_url=setting("S3_ENDPOINT")).Bucket(ns.name)
    return list(bucket.objects.filter(Prefix=f"{prefix}{ns.name}/{run_id}/"))
