"""The check, its digest and the guards around it. Never calls a model."""
