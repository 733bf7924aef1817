#!/usr/bin/env bash
# Starts Airflow with Wenmai's DAGs on loopback, and runs until it is interrupted.
# `airflow standalone` will not do: its log servers listen on every interface.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
port=${PORT:-8080}
address=http://127.0.0.1:$port

export PATH=$root/.venv/bin:$PATH
export AIRFLOW_HOME=${AIRFLOW_HOME:-$root/out/airflow}
export AIRFLOW__API__HOST=127.0.0.1
export AIRFLOW__API__PORT=$port
export AIRFLOW__API__BASE_URL=$address
export AIRFLOW__CORE__DAGS_FOLDER=$root/dags
export AIRFLOW__CORE__LOAD_EXAMPLES=False
export AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=False
export AIRFLOW__CORE__PARALLELISM=2 # one corpus task and one training task
export AIRFLOW__WENMAI__CORPUS_POOL=wenmai_corpus
export AIRFLOW__WENMAI__TRAINING_POOL=wenmai_training
export AIRFLOW_CONN_WENMAI_SPARK=${AIRFLOW_CONN_WENMAI_SPARK:-'{"conn_type": "spark", "host": "local[*,3]"}'}
export no_proxy=127.0.0.1${no_proxy:+,$no_proxy}

fail() {
    echo "error: $1" >&2
    exit 1
}

if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
    fail "Port $port is in use. Choose another with: make airflow PORT=8081"
fi

# The folder holds the password and Airflow's keys.
mkdir -p "$AIRFLOW_HOME"
chmod 700 "$AIRFLOW_HOME"
echo "Starting Airflow. Its logs are in $AIRFLOW_HOME." >&2
{ airflow db migrate && airflow pools import "$root/infra/pools.json"; } >"$AIRFLOW_HOME/migrate.log" 2>&1 ||
    fail "Airflow's database could not be set up. See $AIRFLOW_HOME/migrate.log."

pids=()
trap 'kill "${pids[@]}" 2>/dev/null || true; wait' EXIT
trap 'exit 0' INT TERM
for service in api-server dag-processor "scheduler --skip-serve-logs"; do
    # shellcheck disable=SC2086
    airflow $service >"$AIRFLOW_HOME/${service%% *}.log" 2>&1 &
    pids+=($!)
done

require_running() {
    for pid in "${pids[@]}"; do
        kill -0 "$pid" 2>/dev/null || fail "An Airflow service has stopped. See the logs in $AIRFLOW_HOME."
    done
}

until python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "$address/api/v2/monitor/health" 2>/dev/null &&
    airflow dags details wenmai_corpus >/dev/null 2>&1; do
    require_running
    sleep 1
done

password=$(python -c 'import json, sys; print(json.load(sys.stdin)["admin"])' \
    <"$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated")
printf 'Address:  %s\nUser:     admin\nPassword: %s\n' "$address" "$password"
echo "Ctrl-C stops it." >&2
while sleep 1; do require_running; done
