# Airflow on PostgreSQL, running one Seamline project. docs/deploying.md says how to use it.
name: seamline

x-seamline: &seamline
  image: seamline-airflow
  pull_policy: never
  user: "50000:50000"
  restart: unless-stopped
  environment:
    SEAMLINE_PROJECT: /project   # in .env, it is the folder on the host
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__API__BASE_URL: ${SEAMLINE_URL:-http://127.0.0.1:8080}   # where alerts link to
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin,op:op,user:user,viewer:viewer
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /secrets/logins.json
    AIRFLOW__CORE__FERNET_KEY_CMD: cat /secrets/fernet
    AIRFLOW__API__SECRET_KEY_CMD: cat /secrets/api
    AIRFLOW__API_AUTH__JWT_SECRET_CMD: cat /secrets/jwt
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD: cat /secrets/database-url
    # Airflow's limits are for idle servers. While Stitch has every core, they fail tasks that were doing well.
    AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "180"
    AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT: "180"
    AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT: "240"
    AIRFLOW__CORE__TASK_SUCCESS_OVERTIME: "300"
    AIRFLOW__TRIGGERER__RUNNER_HEALTH_CHECK_THRESHOLD: "180"
  env_file:
    - {path: .env, required: false}   # passphrases and AIRFLOW_CONN_ variables
  volumes:
    - ${SEAMLINE_PROJECT:-project}:/project
    - logs:/opt/airflow/logs
    - secrets:/secrets
  depends_on:
    migrate: {condition: service_completed_successfully}

x-health: &health {interval: 30s, timeout: 30s, retries: 5, start_period: 120s}

x-demo-server: &demo-server
  profiles: [demo]
  image: rclone/rclone:1.73.3
  user: "50000:50000"
  restart: unless-stopped
  entrypoint: [sh, -ec]
  environment:
    RCLONE_CONFIG: /dev/null
    RCLONE_CACHE_DIR: /demo/cache
    RCLONE_DIR_CACHE_TIME: 1s
  volumes: ["demo:/demo"]
  depends_on:
    demo: {condition: service_completed_successfully}

services:
  secrets:
    <<: *seamline
    build: .   # the image of every service that runs Seamline
    restart: "no"
    depends_on: {}
    command:
      - sh
      - -ec
      - |
        umask 077
        cd /secrets
        # With no line end, which Airflow would take as part of the secret.
        random() { head -c 32 /dev/urandom | base64 | tr '+/' '-_' | tr -d '\n'; }
        for name in postgres fernet api; do [ -s $$name ] || random > $$name; done
        [ -s jwt ] || { random; random; } > jwt
        [ -s logins.json ] || printf '{"admin": "%s", "op": "%s", "user": "%s", "viewer": "%s"}' \
          $$(random) $$(random) $$(random) $$(random) > logins.json
        printf %s "postgresql+psycopg://airflow:$$(cat postgres)@postgres:5432/airflow" > database-url

  # Its image reads the password as root, and then runs the server as the user `postgres`.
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
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, airflow]

  migrate:
    <<: *seamline
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      demo: {condition: service_completed_successfully, required: false}
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        [ -f /project/seamline.yaml ] || python -P -m seamline_cli.demo.compose /project
        [ ! -f /secrets/demo.json ] || airflow connections import --overwrite /secrets/demo.json

  api-server:
    <<: *seamline
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8080/api/v2/monitor/health"]

  scheduler:
    <<: *seamline
    command: airflow scheduler --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *seamline
    command: airflow dag-processor
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  triggerer:
    <<: *seamline
    command: airflow triggerer --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

  stream:
    <<: *seamline
    command: seamline serve --idle --host 0.0.0.0 --port 8787
    ports: ["127.0.0.1:8787:8787"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8787/health"]

  demo:
    <<: *seamline
    profiles: [demo]
    restart: "no"
    depends_on:
      secrets: {condition: service_completed_successfully}
    volumes:
      - ${SEAMLINE_PROJECT:-project}:/project
      - secrets:/secrets
      - demo:/demo
    command: python -P -m seamline_cli.demo.compose /project /demo /secrets/demo.json sftp:2022 s3:9000

  s3:
    <<: *demo-server
    command:
      - RCLONE_AUTH_KEY="\"demo,$$(cat /demo/password)\"" exec rclone serve s3 /demo/buckets --addr 0.0.0.0:9000
    ports: ["127.0.0.1:9000:9000"]
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - >-
          RCLONE_S3_SECRET_ACCESS_KEY=$$(cat /demo/password) rclone lsf :s3:audiences
          --s3-provider Rclone --s3-access-key-id demo --s3-endpoint http://127.0.0.1:9000

  sftp:
    <<: *demo-server
    command:
      - >-
        RCLONE_PASS=$$(cat /demo/password) exec rclone serve sftp /demo/files
        --user demo --key /demo/host-key --addr 0.0.0.0:2022
    ports: ["127.0.0.1:2022:2022"]
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - >-
          RCLONE_SFTP_PASS=$$(rclone obscure - < /demo/password) rclone lsf :sftp:
          --sftp-user demo --sftp-shell-type none --sftp-host 127.0.0.1 --sftp-port 2022

volumes:
  database:
  demo:
  logs:
  project:
  secrets:
