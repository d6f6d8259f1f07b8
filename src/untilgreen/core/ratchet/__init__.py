"""The ratchet: --minimize and --maximize."""
