"""Where model-written code runs: the built-in sandbox, or a container on Docker or Podman."""
