from adapters.fixtures import kit, run, warm, world  # noqa: F401
