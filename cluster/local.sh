#!/usr/bin/env bash
# A real cluster on this machine's loopback interface: a Spark master with two workers, and a Ray
# head with a second node. Both require a secret, and neither connects to another host.
#
#   cluster/local.sh up             start it
#   source "$(cluster/local.sh env)"  point spark-submit, ray and aeke at it
#   cluster/local.sh down           stop what `up` started, and nothing else
#
# Variables: AEKE_CLUSTER_DIR (logs and secrets; keep it short, since Ray's sockets go there),
# PYTHON, CORES (of each worker and node), SPARK_MEMORY (of each worker), SPARK_PORT, RAY_PORT and
# RAY_DASHBOARD_PORT.
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
state_directory=${AEKE_CLUSTER_DIR:-/tmp/aeke-cluster-$(id -u)}
[[ $state_directory == /* ]] || state_directory=$PWD/$state_directory
host=127.0.0.1
spark_port=${SPARK_PORT:-7077}
ray_port=${RAY_PORT:-6379}
dashboard_port=${RAY_DASHBOARD_PORT:-8265}
spark_memory=${SPARK_MEMORY:-2g}
machine_cores=$(getconf _NPROCESSORS_ONLN)
cores=${CORES:-$((machine_cores > 1 ? machine_cores / 2 : 1))}
start_timeout_seconds=240
stop_timeout_seconds=20

fail() {
    echo "local.sh: $2" >&2
    exit "$1"
}

# A process is identified by its pid and its start time, because pids are reused.
get_start_time() { LC_ALL=C TZ=UTC ps -o lstart= -p "$1" || true; }

is_running() {
    local id start_time
    { read -r id && IFS= read -r start_time; } <"$1" || return 1
    [[ -n $start_time && $(get_start_time "$id") == "$start_time" && $(ps -o stat= -p "$id") != Z* ]]
}

start_service() {
    local name=$1
    shift
    set -m # its own process group, which `down` signals as a whole
    nohup "$@" >"$state_directory/$name.log" 2>&1 </dev/null &
    set +m
    disown
    printf '%s\n%s\n' $! "$(get_start_time $!)" >"$state_directory/$name.pid"
}

# wait_for_log NAME TEXT: block until the log of the service NAME contains TEXT.
wait_for_log() {
    until grep -q "$2" "$state_directory/$1.log"; do
        is_running "$state_directory/$1.pid" || fail 3 "$1 stopped. Its log ends:
$(tail -n 15 "$state_directory/$1.log")"
        ((SECONDS < start_timeout_seconds)) || fail 75 "$1 is not ready. See $state_directory/$1.log."
        sleep 0.5
    done
}

check_prerequisites() {
    python=${PYTHON:-$repository/.venv/bin/python}
    [[ -n ${PYTHON:-} || -x $python ]] || python=python3
    python=$("$python" -c 'import aeke, sys; print(sys.executable)' 2>/dev/null) ||
        fail 2 "aeke is not installed. Run \`make install\`, or set PYTHON."
    "$python" - "$spark_port" "$ray_port" "$dashboard_port" <<'PYTHON' || exit 2
import socket, sys
from aeke.engines import preflight
from aeke.errors import InputError

try:
    preflight.check_spark("local")
    preflight.check_ray(None)
    for port in sys.argv[1:]:
        socket.create_server(("127.0.0.1", int(port))).close()
except InputError as error:
    sys.exit(f"local.sh: {error}")
except OSError:
    sys.exit(f"local.sh: port {port} is in use. Set SPARK_PORT, RAY_PORT or RAY_DASHBOARD_PORT.")
PYTHON
}

write_configuration() {
    local secret='import secrets; print(secrets.token_hex(32))' name
    rm -rf "${state_directory:?}"/{home,ray,spark} "$state_directory"/*.log
    mkdir "$state_directory"/{home,ray,spark}
    "$python" -c "$secret" >"$state_directory/ray-token"
    cat >"$state_directory/spark/spark-defaults.conf" <<SETTINGS
spark.master spark://$host:$spark_port
spark.master.rest.enabled false
spark.authenticate true
spark.authenticate.secret $("$python" -c "$secret")
spark.driver.host $host
spark.ui.enabled false
spark.ui.killEnabled false
spark.executor.memory $spark_memory
spark.sql.shuffle.partitions $((16 * cores))
SETTINGS
    cp "$repository/cluster/log4j2.properties" "$state_directory/spark/"
    {
        printf 'export PATH=%q:"$%s"\n' "$(dirname "$python")" PATH
        printf 'export %s=%q\n' \
            PYSPARK_PYTHON "$python" \
            SPARK_CONF_DIR "$state_directory/spark" \
            SPARK_LOCAL_IP $host \
            SPARK_LOCAL_HOSTNAME $host \
            RAY_ADDRESS "$host:$ray_port" \
            RAY_API_SERVER_ADDRESS "http://$host:$dashboard_port" \
            RAY_AUTH_MODE token \
            RAY_AUTH_TOKEN_PATH "$state_directory/ray-token" \
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER 0 \
            RAY_USAGE_STATS_ENABLED 0 \
            RAY_USAGE_STATS_REPORT_URL ""
        echo "unset RAY_AUTH_TOKEN"
    } >"$state_directory/env"
    # Without this file in its home directory, Ray queries the clouds' metadata addresses. Jobs
    # share that home, and find the user's credentials, packages and caches through the links.
    echo "max_workers: 0" >"$state_directory/home/ray_bootstrap_config.yaml"
    for name in .aws .cache .config .local; do
        if [[ -e $HOME/$name ]]; then ln -s "$HOME/$name" "$state_directory/home/$name"; fi
    done
}

start_spark() {
    local settings=(--host "$host" --webui-port 0 --properties-file "$SPARK_CONF_DIR/spark-defaults.conf")
    local number
    export SPARK_LOCAL_DIRS=$state_directory/spark/scratch
    start_service spark-master spark-class org.apache.spark.deploy.master.Master \
        "${settings[@]}" --port "$spark_port"
    wait_for_log spark-master "I have been elected leader"
    for number in 1 2; do
        start_service "spark-worker-$number" spark-class org.apache.spark.deploy.worker.Worker \
            "${settings[@]}" --cores "$cores" --memory "$spark_memory" \
            --work-dir "$state_directory/spark/worker-$number" "spark://$host:$spark_port"
    done
    unset SPARK_LOCAL_DIRS
}

start_ray_node() {
    local name=$1
    shift
    # This is `ray start`, patched, because it supports loopback only on a single-node cluster.
    local program='
from ray._private import node, ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
node.Node.start_ray_client_server = lambda self: None  # no option disables its fixed port
main()'
    HOME=$state_directory/home AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true} \
        start_service "$name" "$python" -u -c "$program" start --block --disable-usage-stats \
        --node-ip-address $host --num-cpus "$cores" --object-store-memory $((1 << 28)) \
        --min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0 "$@"
}

start_cluster() {
    local file
    check_state_directory
    for file in "$state_directory"/*.pid; do
        if [[ -f $file ]] && is_running "$file"; then fail 2 "The cluster is already running, in $state_directory."; fi
    done
    check_prerequisites
    (umask 077 && mkdir -p "$state_directory" && touch "$state_directory/aeke-cluster" && write_configuration)
    # shellcheck source=/dev/null
    source "$state_directory/env"
    cd "$repository"       # the working directory of a job without --working-dir
    trap stop_cluster EXIT # on failure, stop the services that did start
    start_ray_node ray-head --head --port "$ray_port" --temp-dir "$state_directory/ray" \
        --dashboard-host $host --dashboard-port "$dashboard_port"
    start_spark
    wait_for_log ray-head "Ray runtime started"
    start_ray_node ray-node --address "$host:$ray_port" --num-gpus 0 # the head has the machine's GPUs
    wait_for_log ray-node "Ray runtime started"
    wait_for_log spark-worker-1 "Successfully registered"
    wait_for_log spark-worker-2 "Successfully registered"
    trap - EXIT
    echo "Spark is at spark://$host:$spark_port and Ray at $host:$ray_port. To use them:"
    printf '  source %q\n' "$state_directory/env"
}

stop_cluster() {
    local file id groups=() deadline=$((SECONDS + stop_timeout_seconds))
    check_state_directory
    for file in "$state_directory"/*.pid; do
        if [[ -f $file ]] && is_running "$file"; then groups+=("$(head -n 1 "$file")"); fi
    done
    for id in ${groups[@]+"${groups[@]}"}; do kill -TERM -- "-$id" 2>/dev/null || true; done
    for id in ${groups[@]+"${groups[@]}"}; do
        while kill -0 -- "-$id" 2>/dev/null && ((SECONDS < deadline)); do sleep 0.2; done
        kill -KILL -- "-$id" 2>/dev/null || true
    done
    if [[ -f $state_directory/aeke-cluster ]]; then rm -f "$state_directory"/*.pid "$state_directory/ray-token" "$state_directory/env"; fi
    echo "Stopped ${#groups[@]} services."
}

# The directory contains secrets and executed code, and `up` deletes parts of it.
check_state_directory() {
    [[ -e $state_directory ]] || return 0
    [[ -O $state_directory && ! -L $state_directory ]] || fail 2 "$state_directory is a link or belongs to another user. Set AEKE_CLUSTER_DIR."
    [[ -f $state_directory/aeke-cluster || -z $(ls -A "$state_directory") ]] ||
        fail 2 "$state_directory contains other files. Set AEKE_CLUSTER_DIR to a new directory."
}

case ${1:-} in
up) start_cluster ;;
down) stop_cluster ;;
env)
    check_state_directory
    [[ -f $state_directory/env ]] || fail 75 "The cluster is not up. Run \`$0 up\`."
    echo "$state_directory/env"
    ;;
*) fail 2 "Usage: $0 up|down|env" ;;
esac
