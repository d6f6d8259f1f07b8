"""A project's configuration: loop.toml, the sandbox's options, and finding a check for `loop init`."""
