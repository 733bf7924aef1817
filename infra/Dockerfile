# One image for Airflow, Spark's master and workers, and the command line. From the repository's root:
#   docker build -f infra/Dockerfile -t wenmai .
# For GPUs, add: --build-arg TORCH_INDEX=https://pypi.org/simple
FROM python:3.14-slim-bookworm AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# Debian keeps only the newest version of a package, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends build-essential && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY infra/constraints.txt .
RUN python -m venv /opt/wenmai \
    && /opt/wenmai/bin/pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY . .
RUN /opt/wenmai/bin/pip install --no-cache-dir --constraint constraints.txt '.[all,airflow,postgres]' \
    && /opt/wenmai/bin/wenmai tagger

FROM python:3.14-slim-bookworm
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends openjdk-17-jre-headless libgomp1 procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 wenmai \
    && install -d -o wenmai /home/wenmai/airflow
COPY --from=build /opt/wenmai /opt/wenmai
ENV PATH=/opt/wenmai/bin:$PATH \
    PYSPARK_PYTHON=/opt/wenmai/bin/python \
    NUMBA_CACHE_DIR=/home/wenmai/.cache/numba \
    AIRFLOW_HOME=/home/wenmai/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/wenmai/lib/python3.14/site-packages/dags
USER 1000
WORKDIR /home/wenmai
CMD ["wenmai", "--help"]
