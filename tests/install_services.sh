#!/usr/bin/env bash
# Install the servers that tests/servers.py starts, under .services/. It needs micromamba and npm.
set -euo pipefail
cd "$(dirname "$0")/.."
services="$PWD/.services"

for tool in micromamba npm; do
    command -v "$tool" >/dev/null || { echo "make services needs $tool" >&2; exit 1; }
done

programs=(mysql-server seaweedfs)
# Postgres does not run as root, and another user may be unable to enter this folder.
if [ "$(id -u)" != 0 ]; then
    programs+=(postgresql)
elif ! compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes postgresql
fi

micromamba create --yes --quiet --prefix "$services/conda" --channel conda-forge "${programs[@]}"
npm install --silent --no-audit --no-fund --prefix "$services/node" azurite@3

# An environment of their own: the BigQuery emulator runs on an older DuckDB.
"${PYTHON:-python3}" -m venv "$services/python"
# pip cannot resolve the emulator's beta dependencies; uv can.
"$services/python/bin/pip" install --quiet uv
"$services/python/bin/uv" pip install --quiet --python "$services/python" \
    numpy "bqemulator==1.4.0" "duckdb==1.5.5" \
    "duckdb-extensions==1.5.5" "duckdb-extension-avro==1.5.5" "duckdb-extension-spatial==1.5.5" \
    "moto[server]>=5.2,<6" "gcp-storage-emulator==2026.7.19"
