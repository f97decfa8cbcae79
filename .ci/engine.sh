# shellcheck shell=bash
# A private Docker Engine that leaves the host's network alone, and a base image that needs no
# image registry. `start_engine` exports what the tests need to find both.

start_engine() {
  if ! command -v dockerd >/dev/null || ! command -v mmdebstrap >/dev/null; then
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
      docker.io mmdebstrap
  fi

  engine_folder=$(mktemp --directory)
  export DOCKER_HOST="unix://$engine_folder/socket"
  dockerd --host "$DOCKER_HOST" --pidfile "$engine_folder/pid" \
    --data-root "$engine_folder/data" --exec-root "$engine_folder/exec" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
    >"$engine_folder/log" 2>&1 &
  engine_pid=$!
  if ! timeout 60 bash -c 'until docker version >/dev/null 2>&1; do sleep 1; done'; then
    cat "$engine_folder/log"
    return 1
  fi

  export MTPFARM_TEST_BASE_IMAGE=mtpfarm-test-base
  mmdebstrap --quiet --variant=apt bookworm - | docker import - "$MTPFARM_TEST_BASE_IMAGE"
}

stop_engine() {
  [ -n "${engine_pid:-}" ] || return 0
  kill "$engine_pid" && wait "$engine_pid" || true
  # The engine leaves its network namespace mounted.
  umount "$engine_folder/exec/netns/default" 2>/dev/null || true
  rm -rf "$engine_folder"
}
