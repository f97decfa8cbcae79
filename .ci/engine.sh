# shellcheck shell=bash
# A private Docker Engine that leaves the host's network alone, and base images that need no
# image registry. `start_engine` exports what the tests need to find both.

start_engine() {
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

  export MTPFARM_TEST_BASE_IMAGE=mtpfarm-test-base MTPFARM_OLDEST_IMAGE=mtpfarm-test-bullseye
  base_image bookworm "$MTPFARM_TEST_BASE_IMAGE"
  base_image bullseye "$MTPFARM_OLDEST_IMAGE"
}

# base_image SUITE NAME. Like this machine's apt, its own may have to accept an old snapshot.
base_image() {
  local check_dates=true
  eval "$(apt-config shell check_dates Acquire::Check-Valid-Until/b)"
  mmdebstrap --quiet --variant=apt --aptopt="Acquire::Check-Valid-Until \"$check_dates\"" "$1" - |
    docker import - "$2"
}

stop_engine() {
  [ -n "${engine_pid:-}" ] || return 0
  kill "$engine_pid" && wait "$engine_pid" || true
  # The engine leaves its network namespace mounted.
  umount "$engine_folder/exec/netns/default" 2>/dev/null || true
  rm -rf "$engine_folder"
}
