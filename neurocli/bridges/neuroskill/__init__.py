"""NeuroSkill's WebSocket and HTTP API, as a skin on `api`."""

USUAL_PORT = 8375
