# Airflow on Postgres, a Spark master with two workers, and an S3 store:
#   bash infra/secrets.sh && docker compose -f infra/compose.yaml up --build
# Only Airflow (8080) and S3 (8333) are published, on loopback.
name: wenmai

x-wenmai: &wenmai
  image: wenmai
  build: {context: .., dockerfile: infra/Dockerfile}
  restart: unless-stopped

x-airflow: &airflow
  <<: *wenmai
  volumes:
    - airflow:/home/wenmai/airflow
    - ./pools.json:/home/wenmai/pools.json:ro
  depends_on:
    airflow-init: {condition: service_completed_successfully}
  environment:
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run infra/secrets.sh}@postgres/airflow
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?}
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?}
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
    AIRFLOW__CORE__PARALLELISM: "2"
    AIRFLOW__WENMAI__CORPUS_POOL: wenmai_corpus
    AIRFLOW__WENMAI__TRAINING_POOL: wenmai_training
    AIRFLOW_CONN_WENMAI_SPARK: '{"conn_type": "spark", "host": "spark://spark-master", "port": 7077}'
    AIRFLOW_CONN_WENMAI_S3: >-
      {"conn_type": "aws", "login": "wenmai", "password": "${S3_SECRET:?}",
      "extra": {"endpoint_url": "http://s3:8333", "region_name": "us-east-1"}}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: airflow, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, airflow], interval: 2s, retries: 30}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the parts behind it stay on the container's loopback.
    command: [server, -ip=127.0.0.1, -ip.bind=127.0.0.1, -volume.port=18090, -volume.max=0, -s3, -s3.ip.bind=0.0.0.0]
    environment: {AWS_ACCESS_KEY_ID: wenmai, AWS_SECRET_ACCESS_KEY: "${S3_SECRET:?}"}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  spark-master:
    <<: *wenmai
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master, --webui-port, "8090"]
    environment: {SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false}

  spark-worker:
    <<: *wenmai
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --work-dir, /tmp/spark, "spark://spark-master:7077"]
    depends_on: [spark-master]
    deploy: {replicas: 2}

  airflow-init:
    <<: *airflow
    restart: "no"
    command: [sh, -c, airflow db migrate && airflow pools import pools.json]
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]

  airflow-scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]

  airflow-dags:
    <<: *airflow
    command: [airflow, dag-processor]

volumes: {airflow: {}, postgres: {}, s3: {}}
