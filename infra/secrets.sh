#!/usr/bin/env bash
# Writes the secrets of compose.yaml to infra/.env, or to the file named. An existing file is kept.
set -euo pipefail
file=${1:-$(dirname "$0")/.env}
[ -e "$file" ] && exit 0
umask 077
random() { head -c "$1" /dev/urandom | base64 | tr '+/' '-_'; }
{
    for name in POSTGRES_PASSWORD API_SECRET JWT_SECRET S3_SECRET; do echo "$name=$(random 48)"; done
    echo "FERNET_KEY=$(random 32)"
} >"$file"
