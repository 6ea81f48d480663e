# Airflow on PostgreSQL, running one Seamline project. docs/airflow.md says how to use it.
name: seamline

x-airflow: &airflow
  build: .
  image: seamline-airflow
  restart: unless-stopped
  environment:
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /secrets/logins.json
    AIRFLOW__CORE__FERNET_KEY_CMD: cat /secrets/fernet
    AIRFLOW__API__SECRET_KEY_CMD: cat /secrets/api
    AIRFLOW__API_AUTH__JWT_SECRET_CMD: cat /secrets/jwt
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD: cat /secrets/database-url
  env_file:
    - {path: .env, required: false}   # passphrases and AIRFLOW_CONN_ variables
  volumes:
    - ${SEAMLINE_PROJECT:-project}:/project
    - logs:/opt/airflow/logs
    - secrets:/secrets
  depends_on:
    migrate: {condition: service_completed_successfully}

x-health: &health {interval: 30s, timeout: 20s, retries: 5, start_period: 60s}

services:
  secrets:
    <<: *airflow
    restart: "no"
    depends_on: {}
    command:
      - sh
      - -ec
      - |
        cd /secrets
        for name in postgres fernet api jwt; do
          [ -s $$name ] || head -c 32 /dev/urandom | base64 | tr '+/' '-_' | tr -d '\n' > $$name
        done
        printf %s "postgresql+psycopg://airflow:$$(cat postgres)@postgres/airflow" > database-url

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes:
      - database:/var/lib/postgresql/data
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]

  migrate:
    <<: *airflow
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
    command: [sh, -ec, "airflow db migrate; [ -f seamline.yaml ] || seamline demo ."]

  api-server:
    <<: *airflow
    command: airflow api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/version')"]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

volumes:
  database:
  logs:
  project:
  secrets:
