# PostgreSQL, MLflow, Prefect, and whybox on a schedule. See docs/operations.md.
name: whybox

x-image: &image
  build: { context: .., dockerfile: docker/Dockerfile }
  init: true
  restart: unless-stopped

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 120s

services:
  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: whybox
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env, using letters and digits only}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which the server opens only once the databases have been made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, whybox]

  mlflow:
    <<: *image
    command: [mlflow, server, --host, 0.0.0.0, --port, "5000", --workers, "1", --artifacts-destination, /state/artifacts]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://whybox:${POSTGRES_PASSWORD}@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/state"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *image
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://whybox:${POSTGRES_PASSWORD}@postgres:5432/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/state"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]

  # Writes the demo's data and config, unless the job folder has a config of yours.
  example:
    <<: *image
    restart: "no"
    command: [python, -m, whybox.conf.example, /job]
    volumes: ["${WHYBOX_JOB:-job}:/job"]

  whybox:
    <<: *image
    command: [whybox, schedule, /job/whybox.yaml, --cron, "${WHYBOX_CRON:-0 6 * * *}", --timezone, "${WHYBOX_TIMEZONE:-UTC}", --promote, --first-champion, --now]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
      WHYBOX_MLFLOW_UI_URL: http://127.0.0.1:5000
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8080"
      WHYBOX_SOURCE_URL: ${WHYBOX_SOURCE_URL:-}
    volumes: ["whybox:/state", "${WHYBOX_JOB:-job}:/job:ro"]
    depends_on:
      example: { condition: service_completed_successfully }
      mlflow: { condition: service_healthy }
      prefect: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]

volumes:
  postgres:
  mlflow:
  prefect:
  whybox:
  job:
